"""One view for every kind that owns pods, and for the Scale of a custom kind."""

import math

from vpa_core.api.levels import Holder
from vpa_core.api.meta import NO_LABELS, Labels, View


class RollingUpdate(View, frozen=True):
    max_surge: int | str | None = None


class Strategy(View, frozen=True):
    rolling_update: RollingUpdate = RollingUpdate()


class Selector(View, frozen=True):
    match_labels: Labels = NO_LABELS


class WorkloadSpec(View, frozen=True):
    replicas: int | None = None
    parallelism: int | None = None
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    selector: Selector = Selector()


class WorkloadStatus(View, frozen=True):
    replicas: int = 0
    desired_number_scheduled: int | None = None


class Workload(Holder, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    @property
    def replicas(self) -> int | None:
        """How many pods it should keep running. Jobs, and kinds with no Scale, do not say."""
        return self.spec.replicas if self.spec.replicas is not None else self.status.desired_number_scheduled

    @property
    def surge(self) -> int:
        """How many more pods a rollout may add."""
        spec = self.spec
        surge = spec.strategy.rolling_update.max_surge or spec.update_strategy.rolling_update.max_surge
        if isinstance(surge, str):
            return math.ceil((self.replicas or 0) * int(surge.removesuffix("%")) / 100)
        return surge or 0
