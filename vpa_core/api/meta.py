"""What every object has: identity, labels, annotations and an owner."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Final, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

# Other annotations can be far larger than the rest of a slim object, and nothing reads them.
_KEPT_ANNOTATIONS = (
    "vpa",
    "podfit/",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
)

Whole = Annotated[int, msgspec.Meta(ge=0, le=2**37)]
"""A time or a count in an annotation. Users can write one, and a date must stay before the year 9999."""


class View(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Holds only the fields that podfit reads, so never write one back whole: patch."""


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Ref(NamedTuple):
    """An owner or a target, within a namespace that the holder knows."""

    api_version: str
    kind: str
    name: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Labels(dict[str, str]):
    """A read-only string map. Equal maps share one object."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = None  # type: ignore[assignment]
    clear = pop = popitem = setdefault = update = None  # type: ignore[assignment]

    @staticmethod
    def parse(values: Mapping[str, str] | None) -> "Labels":
        if not values:
            return _shared_labels(())
        # Sharing keeps a map alive, so it is only for maps of an ordinary size.
        is_ordinary = len(values) <= 32 and len("".join((*values, *values.values()))) <= 2048
        return (_shared_labels if is_ordinary else Labels)(tuple(values.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


_shared_labels = lru_cache(maxsize=4096)(Labels)
NO_LABELS: Final = Labels()


class Annotations(Labels):
    """The annotations that podfit reads. An object with no map at all has `NO_ANNOTATIONS` itself."""

    __slots__ = ()

    @staticmethod
    def kept(values: Mapping[str, str]) -> "Annotations":
        pairs = tuple((k, str(v)) for k, v in values.items() if k.startswith(_KEPT_ANNOTATIONS))
        return Annotations(pairs) if pairs else _NONE_KEPT


NO_ANNOTATIONS: Final = Annotations()
_NONE_KEPT: Final = Annotations()


class OwnerReference(View, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Identity(View, frozen=True):
    """The least metadata that a cached object needs."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> Ref | None:
        for owner in self.owner_references:
            if owner.controller:
                return Ref(owner.api_version, owner.kind, owner.name)
        return None


class Metadata(Identity, frozen=True):
    generate_name: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: Labels = NO_LABELS
    annotations: Annotations = NO_ANNOTATIONS


class Object(View, frozen=True):
    metadata: Identity = Identity()

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)


_O = TypeVar("_O", bound=Object)


def annotated(item: _O, annotations: Mapping[str, str | None]) -> _O:
    """The object as it will be once these are written. None removes one."""
    metadata = item.metadata
    assert isinstance(metadata, Metadata)
    merged = {key: text for key, text in {**metadata.annotations, **annotations}.items() if text is not None}
    return replace(item, metadata=replace(metadata, annotations=Annotations.kept(merged)))


class Condition(View, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0

    @property
    def is_true(self) -> bool:
        return self.status == "True"

    @property
    def since(self) -> float:
        return unix_time(self.last_transition_time)


def find_condition(conditions: tuple[Condition, ...], kind: str) -> Condition | None:
    for condition in conditions:
        if condition.type == kind:
            return condition
    return None


def unix_time(moment: datetime | None) -> float:
    """Seconds since the epoch; 0 when unset."""
    return moment.timestamp() if moment else 0.0


def api_time(seconds: float) -> datetime:
    """A moment as the API stores it: UTC, in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)
