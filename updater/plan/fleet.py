"""What holds across workloads: first shrinks take turns, and all shrinks stop once many are undone."""

import math

from updater.plan.actions import Action, Evict, Plan, Resize
from updater.plan.policy import Policy
from updater.plan.sizes import changes_between
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.sizing.create import size_replacement
from vpa_core.sizing.originals import as_submitted

TALLY_SECONDS = 3600.0
FEWEST_UNDONE = 3
"""Fewer workloads than this may have troubles of their own."""

# A turn that was not used, as during a pause, is lost, so that such turns do not all come at once.
_TURN_SECONDS = 60.0


def shrinks(snapshot: Snapshot, plan: Plan, policy: Policy) -> bool:
    """Whether it takes something from a pod, and leaves that pod with less than it was submitted with."""
    goals = ((step.pod, _goal_of(step, snapshot, policy)) for step in plan.actions if not step.is_urgent)
    return any(_is_smaller(goal, pod) and _is_smaller(goal, as_submitted(pod)) for pod, goal in goals)


def has_shrunk(snapshot: Snapshot) -> bool:
    return any(_is_smaller(pod, as_submitted(pod)) for pod in snapshot.pods)


def _goal_of(step: Action, snapshot: Snapshot, policy: Policy) -> Pod:
    if isinstance(step, Evict):
        return size_replacement(step.pod, snapshot.vpa, snapshot.sizing_context, policy.sizing).pod
    return step.goal if isinstance(step, Resize) else step.pod


def _is_smaller(pod: Pod, than: Pod) -> bool:
    return any(change.is_shrink for change in changes_between(than, pod))


class Turns:
    """A minute's worth may go at once. The others follow at an even pace, in the order of asking."""

    def __init__(self, per_minute: int) -> None:
        self._interval = 60 / per_minute if per_minute else 0.0
        self._next_free = -math.inf
        self._booked: dict[Key, float] = {}

    def book(self, vpa: Key, now: float) -> None:
        if self._interval and now >= self._booked.get(vpa, -math.inf) + _TURN_SECONDS:
            self._booked[vpa] = turn = max(self._next_free, now - 60 + self._interval)
            self._next_free = turn + self._interval

    def seconds_to_wait(self, vpa: Key, now: float) -> float:
        return max(self._booked.get(vpa, now) - now, 0.0)

    def forget(self, vpa: Key) -> None:
        self._booked.pop(vpa, None)


class Tally:
    """The workloads that were shrunk in the last hour, and those of them that had to be given it back."""

    def __init__(self) -> None:
        self._shrunk_at: dict[Key, float] = {}
        self._undone: set[Key] = set()

    def count_shrink(self, vpa: Key, now: float) -> None:
        if now >= self._shrunk_at.get(vpa, now) + TALLY_SECONDS:
            self._undone.discard(vpa)
        self._shrunk_at[vpa] = now

    def count_floors(self, vpa: Key, plan: Plan) -> bool:
        """Returns whether one is news. A floor from before the last shrink is about an earlier one."""
        if vpa not in self._shrunk_at or vpa in self._undone:
            return False
        floors = (o for o in plan.overrides if o.bound == "floor" and not o.is_refused)
        if any(floor.since >= int(self._shrunk_at[vpa]) for floor in floors):
            self._undone.add(vpa)
        return vpa in self._undone

    def too_many_undone(self, tolerance: float, now: float) -> str:
        """Says how many, or is empty."""
        self._shrunk_at = {vpa: at for vpa, at in self._shrunk_at.items() if now < at + TALLY_SECONDS}
        self._undone &= self._shrunk_at.keys()
        undone, shrunk = len(self._undone), len(self._shrunk_at)
        if undone < FEWEST_UNDONE or undone <= shrunk * tolerance:
            return ""
        names = ", ".join(map(str, sorted(self._undone)[:FEWEST_UNDONE]))
        return (
            f"{undone} of the {shrunk} workloads that shrank in the last hour came to harm, such as {names}"
        )

    def forget(self, vpa: Key) -> None:
        self._shrunk_at.pop(vpa, None)
        self._undone.discard(vpa)
