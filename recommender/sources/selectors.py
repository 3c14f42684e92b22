"""The label selector of a VPA's target. Live pods are matched by owner; outside systems know only labels."""

from typing import Any

from vpa_core.api.codec import convert
from vpa_core.api.meta import Labels, View
from vpa_core.api.selector import Selector
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.cluster.lookups import watched_kind
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class _Target(View, frozen=True):
    spec: dict[str, Any]


async def read_selector(client: KubeClient, cluster: Cluster, vpa: Vpa) -> Selector:
    """Empty for a custom kind or a target that does not exist."""
    target = cluster.owners.target_of(vpa)
    kind = watched_kind(target)
    found = await client.find(kind.path(vpa.metadata.namespace, target.name), _Target) if kind else None
    if found is None:
        return Selector()
    if kind == kinds.CRON_JOB:
        template = found.spec["jobTemplate"]["spec"]["template"]
        return Selector(Labels.parse(template.get("metadata", {}).get("labels")))
    if kind == kinds.REPLICATION_CONTROLLER:
        return Selector(Labels.parse(found.spec.get("selector")))
    return convert(found.spec.get("selector") or {}, Selector)


def selector_text(selector: Selector) -> str:
    terms = [f"{key}={value}" for key, value in selector.match_labels.items()]
    for term in selector.match_expressions:
        terms.append(_OPERATORS[term.operator].format(term.key, ",".join(term.values)))
    return ",".join(terms)
