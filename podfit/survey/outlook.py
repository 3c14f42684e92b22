"""A step of the updater's plan, in the words that `status` and `explain` share."""

from datetime import datetime

from podfit.kubectl.output import Data
from updater.census import state_of
from updater.plan.reasons import Reason
from updater.plan.steps import Evict, GiveUp, Step, Unboost, Wait
from vpa_core.api.meta import api_time

STATE_STYLES = {
    "infeasible": "red",
    "held": "red",
    "overridden": "red",
    "deferred": "yellow",
    "evicting": "yellow",
    "resizing": "cyan",
    "boosted": "magenta",
    "waiting": "cyan",
    "trimmed": "yellow",
    "learning": "dim",
    "advisory": "",
    "settled": "green",
    "idle": "dim",
    "off": "dim",
}
"""Every state, the most pressing first."""

# The updater's gauges count these as settled, but a person wants to tell them apart.
_STATE_AT_REST = {
    Reason.NO_RECOMMENDATION: "learning",
    Reason.NOT_UPDATED_IN_MODE: "advisory",
    Reason.TRIMMED: "trimmed",
}


class Outlook(Data, frozen=True):
    state: str
    reason: str = ""
    message: str = ""
    until: datetime | None = None


def outlook_of(step: Step) -> Outlook:
    until = api_time(step.until) if isinstance(step, Wait) and step.until else None
    return Outlook(state=_state(step), reason=str(step.reason), message=step.message, until=until)


def _state(step: Step) -> str:
    match step:
        case Evict():
            return "evicting"
        case Unboost():
            return "boosted"
        case GiveUp():
            return "resizing"
    return _STATE_AT_REST.get(step.reason) or state_of(step)
