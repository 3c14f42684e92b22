"""A step of the updater's plan, in the words that `status` and `explain` share."""

from datetime import datetime

from podfit.kubectl.output import Data
from podfit.survey.liveness import Liveness
from updater.explain import CancelResize, Evict, Reason, Step, Unboost, Wait, dying_containers, state_of
from vpa_core.api.meta import api_time

NO_UPDATER = "NoUpdater"

STATE_STYLES = {
    "failing": "bold red",
    "infeasible": "red",
    "held": "red",
    "overridden": "red",
    "deferred": "yellow",
    "evicting": "yellow",
    "resizing": "cyan",
    "boosted": "magenta",
    "paused": "yellow",
    "waiting": "cyan",
    "trimmed": "yellow",
    "learning": "dim",
    "advisory": "",
    "settled": "green",
    "idle": "dim",
    "off": "dim",
}
"""Every state, the most pressing first."""

_STATE_IN_ACTION: dict[type[Step], str] = {Evict: "evicting", Unboost: "boosted", CancelResize: "resizing"}
# The updater's gauges count these as settled, but a person wants to tell them apart.
_STATE_AT_REST = {
    Reason.NO_RECOMMENDATION: "learning",
    Reason.LEARNING: "learning",
    Reason.NOT_UPDATED_IN_MODE: "advisory",
    Reason.TRIMMED: "trimmed",
}


class PodState(Data, frozen=True):
    state: str
    reason: str = ""
    message: str = ""
    until: datetime | None = None


def pod_state_of(step: Step, updater: Liveness, now: float) -> PodState:
    state = _STATE_IN_ACTION.get(type(step)) or _STATE_AT_REST.get(step.reason) or state_of(step)
    reason, message = str(step.reason), step.message
    is_undone = updater.state == "stopped" and not isinstance(step, Wait)
    if is_undone:
        state, reason, message = "held", NO_UPDATER, f"no updater is running to make this change: {message}"
    # The plan calls a pod failing only if it is at rest, but these states would soothe too.
    if (is_undone or state in ("boosted", "waiting")) and (dying := dying_containers(step.pod, now)):
        state, message = "failing", f"{', '.join(dying)} keeps restarting; {message}"
    until = api_time(step.until) if isinstance(step, Wait) and step.until and state != "failing" else None
    return PodState(state=state, reason=reason, message=message, until=until)
