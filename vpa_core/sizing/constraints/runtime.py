"""What a container's runtime needs of its limits. A heap that is idle today can fill tomorrow."""

from vpa_core.api import runtimes
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.runtimes import Runtime, reads_limit
from vpa_core.policy.fields import ANY_CONTAINER
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT, Desired, Subject
from vpa_core.sizing.result import Reason

_MIB = 2**20
# Room beside the heap: a percentage of it, and the least. Redis forks to save, and each of Postgres'
# connections has memory of its own.
_ROOM = {
    runtimes.JVM: (25, 256 * _MIB),
    runtimes.GO: (25, 64 * _MIB),
    runtimes.NODE: (25, 128 * _MIB),
    runtimes.DOTNET: (35, 128 * _MIB),
    runtimes.REDIS: (50, 64 * _MIB),
    runtimes.POSTGRES: (100, 256 * _MIB),
}


def make_room_for_the_heap(subject: Subject, size: Desired) -> None:
    if subject.resource != MEMORY or not subject.present.limit:
        return
    for name, heap in _runtimes_of(subject):
        if heap:
            percent, least = _ROOM[name]
            needed = size.rounded_up(heap + max(heap * percent // 100, least))
            why = f"{name} may fill {subject.describe(heap)}, and needs room beside that"
            size.keep_limit(min(needed, subject.highest_known_limit), Reason.RUNTIME, why, TOLERANCE_PERCENT)
        else:
            why = f"what {name} may fill is unknown, or is a share of the limit"
            size.keep_limit(subject.submitted.limit, Reason.RUNTIME, why)
            if name not in (runtimes.REDIS, runtimes.POSTGRES):
                # A higher limit would mean a larger heap, more use, and so a higher limit again.
                size.highest_limit = subject.highest_known_limit


def keep_a_limit_that_was_read(subject: Subject, size: Desired) -> None:
    """The process has sized itself by the limit at its start, and will not look again."""
    container, resource, facts = subject.container, subject.resource, subject.facts
    is_read = reads_limit(container.env, resource)
    if resource == CPU:
        # A new pod would read the CPU limit that it is born with, which is at least the submitted one.
        if is_read:
            size.keep_limit(subject.submitted.limit, Reason.RUNTIME, "the process reads its limit only once")
        return
    if facts.is_new or not facts.mode.resizes or container.restarts_on(MEMORY):
        return
    if is_read or any(runtime.name == runtimes.JVM for runtime in _runtimes_of(subject)):
        size.keep_limit(subject.present.limit, Reason.RUNTIME, "the process read its limit when it started")


def _runtimes_of(subject: Subject) -> list[Runtime]:
    """The VPA's annotation wins. Where it gives no heap, the pod may still show one."""
    named = subject.facts.settings.runtimes
    runtime = named.get(subject.container.name) or named.get(ANY_CONTAINER)
    shown = subject.container.runtimes
    if runtime is None:
        return shown
    if runtime.name == runtimes.NO_RUNTIME:
        return []
    return [runtime] if runtime.heap else [r for r in shown if r.name == runtime.name] or [runtime]
