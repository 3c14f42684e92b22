"""History kept in VerticalPodAutoscalerCheckpoints."""

import asyncio
import heapq
import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Final, NamedTuple

from recommender.history import checkpoint, stored_groups
from recommender.storage import Storage
from recommender.storage.checkpoint_objects import Checkpoint, Checkpoints
from recommender.writer import Writer
from vpa_core.api.meta import Key, Object, find_condition
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.queue import WorkQueue
from vpa_core.kube.store import Store
from vpa_core.log import get_logger
from vpa_core.pacing import paced

log = get_logger(__name__)

# Small clusters can afford to save every round.
_LEAST_PER_ROUND: Final = 10
_KILL_SAVE_SECONDS = 1.0


class Unsaved(NamedTuple):
    """Sorts by what a crash would cost: a kill, then a history with no checkpoint, then the oldest."""

    has_no_kill: bool
    has_checkpoint: bool
    since: float
    vpa: Key
    container: str


def due(
    unsaved: Collection[Unsaved], histories: int, interval: float, period: float, now: float
) -> list[Unsaved]:
    """What to write this round: an even share, plus any that the next would find over `period` behind."""
    share = max(_LEAST_PER_ROUND, math.ceil(histories * interval / period))
    # Half a round of slack keeps jitter from pulling the next round's share forward.
    late = now - period + interval * 1.5
    overdue = sorted(entry for entry in unsaved if entry.since <= late or not entry.has_no_kill)
    others = [entry for entry in unsaved if entry.since > late and entry.has_no_kill]
    return overdue + heapq.nsmallest(share - len(overdue), others)


@dataclass
class CheckpointStorage(Storage):
    def __post_init__(self) -> None:
        scope, client = self.cluster.scope, self.client.urgent()
        store = Store[Checkpoint](lambda stored: stored.metadata.namespace in scope)
        self._objects = Checkpoints(store)
        self._informer = Informer(client, kinds.CHECKPOINT, Checkpoint, store, namespace=scope.only)
        self._restores = WorkQueue[Key]("restores")
        self._saves = WorkQueue[tuple[Key, str]]("checkpoints")
        self._orphans = WorkQueue[Key]("clean-up")
        store.subscribe(self._on_checkpoint)
        self.metrics.pending_writes.labels("checkpoint").set_function(lambda: len(self._saves))

    async def run(self) -> None:
        workers = self.settings.update_worker_count
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            await self._informer.synced.wait()
            tasks.create_task(self._restores.run(self._restore))
            tasks.create_task(self._saves.run(lambda item: self._save(*item, self.writer), workers))
            tasks.create_task(self._orphans.run(self._delete_orphans))
            # An orphan must be seen twice, because a backup may restore a checkpoint before its VPA.
            seen_before: set[Key] = set()
            while True:
                await asyncio.sleep(self.settings.checkpoints_gc_interval)
                vpas, store = self.cluster.vpas, self._objects.store
                orphans = {stored.vpa async for stored in paced(store) if vpas.get(stored.vpa) is None}
                for key in orphans & seen_before:
                    self._orphans.add(key)
                seen_before = orphans

    async def settle(self) -> None:
        await self._informer.synced.wait()
        await self._restores.join()

    def restore(self, key: Key) -> None:
        self._restores.add(key)

    async def save_kills(self, key: Key) -> None:
        entry = self.registry.restored(key)
        containers = [name for name in entry[1].kills if entry[1].has_unsaved_kill(name)] if entry else []
        try:
            async with asyncio.timeout(_KILL_SAVE_SECONDS):
                for container in containers:
                    await self._save(key, container, self.writer.urgent())
        except (ApiError, TimeoutError):
            for container in containers:
                self._saves.add((key, container))

    def save_soon(self, key: Key, container: str) -> None:
        self._saves.add((key, container))

    async def save_due(self) -> None:
        interval, period = self.settings.recommender_interval, self.settings.checkpoints_interval
        now = time.time()
        unsaved, histories = await self._unsaved()
        self.metrics.oldest_unsaved.set(now - min((entry.since for entry in unsaved), default=now))
        for entry in due(unsaved, histories, interval, period, now):
            self._saves.add((entry.vpa, entry.container))

    async def save_all(self) -> None:
        unsaved, _ = await self._unsaved()
        for entry in sorted(unsaved):
            self._saves.add((entry.vpa, entry.container))
        await self._saves.join()

    async def _unsaved(self) -> tuple[list[Unsaved], int]:
        """Also returns how many histories there are."""
        unsaved, histories = [], 0
        async for vpa, state in paced(self.registry):
            histories += len(state.histories)
            if _is_suspended(vpa):
                continue
            for container, since in state.unsaved_since.items():
                is_stored = self._objects.find(state.key, container) is not None
                has_no_kill = not state.has_unsaved_kill(container)
                unsaved.append(Unsaved(has_no_kill, is_stored, since, state.key, container))
        return unsaved, histories

    def _on_checkpoint(self, old: Checkpoint | None, new: Checkpoint | None) -> None:
        """A checkpoint may arrive after its VPA, as when both are restored from a backup."""
        if new and not old and self.registry.restored(new.vpa):
            self._restores.add(new.vpa)

    async def _restore(self, key: Key) -> None:
        entry = self.registry.get(key)
        if entry is None:
            return
        vpa, state = entry
        for stored in self._objects.by_vpa[key]:
            container = stored.spec.container_name
            tuning = self.defaults.tuning_for(vpa, container)
            try:
                history = checkpoint.load(stored.status, stored.extras, tuning, time.time())
                history.groups = stored_groups.load(stored.groups, tuning)
                state.adopt(container, history)
            except checkpoint.BadCheckpoint as error:
                log.warning("Skipping a checkpoint", name=stored.key, why=error)
        state.is_restored = True
        self.on_restored(key)

    async def _save(self, key: Key, container: str, writer: Writer) -> None:
        entry = self.registry.restored(key)
        if entry is None or _is_suspended(entry[0]):
            return
        state = entry[1]
        since = state.unsaved_since.pop(container, time.time())
        kills = state.kills.get(container)
        try:
            if history := state.histories.get(container):
                groups = None
                if history.groups and history.groups.by_key:
                    groups = stored_groups.save(history.groups, self.defaults.tuning_for(entry[0], container))
                await self._objects.save(writer, key, container, history, time.time(), groups)
            elif stored := self._objects.find(key, container):
                # A history that has expired takes its checkpoint with it.
                await self._objects.delete(writer, stored)
        except BaseException:
            state.unsaved_since[container] = since
            raise
        self.metrics.writes.labels("checkpoint").inc()
        if kills is not None:
            state.saved_kills[container] = kills
        # The urgent write for a newer kill may have overtaken this one, and been overwritten by it.
        if state.kills.get(container) != kills:
            state.unsaved_since.setdefault(container, since)
            self._saves.add((key, container))

    async def _delete_orphans(self, key: Key) -> None:
        # The cache may be behind, or the VPA unreadable, and deleted history does not come back.
        if key.name and await self.client.find(kinds.VPA.path(*key), Object) is not None:
            return
        for stored in self._objects.by_vpa[key]:
            if await self._objects.delete(self.writer, stored):
                log.info("Deleted a checkpoint that has no VPA", name=stored.key)


def _is_suspended(vpa: Vpa) -> bool:
    """Another tool sets this condition while it writes the VPA's checkpoints."""
    fetching = find_condition(vpa.status.conditions, "FetchingHistory")
    return fetching is not None and fetching.is_true
