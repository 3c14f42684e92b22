"""Hands out the turns for first shrinks, and pauses all shrinks when too many are undone."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from updater.clock import Clock
from updater.plan.actions import Plan
from updater.plan.fleet import Tally, Turns, has_shrunk, shrinks
from updater.plan.policy import Policy
from updater.plan.snapshot import Snapshot
from vpa_core.api.levels import Reach
from vpa_core.api.meta import Key, Object
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import keep_trying
from vpa_core.kube.kinds import CONFIG_MAP
from vpa_core.log import get_logger
from vpa_core.policy.pause import SHRINKS_PAUSED, Pause

log = get_logger(__name__)

PAUSE_SECONDS = 86400.0
# After its write, the pause reaches every process through a watch, this one too.
_HANDOVER_SECONDS = 2.0


class ShrinkPace:
    """The pause is an annotation of the cluster's settings, so every shard and the webhook obey it."""

    def __init__(self, client: KubeClient, cluster_settings: Key, policy: Policy, clock: Clock) -> None:
        self._client = client.urgent()
        self._cluster_settings = cluster_settings
        self._policy = policy
        self._clock = clock
        self._turns, self._tally = Turns(policy.first_shrinks), Tally()
        self._unsaved = Pause(Reach.CLUSTER, -math.inf)
        self._has_paused = asyncio.Event()

    def laid_over(self, snapshot: Snapshot) -> Snapshot:
        """A pause that is being written, or cannot be, is not in the caches."""
        pause = self._unsaved if self._clock() < self._unsaved.until else None
        context = structs.replace(
            snapshot.sizing_context,
            shrink_pause=pause.describe("shrinks are") if pause else "",
            awaits_turn=self.seconds_to_wait(snapshot.vpa.key) > 0,
        )
        return replace(snapshot, sizing_context=context, unsaved_shrink_pause=pause)

    def seconds_to_wait(self, vpa: Key) -> float:
        return self._turns.seconds_to_wait(vpa, self._clock())

    def has_to_queue(self, snapshot: Snapshot, plan: Plan) -> bool:
        """Books a turn for a plan with the workload's first shrink. If so, plan again without shrinks."""
        if snapshot.sizing_context.awaits_turn or not self._policy.first_shrinks:
            return False
        if not shrinks(snapshot, plan, self._policy) or has_shrunk(snapshot):
            return False
        self._turns.book(snapshot.vpa.key, self._clock())
        return self.seconds_to_wait(snapshot.vpa.key) > 0

    def follow(self, snapshot: Snapshot, plan: Plan) -> None:
        key, now = snapshot.vpa.key, self._clock()
        if self._tally.count_floors(key, plan):
            if why := self._tally.too_many_undone(self._policy.undone_tolerance, now):
                self._tally, self._unsaved = Tally(), Pause(Reach.CLUSTER, now + PAUSE_SECONDS, why)
                log.warning("Nothing shrinks for a day, or until `podfit resume -A`", why=why)
                self._has_paused.set()
        elif shrinks(snapshot, plan, self._policy):
            self._tally.count_shrink(key, now)

    def forget(self, vpa: Key) -> None:
        self._turns.forget(vpa)
        self._tally.forget(vpa)

    async def run(self, requeue: Callable[[], None]) -> None:
        while await self._has_paused.wait():
            self._has_paused.clear()
            try:
                await keep_trying(self._save, "Cannot record that shrinks are paused; retrying.")
            except ApiError as error:
                advice = error.advice(f"patch on ConfigMap {self._cluster_settings}")
                message = (
                    "Cannot record that shrinks are paused, so only this process obeys, until it restarts."
                )
                log.warning(message + advice, error=error)
                continue
            await asyncio.sleep(_HANDOVER_SECONDS)
            self._unsaved = Pause(Reach.CLUSTER, -math.inf)
            requeue()

    async def _save(self) -> None:
        patch = {"metadata": {"annotations": SHRINKS_PAUSED.on(self._unsaved.until, self._unsaved.reason)}}
        await self._client.patch(CONFIG_MAP.path(*self._cluster_settings), patch, Object)
