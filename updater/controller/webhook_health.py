"""Whether new pods are being sized: the webhook's Lease, and a probe through the API server."""

import asyncio
import contextlib
from collections.abc import Callable

from updater.clock import Clock
from updater.plan.snapshot import Webhook
from vpa_core.api.annotations import PROBE, PROBE_ANSWER, PROBE_QUESTION
from vpa_core.api.duration import format_duration
from vpa_core.api.meta import Key, unix_time
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN, KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.lease import Lease
from vpa_core.log import get_logger

log = get_logger(__name__)

_LONGEST_REST, _SHORTEST_REST = 60.0, 1.0
_PROBE_IS_GOOD_FOR = 3.0
_ROUTINE_PROBE, _RECOVERY_PROBE = 30.0, 5.0
_REQUEST_SECONDS = 10.0


async def read_lease_problem(client: KubeClient, key: Key, timeout: float, now: float) -> str:
    """Empty if the Lease is fresh."""
    problem, stale_at = await _read_lease(client, key, timeout, now)
    return f"{problem}, unless this machine's clock is ahead" if problem and stale_at else problem


async def _read_lease(client: KubeClient, key: Key, timeout: float, now: float) -> tuple[str, float]:
    """The problem, if any, and when the Lease goes stale unless it is renewed."""
    lease = await client.find(kinds.LEASE.path(*key), Lease)
    if lease is None:
        return f"the webhook's Lease {key} does not exist; is the webhook running?", 0.0
    stale_at = max(unix_time(lease.spec.renew_time), unix_time(lease.metadata.creation_timestamp)) + timeout
    return "" if now < stale_at else f"the webhook has stopped renewing its Lease {key}", stale_at


async def probe_webhook(client: KubeClient, namespace: str) -> bool:
    """Creates a VPA in a dry run, which needs no right to create pods, and looks for the webhook's mark."""
    mark = {PROBE: PROBE_QUESTION}
    question = {
        "apiVersion": kinds.VPA.api_version,
        "kind": kinds.VPA.name,
        "metadata": {"generateName": "podfit-probe-", "labels": mark, "annotations": mark},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "podfit-probe"}},
    }
    answer = await client.create(kinds.VPA.path(namespace), question, Vpa, DRY_RUN)
    # Upstream's webhook does not know the question, but it does fill in the mode.
    has_mode = bool(answer.spec.update_policy.update_mode)
    return has_mode or answer.metadata.annotations.get(PROBE) == PROBE_ANSWER


class WebhookMonitor:
    """Keeps track of the webhook's health. Without a `probe_namespace`, it goes by the Lease alone."""

    def __init__(
        self, client: KubeClient, lease: Key, lease_timeout: float, probe_namespace: str | None, clock: Clock
    ) -> None:
        self._clock = clock
        self._client = client.urgent().within(_REQUEST_SECONDS)
        self._lease = lease
        self._lease_timeout = lease_timeout
        self._probe_namespace = probe_namespace
        self._problem = ""
        self._stale_at = 0.0
        self._read_at = 0.0
        self._renewed_after = 0.0
        self._probe_failed = asyncio.Event()
        self._probing = asyncio.Lock()
        self._probed_at = 0.0
        self._was_reached = True
        self._may_probe = probe_namespace is not None
        self._last_failure = 0.0
        self._on_change: Callable[[], None] = lambda: None

    @property
    def is_healthy(self) -> bool:
        return not self._problem and self._was_reached

    def state(self) -> Webhook:
        age = self._clock() - self._probed_at
        is_old = self._may_probe and self._was_reached and age > _PROBE_IS_GOOD_FOR
        return Webhook(self._problem, None if is_old else self._was_reached, self._last_failure)

    async def check_lease(self) -> None:
        try:
            problem = await self._lease_problem()
        except ApiError as error:
            if error.is_transient:
                return  # says nothing about the webhook, and an eviction is probed for anyway
            problem = f"the webhook's Lease {self._lease} cannot be read: {error.message}"
        if problem:
            self._last_failure = self._clock()
        if problem != self._problem:
            self._problem = problem
            if problem:
                log.warning("Pods will not be updated until the webhook is up", why=problem)
            else:
                log.info("The webhook is up")
            self._on_change()

    async def probe(self) -> None:
        """Callers that come together share one probe."""
        asked_at = self._clock()
        async with self._probing:
            if self._probed_at >= asked_at or self._probe_namespace is None:
                return
            is_reached = await self._ask(self._probe_namespace)
            self._probed_at = self._clock()
            if not is_reached:
                self._last_failure = self._probed_at
                self._probe_failed.set()
            if is_reached != self._was_reached:
                self._was_reached = is_reached
                if is_reached:
                    log.info("The API server reaches the webhook")
                else:
                    log.warning("The API server does not reach the webhook; evictions are paused")
                self._on_change()

    async def run(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        while True:
            await self._rest()
            await self.check_lease()
            interval = _ROUTINE_PROBE if self._was_reached else _RECOVERY_PROBE
            if not self._problem and self._clock() - self._probed_at >= interval:
                with contextlib.suppress(ApiError):
                    await self.probe()

    async def _lease_problem(self) -> str:
        """A wrong clock still stops updates: every timeout that runs from a pod's times would end early."""
        now, timeout = self._clock(), self._lease_timeout
        problem, stale_at = await _read_lease(self._client, self._lease, timeout, now)
        if stale_at > self._stale_at:
            self._renewed_after = self._read_at
        self._stale_at, self._read_at = stale_at, now
        if problem and stale_at and now < self._renewed_after + timeout:
            return (
                f"the webhook renews its Lease {self._lease}, but the updater's clock is at least "
                f"{format_duration(timeout)} ahead of the webhook's; synchronize their nodes' clocks"
            )
        return problem

    async def _rest(self) -> None:
        """A fresh Lease says nothing new before it could be stale."""
        await asyncio.sleep(_SHORTEST_REST)
        self._probe_failed.clear()
        if self.is_healthy:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(self._stale_at - self._clock(), _LONGEST_REST)):
                    await self._probe_failed.wait()

    async def _ask(self, namespace: str) -> bool:
        try:
            is_reached = await probe_webhook(self._client, namespace)
        except ApiError as error:
            if error.status in (401, 429) or (error.status >= 500 and "webhook" not in error.message):
                raise
            if error.is_transient:
                return False  # a webhook that hangs looks like this
            if self._may_probe:
                log.warning(
                    "Cannot probe the webhook, so evictions go by its Lease. "
                    "Grant create on verticalpodautoscalers in this namespace.",
                    namespace=namespace,
                    error=error,
                )
            self._may_probe = False
            return True
        self._may_probe = True
        return is_reached
