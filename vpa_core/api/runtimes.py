"""Which language runtime or server a container runs, as far as its image, command and environment show.

Only the signs are kept when a pod is decoded. The rest can be large, and can hold secrets.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Final, NamedTuple

from vpa_core.api.quantity import CPU, MAX_AMOUNT, MEMORY

JVM: Final = "jvm"
GO: Final = "go"
NODE: Final = "node"
DOTNET: Final = "dotnet"
REDIS: Final = "redis"
POSTGRES: Final = "postgres"
NO_RUNTIME: Final = "none"
RUNTIMES: Final = (JVM, GO, NODE, DOTNET, REDIS, POSTGRES, NO_RUNTIME)


class Runtime(NamedTuple):
    name: str
    heap: int = 0
    """The declared heap or cache in bytes; 0 if it is unknown or a share of the limit."""


class Signs(tuple[tuple[str, int], ...]):
    """What one field of a container shows: runtimes, and the limits that it reads from variables."""

    __slots__ = ()


NO_SIGNS: Final = Signs()
_UNREADABLE = MAX_AMOUNT
"""Stands for a size that is declared and cannot be worked out. It outranks those that can."""
_shared = lru_cache(maxsize=1024)(Signs)

_PROGRAMS = {
    "java": JVM,
    "node": NODE,
    "nodejs": NODE,
    "dotnet": DOTNET,
    "redis-server": REDIS,
    "valkey-server": REDIS,
    "postgres": POSTGRES,
}
_IMAGES = {
    **dict.fromkeys(("openjdk", "eclipse-temurin", "amazoncorretto", "tomcat", "jetty", "keycloak"), JVM),
    **dict.fromkeys(("elasticsearch", "opensearch", "kafka", "cassandra", "zookeeper", "jenkins"), JVM),
    **dict.fromkeys(("redis", "valkey"), REDIS),
    **dict.fromkeys(("postgres", "postgresql"), POSTGRES),
    "node": NODE,
    "aspnet": DOTNET,
}


def _binary(number: str, unit: str, bare: int = 1) -> int:
    return int(number) * int(1024 ** ("bkmgt".index(unit[0].lower())) if unit else bare)


# A size counts only where it ends the word, so `-Xmx$(HEAP)m` is a JVM whose heap is unknown.
_SIZE = r"(?:(\d{1,18})((?:[kmgtKMGT][iI]?)?[bB]?)(?![\w$.]))?"
_OPTIONS: tuple[tuple[str, str, Callable[[str, str], int] | None], ...] = (
    (JVM, rf"(?:-Xmx|-XX:MaxHeapSize=){_SIZE}", _binary),
    # Memory beside the heap, on which the heap's size is no bound.
    (JVM, r"-XX:MaxDirectMemorySize=()", _binary),
    (JVM, r"-Xms|-XX:|-javaagent|(?<!\S)-jar\b|\b_?(?:\w*JAVA|JVM)_\w*OPT\w*=", None),
    (GO, rf"GOMEMLIMIT=(?!off){_SIZE}", _binary),
    (NODE, rf"--max[-_]old[-_]space[-_]size[= ]{_SIZE}", lambda number, _: int(number) * 2**20),
    (NODE, r"--max[-_]old[-_]space[-_]size|\bNODE_OPTIONS=", None),
    (DOTNET, r"_GCHeapHardLimit=(0[xX])?([0-9a-fA-F]{1,15})\b", lambda _, digits: int(digits, 16)),
    (DOTNET, r"_GCHeapHardLimit", None),
    # To Redis `400m` is decimal. Reading it as binary errs on the safe side.
    (REDIS, rf"--maxmemory[= ]['\"]?{_SIZE}", _binary),
    (POSTGRES, rf"shared[-_]buffers ?= ?['\"]?{_SIZE}", lambda number, unit: _binary(number, unit, 8192)),
)
_PATTERNS = [(runtime, re.compile(pattern), size) for runtime, pattern, size in _OPTIONS]
_ANY_OPTION = re.compile(r"-X|-ja|--max|shared[-_]b|OPT|GOMEM|_GCHeap")
_WORD_BREAK = re.compile(r"[\s;&|()]+")
_TELLING_NAME = re.compile(r"OPT|ARGS|FLAGS|HEAP|GOMEMLIMIT|GCHeapHardLimit")
_DOWNWARD = {"limits.cpu": CPU, "limits.memory": MEMORY}


def read_signs(value: Any) -> Signs:
    """From a container's `image`, `command`, `args` or `env`, or from signs that were encoded."""
    if isinstance(value, str):
        return _of_image(value)
    if not value:
        return NO_SIGNS
    if not isinstance(value, list):
        raise TypeError(f"Expected `array`, got `{type(value).__name__}`")
    found: Iterable[tuple[str, int]]
    match value[0]:
        case list():
            found = ((str(name), int(size)) for name, size in value)
        case dict():
            found = _of_environment(value)
        case _:
            found = _of_words(" ".join(map(str, value)))
    return _shared(signs) if (signs := tuple(sorted(set(found)))) else NO_SIGNS


def runtimes_in(fields: Iterable[Signs]) -> list[Runtime]:
    """Where a heap is declared twice, the larger counts."""
    heaps: dict[str, int] = {}
    for signs in fields:
        for name, size in signs:
            if name in RUNTIMES:
                heaps[name] = max(heaps.get(name, 0), size)
    return [Runtime(name, 0 if heap == _UNREADABLE else heap) for name, heap in heaps.items()]


def reads_limit(environment: Signs, resource: str) -> bool:
    """Whether a variable carries the limit, which the process then sees only as it was at the start."""
    return (resource, 0) in environment


@lru_cache(maxsize=4096)
def _of_image(image: str) -> Signs:
    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return _shared(((_IMAGES[name], 0),)) if name in _IMAGES else NO_SIGNS


def _of_words(text: str) -> Iterator[tuple[str, int]]:
    for word in _WORD_BREAK.split(text):
        # `--role=node` or `--user postgres` may follow any program, but a false sign only keeps a limit.
        if runtime := _PROGRAMS.get(word.rpartition("/")[2]):
            yield runtime, 0
    yield from _of_options(text)


def _of_options(text: str) -> Iterator[tuple[str, int]]:
    if not _ANY_OPTION.search(text):
        return
    for runtime, pattern, size in _PATTERNS:
        for match in pattern.finditer(text):
            if size is None:
                yield runtime, 0
            elif any(match.groups()):
                yield runtime, min(size(*match.groups("")), MAX_AMOUNT // 4)
            else:
                yield runtime, _UNREADABLE


def _of_environment(variables: list[Any]) -> Iterator[tuple[str, int]]:
    for variable in variables:
        try:
            name, source = variable.get("name", ""), variable.get("valueFrom")
            field = source and source.get("resourceFieldRef")
            if field and (resource := _DOWNWARD.get(field.get("resource"))):
                yield resource, 0
        except AttributeError:
            raise TypeError("Expected `object` for an environment variable") from None
        if _is_telling(name):
            yield from _of_options(f"{name}={variable.get('value', '')}")


@lru_cache(maxsize=4096)
def _is_telling(name: str) -> bool:
    """Elasticsearch's CLI_JAVA_OPTS sizes its launcher, not the server."""
    return bool(_TELLING_NAME.search(name)) and not name.startswith("CLI_")
