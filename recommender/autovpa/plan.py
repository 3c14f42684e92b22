"""Decides which VPA a workload's labels ask for."""

from collections.abc import Mapping
from typing import Final

from recommender.names import LONGEST_NAME, hashed_name
from vpa_core.api.annotations import ATTACHED_LABEL, MODE_LABEL, NO_VPA
from vpa_core.api.meta import Metadata, Ref
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.state.migration import OPT_OUT_LABEL

_CHOICES: Final = {**{mode.lower(): mode for mode in UpdateMode}, NO_VPA: None}
_MADE_BY_CONTROLLERS: Final = ("ReplicaSet", "Job")


class BadLabel(ValueError):
    pass


def wanted_mode(kind: str, workload: Metadata, namespace_labels: Mapping[str, str]) -> UpdateMode | None:
    """None for no VPA. The workload's own label wins. Raises BadLabel."""
    if workload.deletion_timestamp or (workload.controller and kind in _MADE_BY_CONTROLLERS):
        return None
    # A one-off Job is gone before its VPA has learnt anything, so it takes a label of its own.
    inherited = None if kind == "Job" else namespace_labels.get(MODE_LABEL)
    label = workload.labels.get(MODE_LABEL, inherited)
    if label is None:
        return None
    if label.lower() not in _CHOICES:
        holder = kind if MODE_LABEL in workload.labels else "namespace"
        raise BadLabel(
            f"The {holder}'s label {MODE_LABEL}={label} must be one of {', '.join(UpdateMode)} or {NO_VPA}"
        )
    return _CHOICES[label.lower()]


def vpa_name(target: Ref) -> str:
    name = f"podfit-{target.kind.lower()}-{target.name}"
    return name if len(name) <= LONGEST_NAME else hashed_name(name, name)


def is_attached(vpa: Vpa) -> bool:
    """A copy that a user saves under another name has the label too, and is theirs."""
    return ATTACHED_LABEL in vpa.metadata.labels and vpa.metadata.name == vpa_name(vpa.target)


def new_vpa(target: Ref, uid: str, mode: UpdateMode, recommender: str) -> dict[str, object]:
    reference = {"apiVersion": target.api_version, "kind": target.kind, "name": target.name}
    spec: dict[str, object] = {"targetRef": reference, "updatePolicy": {"updateMode": mode}}
    if recommender != "default":
        spec["recommenders"] = [{"name": recommender}]
    metadata = {
        "name": vpa_name(target),
        # Opted out of migration, or the webhook and this controller would undo each other for ever.
        "labels": {ATTACHED_LABEL: "true", OPT_OUT_LABEL: "false"},
        # With an owner it goes with its workload even while podfit is down.
        "ownerReferences": [{**reference, "uid": uid}],
    }
    return {"metadata": metadata, "spec": spec}
