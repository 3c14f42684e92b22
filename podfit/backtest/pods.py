"""The pod of a replay. It goes through the code that sizes real ones."""

from typing import Final

from msgspec.structs import replace

from recommender.replay import CONTAINER, POD_MINIMUM
from updater.explain import Policy, ResourceDiff, assess, diffs_of
from vpa_core.api.meta import Annotations
from vpa_core.api.pod import Container, Pod, PodSpec, Resources
from vpa_core.api.quantity import MEMORY, Amounts
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.running_pod import size_running_pod

_POLICY: Final = Policy()
_CONTEXT: Final = SizingContext()


class ReplayedPod:
    """Is resized the moment that the updater would want it."""

    def __init__(self, started: int, memory_limit: int | None = None) -> None:
        """It is submitted at the pod minimum, or with a memory request equal to `memory_limit`."""
        limits = {MEMORY: memory_limit} if memory_limit else {}
        self.resources = Resources(Amounts.of(POD_MINIMUM | limits), Amounts.of(limits))
        pod = Pod(spec=PodSpec(containers=(Container(CONTAINER, self.resources),)))
        annotations = Annotations.kept(originals_to_record(pod))
        self.pod = replace(pod, metadata=replace(pod.metadata, annotations=annotations))
        self._resized_at = started
        self._judged_by: Vpa | None = None
        self._diffs: list[ResourceDiff] = []

    def review(self, vpa: Vpa, working_set: int, now: int) -> None:
        if vpa is not self._judged_by:
            diffs = diffs_of(self.pod, vpa, _CONTEXT, _POLICY.sizing)
            is_met = all(diff.request == diff.target and not diff.lacks_limit for diff in diffs)
            self._judged_by, self._diffs = vpa, [] if is_met else diffs
        if not self._diffs or not assess(self._diffs, now - self._resized_at, _POLICY):
            return
        in_use = {CONTAINER: working_set}
        sized = size_running_pod(self.pod, vpa, _CONTEXT, _POLICY.sizing, working_set=in_use).pod
        if (resources := sized.spec.containers[0].resources) != self.resources:
            self.pod, self.resources = sized, resources
            self._resized_at, self._judged_by = now, None
