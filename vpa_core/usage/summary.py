"""A kubelet's `/stats/summary`."""

from datetime import datetime
from typing import Annotated, Final

import msgspec

from vpa_core.api.meta import View

PATH: Final = "/stats/summary?only_cpu_and_memory=true"
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stalls(View, frozen=True):
    total: _Count = 0
    """In microseconds, although the API's documentation says nanoseconds."""


class _Pressure(View, frozen=True):
    some: _Stalls = _Stalls()
    full: _Stalls = _Stalls()


class _Cpu(View, frozen=True):
    usage_nano_cores: _Count | None = None
    usage_core_nano_seconds: _Count | None = None


class _Memory(View, frozen=True):
    time: datetime | None = None
    working_set_bytes: _Count | None = None
    rss_bytes: _Count | None = None
    psi: _Pressure | None = None


class ContainerStats(View, frozen=True):
    name: str = ""
    start_time: datetime | None = None
    cpu: _Cpu = _Cpu()
    memory: _Memory = _Memory()


class _PodRef(View, frozen=True):
    uid: str = ""


class _PodStats(View, frozen=True):
    pod_ref: _PodRef = _PodRef()
    containers: tuple[ContainerStats, ...] | None = None


class _NodeResource(View, frozen=True):
    psi: _Pressure = _Pressure()


class _NodeStats(View, frozen=True):
    cpu: _NodeResource = _NodeResource()
    memory: _NodeResource = _NodeResource()


class Summary(View, frozen=True):
    node: _NodeStats
    pods: tuple[_PodStats, ...] | None = None

    @property
    def has_stalls(self) -> bool:
        """A node without PSI may report zeros. On any other, some task has waited for a CPU."""
        return bool(self.node.cpu.psi.some.total or self.node.memory.psi.some.total)
