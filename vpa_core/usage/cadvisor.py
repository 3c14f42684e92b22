"""Picks a few series out of a kubelet's `/metrics/cadvisor` as it arrives. It can be tens of megabytes."""

import re
from dataclasses import dataclass, field
from typing import Final

PATH: Final = "/metrics/cadvisor"
PERIODS: Final = b"container_cpu_cfs_periods_total"
THROTTLED: Final = b"container_cpu_cfs_throttled_periods_total"
CACHE: Final = b"container_memory_cache"
ACTIVE_FILE: Final = b"container_memory_total_active_file_bytes"
INACTIVE_FILE: Final = b"container_memory_total_inactive_file_bytes"
THROTTLING_SERIES: Final = frozenset((PERIODS, THROTTLED))
MEMORY_SERIES: Final = frozenset((CACHE, ACTIVE_FILE, INACTIVE_FILE))

_HEADER = b"# TYPE "
_LONGEST_LINE = 2**16
_MOST_CONTAINERS = 10_000
# Labels are sorted, so these two come first. The pod's own cgroup and its sandbox have no container name.
_LINE = re.compile(rb'\{container="([^"\n]{1,63})",id="([^"\n]{1,512})"[^\n]*\} (\d[\d.e+]*) (\d{1,15})\n')
# The systemd driver writes a UID with underscores.
_POD_UID = re.compile(rb"pod([0-9a-f]{8}[-_][-_0-9a-f]{27})")


@dataclass(slots=True)
class Cgroup:
    """Of one run of a container."""

    container: str
    path: bytes
    stamp: float
    values: dict[bytes, float] = field(default_factory=dict)

    @property
    def pod_uid(self) -> str:
        found = _POD_UID.findall(self.path)
        return found[-1].replace(b"_", b"-").decode() if found else ""

    @property
    def shared_memory(self) -> int | None:
        """The kernel counts tmpfs and shared memory as cache, but keeps them off its lists of file pages."""
        values = self.values
        if not values.keys() >= MEMORY_SERIES:
            return None
        return max(int(values[CACHE] - values[ACTIVE_FILE] - values[INACTIVE_FILE]), 0)


class PageParser:
    def __init__(self, series: frozenset[bytes]) -> None:
        self._missing = set(series)
        self._current = b""
        self._unfinished = b""
        self._cgroups: dict[bytes, Cgroup] = {}

    @property
    def cgroups(self) -> list[Cgroup]:
        """The oldest first, since a container's last run can linger beside its present one."""
        return sorted(self._cgroups.values(), key=lambda cgroup: cgroup.stamp)

    def feed(self, chunk: bytes) -> bool:
        """Returns whether the rest of the page is still of use. Raises ValueError for no such page."""
        text = self._unfinished + chunk
        end = text.rfind(b"\n") + 1
        self._unfinished = text[end:]
        if len(self._unfinished) > _LONGEST_LINE:
            raise ValueError("a line is too long")
        start = 0
        while True:
            # A search for one byte is many times faster than any other.
            comment = text.find(b"#", start, end)
            while comment > 0 and text[comment - 1] != ord("\n"):
                comment = text.find(b"#", comment + 1, end)
            if self._current:
                self._read(text, start, end if comment < 0 else comment)
            if comment < 0:
                return bool(self._missing or self._current)
            start = text.index(b"\n", comment) + 1
            name = text[comment:start].removeprefix(_HEADER).partition(b" ")[0]
            self._current = name if name in self._missing else b""
            self._missing.discard(name)

    def _read(self, text: bytes, start: int, end: int) -> None:
        for container, path, value, milliseconds in _LINE.findall(text, start, end):
            cgroup = self._cgroups.get(path)
            if cgroup is None:
                if len(self._cgroups) >= _MOST_CONTAINERS:
                    raise ValueError(f"it has more than {_MOST_CONTAINERS} containers")
                cgroup = self._cgroups[path] = Cgroup(container.decode(), path, int(milliseconds) / 1000)
            cgroup.values[self._current] = min(float(value), 2.0**63)
