"""The executor of `--dry-run`: it reports each step as taken, and sends no request."""

import sys
from collections.abc import Callable, Sequence

from updater.clock import Clock
from updater.controller.records import Annotations
from updater.controller.result import Result, Workload, done
from updater.plan.actions import Action, Unboost
from updater.status.repeats import Repeats
from vpa_core.api.pod import Pod


class DryRunExecutor:
    """Nothing changes, so every plan has the same steps. It takes them all at once, and skips repeats."""

    batch_size = sys.maxsize

    def __init__(self, report: Callable[[Result], None], clock: Clock) -> None:
        self._report = report
        self._repeats = Repeats(clock)

    async def execute(self, workload: Workload, records: Annotations, steps: Sequence[Action]) -> bool:
        for step in steps:
            self._pretend(workload, step)
        return False

    async def unboost(self, workload: Workload | None, step: Unboost) -> None:
        self._pretend(workload, step)

    async def annotate(self, pod: Pod, annotations: Annotations) -> None:
        pass

    def _pretend(self, workload: Workload | None, step: Action | Unboost) -> None:
        if self._repeats.is_due(step.pod.metadata.uid, type(step).__name__, step.message):
            self._report(done(workload, step, is_dry_run=True))
