"""Samples simulated containers, and writes the samples as a kubelet does. No I/O."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from podfit.sandbox.behaviour import Behaviour
from podfit.sandbox.container import Container, timestamp
from podfit.sandbox.kubelet import SimulatedPod
from podfit.sandbox.objects import Json
from vpa_core.api.meta import Key

_PERIODS_A_SECOND = 10


@dataclass(frozen=True)
class Measured:
    pod: Key
    uid: str
    name: str
    started: float
    taken: float
    millicores: int = 0
    rss: int = 0
    shared: int = 0
    cache: int = 0
    has_cpu_limit: bool = False
    cpu_seconds: float = 0
    stalled_seconds: float = 0
    throttled_seconds: float = 0


class Meter:
    """Takes a container's next sample when it is asked for one, if `sample-seconds` have passed."""

    def __init__(self, pod: Key, uid: str) -> None:
        self._pod, self._uid = pod, uid
        self._latest: dict[str, Measured] = {}

    def measure(self, pod: SimulatedPod, now: float) -> Iterator[Measured]:
        for container in pod.measurable(now):
            last = self._latest.get(container.name)
            if last is None or last.started != container.started:
                start = Measured(self._pod, self._uid, container.name, container.started, container.started)
                last = _next(start, container, pod.behaviour, now)
            elif now >= last.taken + pod.behaviour.sample_seconds:
                last = _next(last, container, pod.behaviour, now)
            self._latest[container.name] = last
            yield last


def _next(last: Measured, container: Container, behaviour: Behaviour, now: float) -> Measured:
    used, seconds = container.usage(behaviour), now - last.taken
    millicores, memory = used.get("cpu", 0), used.get("memory", 0)
    is_starved = behaviour.usage_of(container.name).get("cpu", 0) > millicores
    return replace(
        last,
        taken=now,
        millicores=millicores,
        rss=max(memory - behaviour.shared, 0),
        shared=min(behaviour.shared, memory),
        cache=container.cache(behaviour),
        has_cpu_limit="cpu" in container.limits,
        cpu_seconds=last.cpu_seconds + millicores / 1000 * seconds,
        stalled_seconds=last.stalled_seconds + behaviour.stall * seconds,
        throttled_seconds=last.throttled_seconds + (1 if is_starved else behaviour.throttling) * seconds,
    )


def summary(node: str, samples: Iterable[Measured], *, has_psi: bool = True) -> Json:
    pods: dict[str, Json] = {}
    for sample in samples:
        reference = {"name": sample.pod.name, "namespace": sample.pod.namespace, "uid": sample.uid}
        pod = pods.setdefault(sample.uid, {"podRef": reference, "containers": []})
        stats = _stats(sample, has_psi)
        pod["containers"].append({"name": sample.name, **stats})
        pod |= stats
    return {"node": {"nodeName": node, "cpu": {"psi": _psi(has_psi)}}, "pods": list(pods.values())}


def _stats(sample: Measured, has_psi: bool) -> Json:
    time, working_set = timestamp(sample.taken), sample.rss + sample.shared + sample.cache
    return {
        "startTime": timestamp(sample.started),
        "cpu": {
            "time": time,
            "usageNanoCores": sample.millicores * 10**6,
            "usageCoreNanoSeconds": int(sample.cpu_seconds * 1e9),
            "psi": _psi(has_psi * sample.throttled_seconds),
        },
        "memory": {
            "time": time,
            "usageBytes": working_set,
            "workingSetBytes": working_set,
            "rssBytes": sample.rss,
            "pageFaults": 0,
            "majorPageFaults": 0,
            "psi": _psi(has_psi * sample.stalled_seconds),
        },
    }


def _psi(seconds: float) -> Json:
    stalls = {"total": int(seconds * 1e6), "avg10": 0, "avg60": 0, "avg300": 0}
    return {"full": stalls, "some": stalls}


def page(samples: Iterable[Measured]) -> str:
    """Only the series that podfit reads."""
    lines: dict[str, list[str]] = {}
    for sample in samples:
        labels, milliseconds = page_labels(sample), int(sample.taken * 1000)
        for name, value in page_values(sample).items():
            kind = "counter" if name.endswith("_total") else "gauge"
            family = lines.setdefault(name, [f"# HELP {name} Simulated.\n# TYPE {name} {kind}\n"])
            family.append(f"{name}{{{labels}}} {value:.17g} {milliseconds}\n")
    return "".join(line for name in sorted(lines) for line in lines[name])


def page_labels(sample: Measured) -> str:
    run = hashlib.sha256(f"{sample.uid} {sample.name} {sample.started}".encode()).hexdigest()
    return (
        f'container="{sample.name}",id="/kubepods/burstable/pod{sample.uid}/{run}",image="simulated",'
        f'name="{run}",namespace="{sample.pod.namespace}",pod="{sample.pod.name}"'
    )


def page_values(sample: Measured) -> dict[str, int]:
    values = {
        "container_memory_cache": sample.shared + sample.cache,
        "container_memory_total_active_file_bytes": sample.cache,
        "container_memory_total_inactive_file_bytes": 0,
    }
    if sample.has_cpu_limit:
        values["container_cpu_cfs_periods_total"] = int((sample.taken - sample.started) * _PERIODS_A_SECOND)
        values["container_cpu_cfs_throttled_periods_total"] = int(
            sample.throttled_seconds * _PERIODS_A_SECOND
        )
    return values
