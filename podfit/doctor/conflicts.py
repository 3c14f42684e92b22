"""Checks for two things that size the same pods: two VPAs, or two autoscalers."""

from collections.abc import AsyncIterator, Iterator

from admission.registration.configuration import Configuration, sizes_pods
from podfit.doctor.check import Install, Result, failed, ok, warning
from podfit.kubectl.output import counted
from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from podfit.survey.levels import LevelReader
from vpa_core.api.meta import Key, Object
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa, controlling_vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.policy.settings import mistakes_in

_ONE_INSTALL = "Two autoscalers undo each other's work. Remove one, or run podfit with dryRun=true."


async def vpas(session: Session, install: Install) -> AsyncIterator[Result]:
    cluster = Cluster(session.client, Scope(session.namespace))
    await cluster.load()
    await LevelReader(session, cluster, install.published).read(install.published)
    problems = [*_overlaps(cluster)]
    for mistake in sorted({mistake for vpa in cluster.vpas for mistake in mistakes_in(vpa)}):
        problems.append(warning(str(mistake), "Mend or remove that annotation."))
    for key, why in sorted(cluster.vpas.unreadable.items()):
        advice = "Mend it; until then its pods are left alone."
        problems.append(failed(f"VPA {key} is unreadable: {why}", advice))
    for vpa in cluster.vpas:
        if problem := cluster.owners.target_problem(vpa):
            problems.append(warning(f"VPA {vpa.key}: {problem}", "Mend its targetRef, or delete it."))
    all_well = ok(f"{counted(len(cluster.vpas), 'VPA')}; none overlap, and each has its target")
    for result in problems or [all_well]:
        yield result


def _overlaps(cluster: Cluster) -> Iterator[Result]:
    groups: dict[frozenset[Key], list[Vpa]] = {}
    for vpa in cluster.vpas:
        above = cluster.pods.vpas_above(vpa.metadata.namespace, cluster.owners.target_of(vpa))
        if len(above) > 1:
            groups[frozenset(other.key for other in above)] = above
    for group in groups.values():
        names = ", ".join(sorted(vpa.metadata.name for vpa in group))
        message = f"VPAs {names} in namespace {group[0].metadata.namespace} cover the same pods"
        acting = [vpa for vpa in group if controlling_vpa([vpa])]
        if len(acting) > 1 and (winner := controlling_vpa(acting)):
            yield failed(f"{message}, and only {winner.metadata.name} takes effect", "Delete all but one.")
        else:
            advice = "No harm is done, as at most one is not Off. Delete those you do not need."
            yield warning(message, advice)


async def rivals(session: Session, install: Install) -> AsyncIterator[Result]:
    if install.denial:
        raise install.denial
    problems = [
        failed(f"{other.key} runs upstream's {component} beside podfit's {ours.key}", _ONE_INSTALL)
        for other in install.upstream
        for component in other.components
        if (ours := next((d for d in install.ours if _competes(d, other, component)), None))
    ]
    for result in problems:
        yield result
    configurations = list(await session.read_all(kinds.WEBHOOK_CONFIGURATION, Configuration, ""))
    namespaces = [session.namespace]
    if not session.namespace:
        namespaces = [each.metadata.name for each in await session.read_all(kinds.NAMESPACE, Object, "")]
    groups = {_sizing_webhooks(configurations, Scope(namespace)) for namespace in namespaces}
    doubled = [group for group in groups if len(group) > 1]
    for group in sorted(doubled):
        yield failed(f"MutatingWebhookConfigurations {', '.join(group)} size the same pods", _ONE_INSTALL)
    if not (problems or doubled):
        yield ok("no two autoscalers size the same pods")


def _competes(ours: Deployment, other: Deployment, component: str) -> bool:
    only = ours.scope.only or other.scope.only
    shares_namespaces = not only or (only in ours.scope and only in other.scope)
    names = {deployment.flag("recommender-name", "default") for deployment in (ours, other)}
    shares_vpas = component != "recommender" or len(names) == 1
    return component in ours.components and not ours.is_dry_run and shares_namespaces and shares_vpas


def _sizing_webhooks(configurations: list[Configuration], scope: Scope) -> tuple[str, ...]:
    sizing = (c for c in configurations if any(sizes_pods(webhook, scope) for webhook in c.webhooks))
    return tuple(sorted(configuration.metadata.name for configuration in sizing))
