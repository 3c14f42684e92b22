"""Keeps the updater's conditions on each VPA. It has a queue of its own, so that no pod waits for one."""

from msgspec.structs import replace

from updater.clock import Clock
from updater.controller.expectations import Expectations
from updater.plan.conditions import CONDITION_TYPES
from vpa_core.api.conditions import merge_conditions
from vpa_core.api.meta import Condition, Key
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.status import write_status
from vpa_core.log import get_logger

log = get_logger(__name__)

# Conditions that come and go within a moment are not worth a write.
_SETTLE_SECONDS = 0.5
_FORBIDDEN_SECONDS = 600.0


class ConditionWriter:
    def __init__(
        self, client: KubeClient, cluster: Cluster, expectations: Expectations, clock: Clock
    ) -> None:
        self._clock = clock
        self._client = client
        self._cluster = cluster
        self._expectations = expectations
        self._wanted: dict[Key, list[Condition]] = {}
        self.queue = WorkQueue[Key]("conditions")
        self._forbidden_until = 0.0

    def show(self, vpa: Vpa, conditions: list[Condition]) -> None:
        wanted = list({condition.type: condition for condition in reversed(conditions)}.values())
        if self._merged(vpa, wanted) == vpa.status.conditions or self._clock() < self._forbidden_until:
            self._wanted.pop(vpa.key, None)
        else:
            self._wanted[vpa.key] = wanted
            self.queue.add_after(vpa.key, _SETTLE_SECONDS)

    async def run(self) -> None:
        await self.queue.run(self._write, workers=2)

    def _merged(self, vpa: Vpa, wanted: list[Condition]) -> tuple[Condition, ...]:
        return merge_conditions(vpa.status.conditions, CONDITION_TYPES, wanted, self._clock())

    async def _write(self, key: Key) -> None:
        cached, wanted = self._cluster.vpas.get(key), self._wanted.get(key)
        if cached is None or wanted is None:
            self._wanted.pop(key, None)
            return
        vpa = self._expectations.vpa(cached)
        try:
            status = replace(vpa.status, conditions=self._merged(vpa, wanted))
            self._expectations.expect(await write_status(self._client, vpa, status))
        except ApiError as error:
            if not (error.is_unauthorized or error.is_not_found):
                raise
            if error.is_unauthorized and self._clock() >= self._forbidden_until:
                log.warning(
                    "Conditions will show only as Events. Grant patch on verticalpodautoscalers/status."
                )
                self._forbidden_until = self._clock() + _FORBIDDEN_SECONDS
        if self._wanted.get(key) is wanted:
            del self._wanted[key]
