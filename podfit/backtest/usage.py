"""Past usage, whatever its source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

UNKNOWN = -1
"""A request that the source leaves out, unlike one of zero."""


class Replicas(NamedTuple):
    names: Sequence[str]
    of_samples: Integers
    """Positions in `names`."""


@dataclass(frozen=True, slots=True)
class Workload:
    """Samples in time order. Those with the same time are from different replicas."""

    name: str
    times: Integers
    cpu: Integers
    memory: Integers
    rows: Integers
    """Where each sample was in the input."""
    requested: tuple[Integers, Integers] | None = None
    """The CPU and memory that each sample's container really requested, if the source tells."""
    replicas: Replicas | None = None
    """Whose each sample is, if the source tells."""


def group(
    names: Sequence[str],
    owners: Integers,
    times: Integers,
    cpu: Integers,
    memory: Integers,
    *requested: Integers,
    replicas: Replicas | None = None,
) -> list[Workload]:
    """From columns in any order. `owners` are positions in `names`, and `requested` is CPU and memory."""
    # Replicas are ranked by use, so that the order of the input changes no result.
    order = np.lexsort((cpu, memory, times, owners))
    parts = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    workloads = []
    for rows in parts:
        known = (_filled(requested[0][rows]), _filled(requested[1][rows])) if requested else None
        name, own = names[owners[rows[0]]], _among(replicas, rows) if replicas else None
        workloads.append(Workload(name, times[rows], cpu[rows], memory[rows], rows, known, own))
    return sorted(workloads, key=lambda workload: workload.name)


def _among(replicas: Replicas, rows: Integers) -> Replicas | None:
    """Those of one workload. None if they have no names."""
    present, positions = np.unique(replicas.of_samples[rows], return_inverse=True)
    names = [replicas.names[position] for position in present]
    return Replicas(names, positions) if any(names) else None


def _filled(requests: Integers) -> Integers:
    """An unknown request is taken to be the last known one, or else the first."""
    known = np.flatnonzero(requests != UNKNOWN)
    if not known.size:
        return np.zeros_like(requests)
    return requests.take(known.take((known.searchsorted(np.arange(len(requests)), "right") - 1).clip(0)))
