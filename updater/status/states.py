"""Sorts the steps of a plan into the states that gauges and commands show."""

from updater.plan.actions import Resize, Step, Wait
from updater.plan.reasons import Reason
from vpa_core.state.records import failed_resize

_STATE_OF_WAIT = {
    Reason.SETTLED: "settled",
    Reason.LEARNING: "settled",
    Reason.EARNING: "settled",
    Reason.CRASH_LOOPING: "failing",
    Reason.NO_RECOMMENDATION: "settled",
    Reason.NOT_UPDATED_IN_MODE: "settled",
    Reason.TRIMMED: "settled",
    Reason.PAUSED: "paused",
    Reason.SHRINKS_PAUSED: "paused",
    Reason.BOOSTED: "boosted",
    Reason.RESIZING: "resizing",
    Reason.DEFERRED: "deferred",
    Reason.PREEMPTING: "deferred",
    Reason.INFEASIBLE: "infeasible",
}
STATES = ("settled", "boosted", "resizing", "deferred", "infeasible", "held", "waiting", "paused", "failing")


def state_of(step: Step) -> str:
    if not isinstance(step, Wait):
        return "resizing" if isinstance(step, Resize) else "waiting"
    state = _STATE_OF_WAIT.get(step.reason, "held" if step.is_blocked else "waiting")
    failure = failed_resize(step.pod) if state == "held" else None
    return "infeasible" if failure and failure.reason == Reason.INFEASIBLE else state
