"""The published rules of other recommenders, to score beside podfit's algorithms.

Each is applied every hour to the samples before it, with exact percentiles and podfit's pod minimum.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from podfit.backtest.replay import Requests
from podfit.backtest.scores import DAY
from podfit.backtest.usage import Integers, Workload
from recommender.replay import POD_MINIMUM
from vpa_core.api.quantity import CPU, MEMORY

_INTERVAL: Final = 3600


class Peer(NamedTuple):
    history: int
    """In seconds."""
    rule: Callable[[Integers, Integers, Integers], tuple[float, float]]
    """From each sample's replica, CPU and memory to the two requests."""


def _krr(replicas: Integers, cpu: Integers, memory: Integers) -> tuple[float, float]:
    """Its `simple` strategy takes the percentile of each pod, and then the highest of those."""
    busiest = max(float(np.percentile(cpu[replicas == replica], 95)) for replica in np.unique(replicas))
    return busiest, int(memory.max()) * 1.15


def _crane(_: Integers, cpu: Integers, memory: Integers) -> tuple[float, float]:
    return float(np.percentile(cpu, 99)) * 1.15, float(np.percentile(memory, 99)) * 1.15


PEERS: Final = {"KRR": Peer(14 * DAY, _krr), "Crane": Peer(7 * DAY, _crane)}


def replay_peer(workload: Workload, peer: Peer) -> Requests:
    times = workload.times
    replicas = workload.replicas.of_samples if workload.replicas else np.zeros_like(times)
    _, starts, samples = np.unique((times - times[0]) // _INTERVAL, return_index=True, return_counts=True)
    minimum = POD_MINIMUM[CPU], POD_MINIMUM[MEMORY]
    sizes: list[tuple[float, float]] = [minimum]
    for start in starts[1:]:
        past = slice(times.searchsorted(times[start] - peer.history), start)
        has_history = past.start < start
        sizes.append(
            peer.rule(replicas[past], workload.cpu[past], workload.memory[past]) if has_history else sizes[-1]
        )
    cpu, memory = np.maximum(sizes, minimum).round().astype(np.int64).repeat(samples, axis=0).T
    return Requests(cpu, memory)
