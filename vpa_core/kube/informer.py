"""Keeps a store equal to the API server: list, then watch, for ever."""

import asyncio
import random
import time
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec

from vpa_core.api.codec import Malformed, decode
from vpa_core.api.meta import Key, Object, View
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient, Page, Params
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import WritableStore
from vpa_core.log import get_logger

T = TypeVar("T", bound=Object)
log = get_logger(__name__)

# The server ends each watch after this long, so one that outlives it by the margin has gone silent.
_WATCH_SECONDS = 60
_SILENCE_MARGIN = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_UNAVAILABLE_PAUSE = 60.0
_LONGEST_BUSY_SPELL = 0.02


class _WatchEvent(View, frozen=True):
    type: str
    object: msgspec.Raw


class Informer(Generic[T]):
    """With `without`, the kind is optional: it says what podfit lacks if it may not read it."""

    def __init__(
        self,
        client: KubeClient,
        kind: Kind,
        model: type[T],
        store: WritableStore[T],
        *,
        namespace: str = "",
        params: Params | None = None,
        without: str = "",
    ) -> None:
        self.kind = kind
        self.synced = asyncio.Event()
        self._client = client
        self._path = kind.path(namespace)
        self._params = params or {}
        self._model = model
        self._store = store
        self._without = without
        self._resource_version = ""
        self._failures = FailureLog(log)
        self._pause = _FIRST_PAUSE
        self._rested_at = 0.0

    async def run(self) -> None:
        while True:
            try:
                if not self._resource_version:
                    await self._list_or_empty()
                if await self._watch():
                    continue
            except ApiError as error:
                await self._recover(error)
            await asyncio.sleep(self._pause * random.uniform(0.5, 1))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    async def list(self) -> None:
        """Reads the present state once."""
        vanished = self._store.known_keys()
        async for page in self._client.pages(self._path, self._params):
            vanished.difference_update(await self._put_all(page))
            version = page.metadata.resource_version
            del page  # as in `pages`
        for key in vanished:
            self._drop(key)
        self._resource_version = version
        self.synced.set()

    async def _put_all(self, page: Page) -> set[Key]:
        keys = set()
        for item in page.items or ():
            keys.add(self._put(item).key)
            await self._rest()
        return keys

    def can_do_without(self, error: ApiError) -> bool:
        return bool(self._without) and error.status in (403, 404)

    async def _list_or_empty(self) -> None:
        """Empties the store if an optional kind can no longer be read, so that it does not go stale."""
        try:
            await self.list()
        except ApiError as error:
            if self.can_do_without(error):
                for key in self._store.known_keys():
                    self._drop(key)
            raise

    async def _watch(self) -> bool:
        """Whether it ran its course. The next then needs no pause, in which changes would go unseen."""
        ends_at = time.monotonic() + _WATCH_SECONDS
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        client = self._client.within(_WATCH_SECONDS + _SILENCE_MARGIN)
        async with aclosing(client.lines(self._path, params, self._on_watch_open)) as lines:
            async for line in lines:
                self._apply(line)
                # Only a watch that delivers or lasts ends the back-off, not one that fails at once.
                self._pause = _FIRST_PAUSE
                await self._rest()
        if has_lasted := time.monotonic() >= ends_at:
            self._pause = _FIRST_PAUSE
        return has_lasted

    def _apply(self, line: bytes) -> None:
        try:
            event = decode(line, _WatchEvent)
        except Malformed as error:
            raise ApiError(0, f"unreadable watch event: {error}") from error
        if event.type == "ERROR":
            raise ApiError.from_answer(0, bytes(event.object))
        item = self._put(event.object) if event.type in ("ADDED", "MODIFIED") else _identify(event.object)
        if event.type == "DELETED":
            self._drop(item.key)
        self._resource_version = item.metadata.resource_version

    def _put(self, raw: msgspec.Raw) -> Object:
        try:
            item = decode(raw, self._model)
        except Malformed as error:
            unreadable = _identify(raw)
            fields = {"kind": self.kind.name, "name": unreadable.key}
            log.warning("Skipping an unreadable object", **fields, error=error)
            with log.surviving("Cannot process an object", **fields):
                self._store.reject(unreadable.key, str(error))
            return unreadable
        with log.surviving("Cannot process an object", kind=self.kind.name, name=item.metadata.name):
            self._store.put(item)
        return item

    def _drop(self, key: Key) -> None:
        with log.surviving("Cannot process a deletion", kind=self.kind.name, name=key):
            self._store.drop(key)

    async def _rest(self) -> None:
        """Buffered input never waits for the network, so it would keep the event loop to itself."""
        if time.monotonic() - self._rested_at > _LONGEST_BUSY_SPELL:
            await asyncio.sleep(0)
            self._rested_at = time.monotonic()

    async def _recover(self, error: ApiError) -> None:
        # 410: our version is too old. Too new (after an etcd restore) has a cause of its own.
        if error.status == 410 or error.cause("ResourceVersionTooLarge"):
            self._resource_version = ""
            return
        self._report(error)
        await asyncio.sleep(error.retry_after)
        if not error.is_transient:
            # A role that grants list but not watch still gives a cache that follows, if slowly.
            self._resource_version = ""
        if self.can_do_without(error):
            self.synced.set()
            await asyncio.sleep(_UNAVAILABLE_PAUSE)

    def _report(self, error: ApiError) -> None:
        problem = advice_for(self.kind, error)
        if not self.can_do_without(error):
            self._failures.failed(problem, error, as_error=not error.is_transient, quote=error.is_transient)
        elif not error.is_not_found:
            self._failures.failed(f"{problem} Until then, {self._without}.", error, quote=False)

    def _on_watch_open(self) -> None:
        self._failures.succeeded("Reading again", resource=self.kind)


def advice_for(kind: Kind, error: ApiError) -> str:
    """One line that says what to do about a failed list or watch."""
    if error.is_not_found and kind in (kinds.VPA, kinds.CHECKPOINT):
        return f"The CRD {kind} is not installed. Run: kubectl apply -f deploy/crds"
    if error.status == 403:
        return f"Not allowed to read {kind}. Grant get, list and watch on it."
    if error.status == 401:
        return "The API server rejects these credentials. Check the kubeconfig or the service account."
    if error.is_transient:
        return f"Cannot read {kind} just now; retrying."
    return f"Cannot read {kind}: {error}"


def _identify(raw: msgspec.Raw) -> Object:
    try:
        return decode(raw, Object)
    except Malformed as error:
        raise ApiError(0, f"an object without readable metadata: {error}") from error
