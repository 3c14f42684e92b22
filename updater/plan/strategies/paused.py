"""A paused pod keeps its size, unless a size of podfit's harms it. It is never evicted."""

import math
from collections.abc import Iterator

from updater.plan.actions import CancelResize, Wait
from updater.plan.context import Candidate
from updater.plan.proposals import Option, ResizeProposal
from updater.plan.reasons import Reason
from updater.plan.strategies import in_place
from updater.plan.strategies.resize import known_failure
from vpa_core.api.vpa import UpdateMode
from vpa_core.sizing.restore import up_to_floors
from vpa_core.state.overrides import read_overrides
from vpa_core.state.records import last_resize

_UNDER_WAY = (Reason.RESIZING, Reason.DEFERRED, Reason.PREEMPTING)


def only_repairs(candidate: Candidate) -> Iterator[Option]:
    pod, pause = candidate.pod, candidate.context.pause
    if pause is None or (pod.is_boosted and not candidate.is_urgent):
        return
    if candidate.context.mode is not UpdateMode.OFF and pod.spec.node_name:
        yield from _back_to_its_floors(candidate)
        yield from _see_a_resize_through(candidate)
        yield from _say_if_only_a_new_pod_helps(candidate)
    yield Wait(pod, Reason.PAUSED, str(pause), None if pause.until == math.inf else pause.until)


def _back_to_its_floors(candidate: Candidate) -> Iterator[Option]:
    pod, context = candidate.pod, candidate.context
    if (context.resizes or candidate.harm) and read_overrides(candidate.vpa):
        sizing = up_to_floors(pod, candidate.vpa, context.sizing_context(pod))
        if sizing.pod is not pod and not known_failure(candidate, sizing.pod):
            yield ResizeProposal(candidate, sizing, reason=Reason.SHRINK_UNDONE)


def _see_a_resize_through(candidate: Candidate) -> Iterator[Option]:
    """One that was sent before the pause, and fails, would otherwise go on reserving room."""
    if candidate.running is not candidate.pod and last_resize(candidate.pod):
        for option in in_place.resize_options(candidate):
            if isinstance(option, CancelResize) or (isinstance(option, Wait) and option.reason in _UNDER_WAY):
                yield option


def _say_if_only_a_new_pod_helps(candidate: Candidate) -> Iterator[Option]:
    for option in in_place.replace_if_more_memory_did_not_help(candidate):
        yield Wait(candidate.pod, Reason.INEFFECTIVE, option.message)
