"""Reads PodMetrics from metrics.k8s.io."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import msgspec

from vpa_core.api.codec import Malformed, decode
from vpa_core.api.duration import parse_duration
from vpa_core.api.meta import Key, View
from vpa_core.api.quantity import CPU, MEMORY, parse_amount
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.pacing import paced

PodUsage = Mapping[str, Mapping[str, int]]
"""By container."""

_USUAL_FORM = {CPU: ("n", 1, 10**6), MEMORY: ("Ki", 1024, 1)}
# The pods of a node were measured together, and share their window.
_parse_window = lru_cache(maxsize=8192)(parse_duration)


class Reading(msgspec.Struct, frozen=True, gc=False):
    """One container's usage over the `window` seconds up to `time`. A resource may be missing."""

    container: str
    time: float
    window: float
    cpu: int | None
    memory: int | None


Readings = dict[tuple[str, str], Sequence[Reading]]
"""By the pod's namespace and name."""


class _Name(View, frozen=True):
    namespace: str
    name: str


class _ContainerMetrics(View, frozen=True):
    name: str
    usage: dict[str, str | int | float] | None = None


class _PodMetrics(View, frozen=True):
    metadata: _Name
    timestamp: datetime
    window: str = ""
    containers: tuple[_ContainerMetrics, ...] | None = None

    def readings(self) -> tuple[Reading, ...]:
        time, window = self.timestamp.timestamp(), _parse_window(self.window or "0")
        found = []
        for container in self.containers or ():
            used = container.usage or {}
            cpu, memory = read_amount(CPU, used.get(CPU)), read_amount(MEMORY, used.get(MEMORY))
            found.append(Reading(container.name, time, window, cpu, memory))
        return tuple(found)


async def get_readings(client: KubeClient, pod: Key) -> Sequence[Reading]:
    """Empty if the API has nothing on the pod."""
    metrics = await client.find(kinds.POD_METRICS.path(*pod), _PodMetrics)
    try:
        return metrics.readings() if metrics else ()
    except ValueError as error:
        raise ApiError(0, f"unreadable answer from metrics.k8s.io: {error}") from error


async def list_readings(
    client: KubeClient,
    namespace: str,
    is_wanted: Callable[[Key], object] = lambda _: True,
    on_unreadable: Callable[[Exception], None] = lambda _: None,
) -> Readings:
    """Of all namespaces if none is given. An unreadable item is left out."""
    found: Readings = {}
    async for page in client.pages(kinds.POD_METRICS.path(namespace)):
        async for item in paced(page.items or ()):
            try:
                pod = decode(item, _PodMetrics)
                key = Key(pod.metadata.namespace, pod.metadata.name)
                if is_wanted(key):
                    # Unlike a Key or a list, plain tuples drop out of the garbage collector's searches.
                    found[key.namespace, key.name] = pod.readings()
            except (Malformed, ValueError) as error:
                on_unreadable(error)
    return found


async def read_pod_usage(client: KubeClient, pod: Key) -> PodUsage:
    return _usage(await get_readings(client, pod))


async def list_pod_usage(client: KubeClient, namespace: str) -> dict[Key, PodUsage]:
    return {Key(*key): _usage(readings) for key, readings in (await list_readings(client, namespace)).items()}


def working_set(usage: PodUsage) -> dict[str, int]:
    """Bytes of memory, by container."""
    return {container: used[MEMORY] for container, used in usage.items() if MEMORY in used}


def read_amount(resource: str, quantity: object) -> int | None:
    """None for a missing or negative value. Raises ValueError for one that is no quantity."""
    if quantity is None:
        return None
    # metrics-server's own form, which is much faster to read without fractions.
    suffix, multiplier, divisor = _USUAL_FORM[resource]
    text = str(quantity)
    if text.endswith(suffix) and (digits := text.removesuffix(suffix)).isdecimal() and len(digits) < 16:
        return -(-int(digits) * multiplier // divisor)
    if resource == MEMORY and text.isascii() and text.isdecimal() and len(text) < 16:
        return int(text)
    used = parse_amount(resource, text)
    return used if used >= 0 else None


def _usage(readings: Sequence[Reading]) -> PodUsage:
    return {
        r.container: {name: used for name, used in ((CPU, r.cpu), (MEMORY, r.memory)) if used is not None}
        for r in readings
    }
