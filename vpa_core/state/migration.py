"""The rule that moves a VPA from evictions to in-place resizes, for the webhook and `podfit migrate`."""

from typing import Final

from vpa_core.api.vpa import UpdateMode, Vpa

PREVIOUS_MODE_ANNOTATION: Final = "podfit/previous-update-mode"
OPT_OUT_LABEL: Final = "podfit/migrate"
MIGRATED_MODE: Final = UpdateMode.IN_PLACE_OR_RECREATE


def mode_to_replace(vpa: Vpa) -> UpdateMode | None:
    """The mode to record and replace with `MIGRATED_MODE`, or None if the VPA stays as it is."""
    has_opted_out = vpa.metadata.labels.get(OPT_OUT_LABEL, "").lower() == "false"
    return vpa.mode if vpa.mode in (UpdateMode.AUTO, UpdateMode.RECREATE) and not has_opted_out else None
