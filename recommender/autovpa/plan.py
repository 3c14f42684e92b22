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
_COPIED: Final = "podfit/copied-labels"
# `kubectl apply --prune --applyset` would take the VPA for a member of the set.
_NOT_COPIED: Final = ("podfit/", "applyset.kubernetes.io/")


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


def label_patch(vpa: Metadata, workload_labels: Mapping[str, str]) -> dict[str, object] | None:
    """The metadata that brings the workload's labels onto its VPA. The VPA's other labels stay."""
    wanted, copied = _copyable(workload_labels), vpa.annotations.get(_COPIED, "")
    if wanted.items() <= vpa.labels.items() and copied == ",".join(wanted):
        return None
    removed = dict.fromkeys(key for key in copied.split(",") if key and not key.startswith(_NOT_COPIED))
    return {"labels": removed | wanted, "annotations": {_COPIED: ",".join(wanted) or None}}


def _copyable(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: labels[key] for key in sorted(labels) if not key.startswith(_NOT_COPIED)}


def new_vpa(target: Ref, workload: Metadata, mode: UpdateMode, recommender: str) -> dict[str, object]:
    reference = {"apiVersion": target.api_version, "kind": target.kind, "name": target.name}
    spec: dict[str, object] = {"targetRef": reference, "updatePolicy": {"updateMode": mode}}
    if recommender != "default":
        spec["recommenders"] = [{"name": recommender}]
    labels = _copyable(workload.labels)
    metadata = {
        "name": vpa_name(target),
        # Opted out of migration, or the webhook and this controller would undo each other for ever.
        "labels": {**labels, ATTACHED_LABEL: "true", OPT_OUT_LABEL: "false"},
        "annotations": {_COPIED: ",".join(labels)} if labels else {},
        # With an owner it goes with its workload even while podfit is down.
        "ownerReferences": [{**reference, "uid": workload.uid}],
    }
    return {"metadata": metadata, "spec": spec}
