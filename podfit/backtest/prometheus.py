"""Past usage of a namespace from cAdvisor's series, and its requests from kube-state-metrics."""

import time
from collections.abc import Sequence
from typing import Final

import numpy as np

from podfit.backtest.usage import UNKNOWN, Workload, group
from recommender.explain import is_named_after, read_past_usage
from vpa_core.api.meta import Ref
from vpa_core.failure import Fatal

# Jobs and ReplicaSets name their pods as DaemonSets do.
_KINDS: Final = ("Deployment", "CronJob", "DaemonSet", "StatefulSet")


async def fetch_usage(flags: Sequence[str], namespace: str, period: float, step: int) -> list[Workload]:
    """A workload here is one container name over the pods of one controller."""
    end = time.time() // step * step
    start = end - period // step * step
    usage, requests = await read_past_usage(flags, namespace, start, end, step)

    owners: dict[str, int] = {}
    rows: list[tuple[int, ...]] = []
    for (pod, container), past in sorted(usage.items()):
        owner = owners.setdefault(f"{_workload_name(pod)}/{container}", len(owners))
        memory, asked = dict(past.memory), requests.get((pod, container))
        columns = [dict(asked.cpu), dict(asked.memory)] if asked else [{}, {}] if requests else []
        rows += [
            (owner, int(at), cpu, memory[at], *(column.get(at, UNKNOWN) for column in columns))
            for at, cpu in past.cpu
            if at in memory
        ]
    if not rows:
        raise Fatal(
            f"Prometheus has no usage for namespace {namespace!r} in that period; "
            "check the name, and that --step is at least twice the scrape interval"
        )
    return group(list(owners), *np.array(rows).T)


def _workload_name(pod: str) -> str:
    # The last is for a long name, which is cut right before the five random characters.
    for name in (pod.rsplit("-", 2)[0], pod.rsplit("-", 1)[0], pod[:-5]):
        if any(is_named_after(pod, Ref("", kind, name)) for kind in _KINDS):
            return name
    return pod
