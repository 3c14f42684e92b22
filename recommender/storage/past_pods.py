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
# The API server cuts a name to this length before it adds the random part.
LONGEST_PREFIX = 58
_CUT_SUFFIXES = {"CronJob": r"\d*", "Deployment": f"{_GENERATED}{{0,10}}", "Rollout": f"{_GENERATED}{{0,10}}"}


def is_named_after(pod: str, workload: Ref) -> bool:
    """Whether the workload's controller names its pods like this."""
    suffix = _SUFFIXES.get(workload.kind)
    if suffix is None:
        return False
    own = f"{workload.name}-"
    if pod.startswith(own) and re.fullmatch(suffix, pod[len(own) :]):
        return True
    if (
        len(pod) <= LONGEST_PREFIX
        or workload.kind == "StatefulSet"
        or not re.fullmatch(_RANDOM, pod[LONGEST_PREFIX:])
    ):
        return False
    prefix = pod[:LONGEST_PREFIX]
    if workload.kind in ("Job", "CronJob") and not own.startswith(prefix):
        # An indexed Job cuts its name further, to keep the index.
        prefix = re.sub(r"-\d{1,6}-$", "", prefix)
    if not prefix.startswith(own):
        return own.startswith(prefix)
    return re.fullmatch(_CUT_SUFFIXES.get(workload.kind, ""), prefix[len(own) :]) is not None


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
