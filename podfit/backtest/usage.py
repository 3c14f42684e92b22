"""Past usage, whatever its source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Workload:
    """Samples in time order. Those with the same time are from different replicas."""

    name: str
    times: Integers
    cpu: Integers
    memory: Integers
    rows: Integers
    """Where each sample was in the input."""


def group(
    names: Sequence[str], owners: Integers, times: Integers, cpu: Integers, memory: Integers
) -> list[Workload]:
    """From columns in any order. `owners` are positions in `names`."""
    # Replicas are ranked by use, so that the order of the input changes no result.
    order = np.lexsort((cpu, memory, times, owners))
    parts = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    workloads = [
        Workload(names[owners[rows[0]]], times[rows], cpu[rows], memory[rows], rows) for rows in parts
    ]
    return sorted(workloads, key=lambda workload: workload.name)
