"""Leader election on a Lease, by client-go's rules, so that it also excludes an upstream replica."""

import asyncio
import math
import random
import socket
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from vpa_core.api.meta import Key, View
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.kube.failures import FailureLog
from vpa_core.kube.lease import LeaseSpec, micro_time
from vpa_core.log import get_logger

log = get_logger(__name__)

_RELEASE_SECONDS = 5


@dataclass(frozen=True)
class LeaseTiming:
    duration: float
    renew_deadline: float
    retry_period: float


class _Lease(View, frozen=True):
    """With all of its metadata, so that writing it back keeps the labels and owners that others gave it."""

    metadata: dict[str, Any]
    spec: LeaseSpec = LeaseSpec()


class LeadershipLost(Fatal):
    pass


class LeaderElector:
    """Give it a client of its own, so that renewals never wait behind other requests.

    The leader stops `renew_deadline` after it *sent* its last good renewal; a rival starts `duration`
    after it *saw* that renewal. Each uses its own monotonic clock, so clock skew cannot make two leaders.
    """

    def __init__(self, client: KubeClient, lease: Key, timing: LeaseTiming) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client.within(timing.renew_deadline / 2)
        self._key = lease
        self._path = kinds.LEASE.path(*lease)
        self._timing = timing
        self._held_until = -math.inf
        self._seen: LeaseSpec | None = None
        self._seen_at = 0.0
        self._written: _Lease | None = None
        self._failures = FailureLog(log, "get, create and update on leases", lease=lease)

    def is_leading(self) -> bool:
        return time.monotonic() < self._held_until

    async def lead(self, work: Callable[[], Awaitable[None]]) -> None:
        """Waits for the Lease and runs `work`. Losing the Lease cancels it and raises `LeadershipLost`."""
        log.info("Waiting to become the leader", lease=self._key)
        while not await self._try_to_hold():  # noqa: ASYNC110 (a Lease expires with no event)
            await asyncio.sleep(self._timing.retry_period * random.uniform(1, 1.2))
        log.info("Became the leader", lease=self._key, identity=self.identity)
        async with asyncio.TaskGroup() as tasks:
            renewing = tasks.create_task(self._keep_renewing())
            await work()
            renewing.cancel()
        await self._release()

    async def _keep_renewing(self) -> None:
        while self.is_leading():
            try:
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(self._timing.retry_period)
                    await self._try_to_hold()
            except TimeoutError:
                break
        self._held_until = -math.inf
        raise LeadershipLost(f"lost the Lease {self._key}; stopping so that another replica can take over")

    async def _try_to_hold(self) -> bool:
        """A renewal builds on our last write, so that it takes one request unless that has gone wrong."""
        written, self._written = self._written, None
        try:
            lease = written or await self._client.find(self._path, _Lease)
            if lease and self._is_held_by_another(lease.spec):
                self._held_until = -math.inf
                return False
            sent_at = time.monotonic()
            self._written = await self._write(lease)
        except ApiError as error:
            if written and error.is_conflict:
                return await self._try_to_hold()
            self._failures.failed("Cannot hold the Lease.", error)
            return False
        self._failures.succeeded()
        self._held_until = sent_at + self._timing.renew_deadline
        return self.is_leading()

    def _is_held_by_another(self, spec: LeaseSpec) -> bool:
        now = time.monotonic()
        if spec != self._seen:
            self._seen, self._seen_at = spec, now
        if not spec.holder_identity or spec.holder_identity == self.identity:
            return False
        return now < self._seen_at + (spec.lease_duration_seconds or self._timing.duration)

    async def _write(self, lease: _Lease | None) -> _Lease:
        spec: dict[str, object] = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._timing.duration),
            "renewTime": micro_time(),
        }
        if lease is None:
            body = {"metadata": {"name": self._key.name}, "spec": spec | {"acquireTime": micro_time()}}
            return await self._client.create(kinds.LEASE.path(self._key.namespace), body, _Lease)
        is_takeover = lease.spec.holder_identity != self.identity
        spec["acquireTime"] = micro_time(None if is_takeover else lease.spec.acquire_time)
        spec["leaseTransitions"] = (lease.spec.lease_transitions or 0) + is_takeover
        return await self._replace(lease, spec)

    async def _replace(self, lease: _Lease, spec: dict[str, object]) -> _Lease:
        """A PUT, because upstream's roles grant update on the Lease and not patch."""
        return await self._client.update(self._path, {"metadata": lease.metadata, "spec": spec}, _Lease)

    async def _release(self) -> None:
        """Lets a standby start at once instead of waiting for the Lease to expire."""
        self._held_until = -math.inf
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                await self._vacate()
        except (ApiError, TimeoutError) as error:
            log.warning("Cannot release the Lease; it will expire", lease=self._key, error=error)

    async def _vacate(self) -> None:
        """A renewal that was cancelled on its way may still arrive between the read and the write."""
        while (lease := await self._client.get(self._path, _Lease)).spec.holder_identity == self.identity:
            spec = {"leaseDurationSeconds": 1, "leaseTransitions": lease.spec.lease_transitions}
            with suppress_status(409):
                await self._replace(lease, {**spec, "renewTime": micro_time()})
                return
