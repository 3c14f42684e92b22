"""Checks that each election has a leader, and that the webhook renews the Lease that the updater goes by."""

import time
from collections.abc import AsyncIterator

from podfit.doctor.check import Install, Result, failed, ok, skipped
from podfit.kubectl.output import rough_duration
from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from updater.explain import read_lease_problem
from vpa_core.api.meta import Key, unix_time
from vpa_core.kube import kinds
from vpa_core.kube.lease import Lease
from vpa_core.runtime.names import DRY_RUN_SUFFIX, ELECTIONS


async def leaders(session: Session, install: Install) -> AsyncIterator[Result]:
    advice_by_lease = {
        key: deployment.log_advice
        for deployment in (*install.upstream, *install.ours)
        for component in deployment.components
        if (key := _lease_of(deployment, component))
    }
    if not install.ours:
        advice_by_lease = await _leases_in_use(session, install) | advice_by_lease
    for key, advice in advice_by_lease.items():
        lease = await session.client.find(kinds.LEASE.path(*key), Lease)
        if lease and lease.is_held(time.time()):
            yield ok(f"{lease.spec.holder_identity} holds {key}")
        elif lease and lease.spec.renew_time:
            age = rough_duration(max(time.time() - unix_time(lease.spec.renew_time), 0))
            yield failed(f"nobody holds Lease {key}; it was last renewed {age} ago", advice)
        else:
            yield failed(f"nobody has taken Lease {key}", advice)
    if not advice_by_lease:
        yield skipped("found no recommender or updater that runs with --leader-elect")
    for found in install.published.updaters:
        status_lease, timeout = found.settings.webhook_lease, found.settings.webhook_lease_timeout
        if status_lease and (
            problem := await read_lease_problem(session.client, status_lease, timeout, time.time())
        ):
            yield failed(problem, "The updater changes no pod until it does. Read the webhook's log.")


async def _leases_in_use(session: Session, install: Install) -> dict[Key, str]:
    """With no Deployment to read flags from, those of the usual names beside the published settings."""
    sources = [found.source for found in install.published.updaters]
    sources += [found.source for found in install.published.recommenders]
    return {
        lease.key: "Start the component, or delete the Lease if it is no longer in use."
        for namespace in sorted({source.namespace for source in sources})
        for lease in await session.read_all(kinds.LEASE, Lease, namespace)
        if lease.metadata.name.startswith(tuple(ELECTIONS.values()))
    }


def _lease_of(deployment: Deployment, component: str) -> Key | None:
    if component not in ELECTIONS or not deployment.is_on("leader-elect"):
        return None
    name = deployment.flag("leader-elect-resource-name")
    if name and len(deployment.components) > 1:
        name += f"-{component}"
    name = name or ELECTIONS[component]
    if deployment.flag("shard-count", "1") != "1":
        name += f"-shard-{deployment.flag('shard-index', '0')}"
    suffix = DRY_RUN_SUFFIX if deployment.is_dry_run else ""
    return Key(deployment.flag("leader-elect-resource-namespace", "kube-system"), name + suffix)
