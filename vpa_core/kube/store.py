"""A cache of one kind of object, which tells subscribers what changed."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from vpa_core.api.meta import Key, Object
from vpa_core.log import get_logger

log = get_logger(__name__)

T = TypeVar("T", bound=Object)
G = TypeVar("G", bound=Hashable)
T_contra = TypeVar("T_contra", bound=Object, contravariant=True)

Subscriber = Callable[[T | None, T | None], None]
"""Gets the old and the new object, None for absent. It runs inside the watch, so it must be quick."""


def notify(subscribers: Iterable[Subscriber[T]], old: T | None, new: T | None) -> None:
    """A bug in one subscriber must not leave the others, which include the indexes, behind."""
    item = new or old
    if item is None:
        return
    for subscriber in subscribers:
        with log.surviving("Cannot process a change", name=item.metadata.name):
            subscriber(old, new)


class WritableStore(Protocol[T_contra]):
    """What an informer keeps up to date."""

    def put(self, item: T_contra) -> None: ...
    def drop(self, key: Key) -> None: ...
    def reject(self, key: Key, problem: str) -> None: ...
    def known_keys(self) -> set[Key]: ...


class Store(Generic[T]):
    def __init__(self, keep: Callable[[T], bool] = lambda _: True) -> None:
        self._keep = keep
        self.complete: Callable[[T], T] = lambda item: item
        """Adds what comes from other objects. Also apply it to one that is read past the cache."""
        self._by_namespace: dict[str, dict[str, T]] = {}
        self._subscribers: list[Subscriber[T]] = []
        self.unreadable: dict[Key, str] = {}
        """Objects that exist but do not decode. Subscribers see them go; what belongs to them must stay."""

    def subscribe(self, subscriber: Subscriber[T]) -> None:
        self._subscribers.append(subscriber)

    def get(self, key: tuple[str, str]) -> T | None:
        """By a `Key`, or by a plain pair, which is cheaper to make."""
        namespace, name = key
        items = self._by_namespace.get(namespace)
        return items.get(name) if items else None

    def in_namespace(self, namespace: str) -> Collection[T]:
        """A live view: copy it before awaiting."""
        items = self._by_namespace.get(namespace)
        return items.values() if items else ()

    def __iter__(self) -> Iterator[T]:
        """Over a copy, so the caller may await."""
        return iter([item for items in self._by_namespace.values() for item in items.values()])

    def __len__(self) -> int:
        return sum(map(len, self._by_namespace.values()))

    def known_keys(self) -> set[Key]:
        return {item.key for item in self} | self.unreadable.keys()

    def put(self, item: T, *, is_news: bool = False) -> None:
        """With `is_news`, subscribers are told even if the version is the same."""
        key = item.key
        self.unreadable.pop(key, None)
        if not self._keep(item):
            self._remove(key)
            return
        old, item = self.get(key), self.complete(item)
        if old is not None and old.metadata.uid != item.metadata.uid:
            self._remove(key)
            old = None
        self._by_namespace.setdefault(key.namespace, {})[key.name] = item
        if is_news or old is None or old.metadata.resource_version != item.metadata.resource_version:
            notify(self._subscribers, old, item)

    def drop(self, key: Key) -> None:
        self.unreadable.pop(key, None)
        self._remove(key)

    def reject(self, key: Key, problem: str) -> None:
        self.unreadable[key] = problem
        self._remove(key)

    def _remove(self, key: Key) -> None:
        items = self._by_namespace.get(key.namespace)
        if items and (old := items.pop(key.name, None)):
            if not items:
                del self._by_namespace[key.namespace]
            notify(self._subscribers, old, None)


class Index(Generic[G, T]):
    """A second way into a store: its objects by whatever `group_of` gives."""

    def __init__(self, store: Store[T], group_of: Callable[[T], G]) -> None:
        self._group_of = group_of
        self._groups: dict[G, tuple[T, ...]] = {}
        store.subscribe(self._regroup)

    def __getitem__(self, group: G) -> tuple[T, ...]:
        return self._groups.get(group, ())

    def _regroup(self, old: T | None, new: T | None) -> None:
        if old is not None:
            group = self._group_of(old)
            if others := tuple(item for item in self._groups.pop(group) if item.key != old.key):
                self._groups[group] = others
        if new is not None:
            group = self._group_of(new)
            self._groups[group] = (*self[group], new)
