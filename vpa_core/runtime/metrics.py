"""What prometheus-client lacks: upstream's counter names, and counters whose first increment shows."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

EXECUTION_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, *range(10, 101, 10), 120, 150, 240, 300)
REQUEST_BUCKETS = (0.01, 0.02, 0.05, *(tenth / 10 for tenth in range(1, 11)), 2, 5, 10, 20, 30, 60, 120, 300)

_BARE = "__bare"
_NEW_SCRAPER_LOOKBACK = 120.0
_previous_scrape: ContextVar[float] = ContextVar("previous_scrape", default=math.inf)


def size_label(pods: int) -> str:
    """The value of `vpa_size_log2`."""
    return str(min(max(pods.bit_length() - 1, 0), 20))


@dataclass(slots=True)
class _Series:
    born: float
    value: float = 0.0


class Tally(Collector):
    """A labelled counter that keeps its exact name, with or without `_total`.

    `increase()` cannot see a series' first value. So each Prometheus is shown 0 for a series that is new
    to it, and the count from its next scrape on. Other clients always get the count.
    """

    def __init__(
        self, name: str, documentation: str, labels: Sequence[str], registry: CollectorRegistry
    ) -> None:
        self._name = name if name.endswith("_total") else name + _BARE
        self._documentation = documentation
        self._labels = tuple(labels)
        self._by_vpa: dict[tuple[str, str], dict[tuple[str, ...], _Series]] = {}
        registry.register(self)

    def inc(self, amount: float = 1, /, **labels: str) -> None:
        """An amount of 0 only creates the series."""
        group = self._by_vpa.setdefault((labels.get("vpa_namespace", ""), labels.get("vpa_name", "")), {})
        values = tuple(map(labels.__getitem__, self._labels))
        series = group.get(values) or group.setdefault(values, _Series(time.monotonic()))
        series.value += amount

    def forget_vpa(self, namespace: str, name: str) -> None:
        self._by_vpa.pop((namespace, name), None)

    def collect(self) -> Iterable[Metric]:
        family = CounterMetricFamily(self._name, self._documentation, labels=self._labels)
        previous_scrape = _previous_scrape.get()
        for group in self._by_vpa.values():
            for values, series in group.items():
                family.add_metric(values, series.value if series.born <= previous_scrape else 0)
        yield family


class _Collected(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._families = list(registry.collect())

    def collect(self) -> Iterable[Metric]:
        return self._families


def render(registry: Collector) -> bytes:
    # The library appends _total to every counter; the marker lets it be taken off again.
    return generate_latest(registry).replace(f"{_BARE}_total".encode(), b"")


class Exposition:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._scraped_at: dict[str, float] = {}

    async def scrape(self, prometheus: str | None) -> bytes:
        """`prometheus` is the scraper's address, or None for any other client."""
        token = _previous_scrape.set(math.inf if prometheus is None else self._note_scrape(prometheus))
        try:
            collected = _Collected(self._registry)
        finally:
            _previous_scrape.reset(token)
        # Formatting is the slow part, and works on a copy, so the event loop need not wait for it.
        return await asyncio.to_thread(render, collected)

    def _note_scrape(self, scraper: str) -> float:
        now = time.monotonic()
        previous = self._scraped_at.get(scraper, now - _NEW_SCRAPER_LOOKBACK)
        self._scraped_at = {other: at for other, at in self._scraped_at.items() if at > now - 3600}
        self._scraped_at[scraper] = now
        return previous
