"""Which namespaces a process works in."""

import zlib
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Scope:
    only: str = ""
    ignored: frozenset[str] = frozenset()
    shard_index: int = 0
    shard_count: int = 1

    def __contains__(self, namespace: str) -> bool:
        return (
            self.only in ("", namespace)
            and namespace not in self.ignored
            and zlib.crc32(namespace.encode()) % self.shard_count == self.shard_index
        )
