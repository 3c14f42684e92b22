"""The metrics that the commands offer, found by building each component without running it."""

import asyncio
import math
from typing import NamedTuple

import numpy as np
from prometheus_client import Histogram
from prometheus_client.parser import text_string_to_metric_families

from podfit.components import settings_class_of, specs_of
from recommender.upstream_metrics import BatchHistogram
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.client import KubeClient
from vpa_core.kube.events import EventRecorder
from vpa_core.runtime.component import Dependencies, Heartbeat
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.metrics import render
from vpa_core.runtime.process import Process


class MetricDescription(NamedTuple):
    name: str
    type: str
    labels: tuple[str, ...]
    description: str


class _One:
    def __init__(self, family):
        self._family = family

    def collect(self):
        return [self._family]


async def _registry_of(command):
    settings, specs = read_flags(settings_class_of(command), []), specs_of(command)
    registry, client = Process(settings, specs).registry, KubeClient(None, None, None)
    for spec in specs:
        cluster, events = Cluster(client, settings.scope), EventRecorder(client, spec.event_source)
        spec.build(settings, Dependencies(client, cluster, registry, events, Heartbeat()))
    return registry


def metrics_of(command):
    """By exposed name. The library's own process_* series differ by platform, and are left out."""
    found, registry = {}, asyncio.run(_registry_of(command))
    # A page shows no labels until a series exists, and the library has no public way to ask for them.
    for collector in registry._collector_to_names:
        for family in collector.collect():
            labels = getattr(family, "_labelnames", None) or getattr(collector, "_labelnames", ())
            _, _, name, kind = render(_One(family)).decode().splitlines()[1].split()
            if not name.startswith("process_"):
                found[name] = MetricDescription(name, kind, tuple(labels), family.documentation)
    return dict(sorted(found.items()))


def buckets_of(command):
    """Each histogram's finite upper bounds, as its page shows them once it has a sample."""
    registry = asyncio.run(_registry_of(command))
    for collector in registry._collector_to_names:
        if isinstance(collector, BatchHistogram):
            collector.observe(np.ones(1), *("" for _ in collector._labels))
        elif isinstance(collector, Histogram) and collector._labelnames:
            collector.labels(*("" for _ in collector._labelnames))
    return {
        family.name: sorted({float(s.labels["le"]) for s in family.samples if "le" in s.labels} - {math.inf})
        for family in text_string_to_metric_families(render(registry).decode())
        if family.type == "histogram"
    }
