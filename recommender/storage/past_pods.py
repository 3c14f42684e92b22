"""Whether a pod that only Prometheus remembers belonged to a workload."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from vpa_core.api.meta import Labels, Ref
from vpa_core.api.selector import Selector

# Kubernetes makes generated names and template hashes from these characters only.
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
_RANDOM = f"{_GENERATED}{{5}}"
_THROUGH_REPLICA_SET = f"{_GENERATED}{{6,10}}-{_RANDOM}"
_SUFFIXES = {
    "CronJob": rf"\d{{8,}}-(\d+-)?{_RANDOM}",
    "DaemonSet": _RANDOM,
    "Deployment": _THROUGH_REPLICA_SET,
    "Job": rf"(\d{{1,6}}-)?{_RANDOM}",
    "ReplicaSet": _RANDOM,
    "ReplicationController": _RANDOM,
    "Rollout": _THROUGH_REPLICA_SET,
    "StatefulSet": r"\d+",
}


def is_named_after(pod: str, workload: Ref) -> bool:
    """Whether the workload's controller names its pods like this."""
    suffix = _SUFFIXES.get(workload.kind)
    if suffix is None or not pod.startswith(f"{workload.name}-"):
        return False
    return re.fullmatch(suffix, pod[len(workload.name) + 1 :]) is not None


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    """As `Selector.matches`, for keys that Prometheus has rewritten. An empty selector selects nothing."""
    if not (selector.match_labels or selector.match_expressions):
        return False
    mangled = Selector(
        Labels.parse({_mangle(key): value for key, value in selector.match_labels.items()}),
        tuple(replace(term, key=_mangle(term.key)) for term in selector.match_expressions),
    )
    return mangled.matches({_mangle(key): value for key, value in labels.items()})


def _mangle(key: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", key)
