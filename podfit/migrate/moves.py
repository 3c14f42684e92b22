"""What a migration or a rollback does to one VPA."""

from dataclasses import dataclass

from msgspec.structs import replace

from vpa_core.api.annotations import ATTACHED_LABEL, MODE_LABEL
from vpa_core.api.vpa import UpdateMode, UpdatePolicy, Vpa
from vpa_core.state.migration import MIGRATED_MODE, OPT_OUT_LABEL, PREVIOUS_MODE_ANNOTATION, mode_to_replace

UNSET = "Unset"
"""Recorded for a VPA that named no mode, and so had the default."""

_EVICTING = (UpdateMode.AUTO, UpdateMode.RECREATE)


@dataclass(frozen=True)
class Move:
    to: str
    record: str | None = None
    """None removes the record."""
    obstacle: str = ""
    """Why it is not made."""


def written_mode(vpa: Vpa) -> str:
    return vpa.spec.update_policy.update_mode or UNSET


def plan_migration(vpa: Vpa) -> Move | None:
    """None if the VPA is of no concern."""
    if vpa.mode not in _EVICTING:
        return None
    if ATTACHED_LABEL in vpa.metadata.labels:
        return Move(MIGRATED_MODE.value, obstacle=f"its mode follows the label {MODE_LABEL}; change that")
    if mode_to_replace(vpa) is None:
        return Move(MIGRATED_MODE.value, obstacle=f"it is labelled {OPT_OUT_LABEL}=false")
    return Move(MIGRATED_MODE.value, record=written_mode(vpa))


def plan_rollback(vpa: Vpa) -> Move | None:
    previous = vpa.metadata.annotations.get(PREVIOUS_MODE_ANNOTATION)
    if previous is None:
        return None
    if previous not in (*_EVICTING, UNSET):
        return Move("?", obstacle=f"{PREVIOUS_MODE_ANNOTATION} holds no mode that a migration replaces")
    if written_mode(vpa) not in (MIGRATED_MODE, previous):
        return Move(previous, obstacle="its mode has been changed since the migration")
    return Move(previous)


def merge_patch(vpa: Vpa, move: Move) -> dict[str, object]:
    """Mode and record change in one write, and only on the version that was judged."""
    policy: dict[str, str | None] | None = {"updateMode": None if move.to == UNSET else move.to}
    if move.to == UNSET and replace(vpa.spec.update_policy, update_mode="") == UpdatePolicy():
        policy = None
    metadata = {
        "resourceVersion": vpa.metadata.resource_version,
        "annotations": {PREVIOUS_MODE_ANNOTATION: move.record},
    }
    return {"metadata": metadata, "spec": {"updatePolicy": policy}}
