"""Whether an updater is running. Its published settings cannot tell, as they outlive it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal, NamedTuple, TypeVar

from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from podfit.survey.installs import OURS, Installs
from vpa_core.api.meta import Object, api_time, unix_time
from vpa_core.api.scope import Scope
from vpa_core.kube import kinds
from vpa_core.kube.client import Params
from vpa_core.kube.errors import suppress_status
from vpa_core.kube.lease import Lease
from vpa_core.runtime.names import DRY_RUN_SUFFIX, ELECTIONS

T = TypeVar("T", bound=Object)

_UPDATER: Final = "updater"
_DEFAULT_LEASE_NAMESPACE: Final = "kube-system"


class Liveness(NamedTuple):
    state: Literal["running", "stopped", "upstream", "unknown"]
    why: str = ""


@dataclass(frozen=True)
class Signs:
    """Of life, as they were at `read_at`."""

    installs: Installs
    deployments: Sequence[Deployment] = ()
    leases: Sequence[Lease] = ()
    read_at: float = 0.0

    def liveness(self, namespace: str) -> Liveness:
        """A Deployment is the surest sign, since an updater need not hold a Lease."""
        if not self.read_at:
            return Liveness("unknown", "its Deployment and Lease could not be read")
        found = self.installs.updater_of(namespace)
        is_dry_run = bool(found and found.is_dry_run)
        covering = [d for d in self.deployments if _UPDATER in d.components and namespace in _scope_of(d)]
        ours = [d for d in covering if d.is_podfit and d.is_dry_run == is_dry_run]
        if any(deployment.status.ready_replicas for deployment in ours):
            return Liveness("running")
        rivals = [d for d in covering if not d.is_podfit and d.status.ready_replicas]
        if rivals and not is_dry_run:
            return Liveness("upstream", f"Deployment {rivals[0].key} runs upstream's updater")
        if ours:
            fault = "has no ready pod" if ours[0].spec.replicas else "is scaled to zero"
            return Liveness("stopped", f"Deployment {ours[0].key} {fault}")
        if found:
            return self._by_lease(found.source.namespace, is_dry_run=is_dry_run)
        if self.installs.is_complete:
            return Liveness("stopped", "none is installed that covers this namespace")
        return Liveness("unknown", "found neither its settings nor its Deployment")

    def _by_lease(self, home: str, *, is_dry_run: bool) -> Liveness:
        elections = [
            lease
            for lease in self.leases
            if lease.metadata.name.startswith(ELECTIONS[_UPDATER])
            and lease.metadata.name.endswith(DRY_RUN_SUFFIX) == is_dry_run
        ]
        for namespace in (home, _DEFAULT_LEASE_NAMESPACE):
            if leases := [lease for lease in elections if lease.metadata.namespace == namespace]:
                if any(lease.is_held(self.read_at) for lease in leases):
                    return Liveness("running")
                last = max(leases, key=lambda lease: unix_time(lease.spec.renew_time))
                since = f"{api_time(unix_time(last.spec.renew_time)):%Y-%m-%d %H:%M} UTC"
                return Liveness("stopped", f"nobody has held Lease {last.key} since {since}")
        return Liveness("unknown", f"found its settings in {home}, but no Deployment or Lease of it")


async def read_signs(session: Session, installs: Installs, namespaces: set[str], now: float) -> Signs:
    """Whatever this user may read. Upstream's updater is looked for only where ours is not seen to run."""
    homes = sorted({found.source.namespace for found in map(installs.updater_of, namespaces) if found})
    deployments = await _readable(session, kinds.DEPLOYMENT, Deployment, [""], OURS)
    deployments = deployments or await _readable(session, kinds.DEPLOYMENT, Deployment, homes, OURS)
    places = sorted({*homes, _DEFAULT_LEASE_NAMESPACE}) if homes else []
    signs = Signs(installs, deployments, await _readable(session, kinds.LEASE, Lease, places), now)
    if all(signs.liveness(namespace).state == "running" for namespace in namespaces):
        return signs
    others = [d for d in await _readable(session, kinds.DEPLOYMENT, Deployment, [""]) if not d.is_podfit]
    return replace(signs, deployments=[*deployments, *(d for d in others if d.components)])


async def _readable(
    session: Session, kind: kinds.Kind, model: type[T], namespaces: list[str], params: Params | None = None
) -> list[T]:
    found: list[T] = []
    for namespace in namespaces:
        with suppress_status(403):
            found += await session.read_all(kind, model, namespace, params)
    return found


def _scope_of(deployment: Deployment) -> Scope:
    index, count = deployment.flag("shard-index", "0"), deployment.flag("shard-count", "1")
    if not (index.isdecimal() and count.isdecimal() and int(count)):
        return deployment.scope
    return Scope(deployment.scope.only, deployment.scope.ignored, int(index), int(count))
