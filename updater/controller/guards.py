"""Evaluates the PromQL expressions with which VPAs guard their shrinks."""

from collections.abc import Callable

from updater.clock import Clock
from updater.plan.snapshot import GuardAnswer
from vpa_core.api.meta import Key
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.queue import WorkQueue
from vpa_core.log import get_logger
from vpa_core.policy.resolve import resolve
from vpa_core.prometheus import PrometheusClient, PrometheusError

log = get_logger(__name__)

INTERVAL_SECONDS, TIMEOUT_SECONDS = 15.0, 10.0
_WORKERS = 8
_STALE_SECONDS = 60.0
# The answer is shown to the VPA's owner, who need not be allowed to read Prometheus. So it holds no data.
_UNREACHABLE = GuardAnswer(None, "cannot be evaluated; the updater's log says why")
_STALE = GuardAnswer(None, "has not been evaluated for a minute")


class Guards:
    def __init__(self, cluster: Cluster, connect: Callable[[], PrometheusClient], clock: Clock) -> None:
        self._cluster = cluster
        self._connect = connect
        self._clock = clock
        self.queue = WorkQueue[Key]("guards")
        self._answers: dict[Key, tuple[str, GuardAnswer, float]] = {}
        cluster.vpas.subscribe(self._on_vpa)

    def answer_for(self, vpa: Vpa) -> GuardAnswer | None:
        if (entry := self._answers.get(vpa.key)) is None:
            return None
        expression, answer, at = entry
        if expression != resolve(vpa).shrink_guard:
            return None
        return answer if self._clock() < at + _STALE_SECONDS else _STALE

    async def run(self, on_change: Callable[[Key], None]) -> None:
        for vpa in self._cluster.vpas:
            self._on_vpa(None, vpa)
        await self.queue.run(lambda key: self._evaluate(key, on_change), _WORKERS)

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if (
            new
            and (expression := resolve(new).shrink_guard)
            and not (old and resolve(old).shrink_guard == expression)
        ):
            self.queue.add(new.key)

    async def _evaluate(self, key: Key, on_change: Callable[[Key], None]) -> None:
        vpa = self._cluster.vpas.get(key)
        if vpa is None or not (expression := resolve(vpa).shrink_guard):
            self._answers.pop(key, None)
            return
        before, now = self.answer_for(vpa), self._clock()
        try:
            async with self._connect() as client:
                series = await client.query_range(expression, now, now, 1)
            answer = answer_from([value for one in series for _, value in one.points])
        except PrometheusError as error:
            answer = _UNREACHABLE
            if answer != before:
                log.warning("Cannot evaluate a shrink guard, so nothing shrinks", vpa=key, error=error)
        self._answers[key] = expression, answer, self._clock()
        if answer != before:
            on_change(key)
        self.queue.add_after(key, INTERVAL_SECONDS)


def answer_from(values: list[str]) -> GuardAnswer:
    """A comparison without `bool` gives nothing when it fails, and so does a misspelt metric."""
    if not values:
        return GuardAnswer(None, "gives no value")
    if not set(values) <= {"0", "1"}:
        return GuardAnswer(None, "gives a value other than 0 or 1; compare with `bool`, as in `x < bool 0.3`")
    return GuardAnswer(False, "reports bad health") if "0" in values else GuardAnswer(True)
