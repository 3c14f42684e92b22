"""Says which nodes give which signals, from what the updater publishes."""

from collections.abc import AsyncIterator

from podfit.doctor.check import Install, Result, ok, skipped, warning
from podfit.kubectl.output import counted
from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from vpa_core.api.codec import Malformed
from vpa_core.api.meta import Key
from vpa_core.kube.kinds import CONFIG_MAP
from vpa_core.runtime.published import SettingsConfigMap
from vpa_core.usage.coverage import ADVICE, Coverage, Group, Problem, PublishedCoverage, config_map_name

_NAMED = 3
_CAUSES = {
    Problem.DISABLED: "kubelets are not read",
    Problem.NO_ADDRESS: "the kubelet's address is unknown",
    Problem.UNVERIFIED: "the kubelet's certificate cannot be verified",
    Problem.REFUSED: "the kubelet refuses the updater",
    Problem.UNREACHABLE: "the kubelet does not answer",
    Problem.FAILING: "the kubelet's answer is of no use",
}


async def signals(session: Session, install: Install) -> AsyncIterator[Result]:
    keys = {_key_of(deployment) for deployment in install.ours if "updater" in deployment.components} or {
        Key(found.source.namespace, config_map_name(None, dry_run=found.is_dry_run))
        for found in install.published.updaters
    }
    if not keys:
        yield skipped("found no updater")
    for key in sorted(keys):
        config_map = await session.client.find(CONFIG_MAP.path(*key), SettingsConfigMap)
        try:
            groups = (config_map or SettingsConfigMap()).read(PublishedCoverage).groups
        except Malformed:
            yield skipped(f"the updater has not written ConfigMap {key}", "Its log says if it may not.")
            continue
        shard = f"{key.name}: " if len(keys) > 1 else ""
        if not groups:
            yield ok(f"{shard}no running pod is under an in-place VPA, so no node is read")
        for group in groups:
            yield _judge(group, shard)


def _key_of(deployment: Deployment) -> Key:
    index = deployment.flag("shard-index", "0")
    shard = int(index) if deployment.flag("shard-count", "1") != "1" and index.isdecimal() else None
    return Key(deployment.metadata.namespace, config_map_name(shard, dry_run=deployment.is_dry_run))


def _judge(group: Group, prefix: str) -> Result:
    coverage, names = group.coverage, ", ".join(group.examples[:_NAMED])
    more = " and others" if group.count > _NAMED else ""
    message = f"{prefix}{counted(group.count, 'node')} ({names}{more}): {_given(coverage)}"
    if not coverage.problem:
        return ok(message if coverage.has_stalls else f"{message}; memory stalls need cgroup v2 and PSI")
    message, advice = f"{message}; {_CAUSES[coverage.problem]}", ADVICE[coverage.problem]
    if coverage.source == "none":
        return warning(message, f"{advice} The metrics API cannot be read either: see the updater's log.")
    return ok(message) if coverage.problem == Problem.DISABLED else warning(message, advice)


def _given(coverage: Coverage) -> str:
    if coverage.source != "kubelet":
        return "no signals" if coverage.source == "none" else "usage from the metrics API"
    given = [
        "usage",
        "RSS",
        *["throttling"] * coverage.has_throttling,
        *["memory stalls"] * coverage.has_stalls,
    ]
    return f"{', '.join(given[:-1])} and {given[-1]} from the kubelet"
