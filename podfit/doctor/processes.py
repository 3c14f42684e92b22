"""Checks of podfit's own processes: that they run and have their permissions."""

import asyncio
from collections.abc import AsyncIterator
from itertools import product
from typing import Any, NamedTuple

from podfit.doctor.check import Install, Result, failed, ok, skipped, warning
from podfit.kubectl.output import counted
from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from vpa_core.api.meta import Key
from vpa_core.kube import kinds
from vpa_core.kube.kinds import Kind

_ACCESS_REVIEW = Kind(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False
)


class _Right(NamedTuple):
    verb: str
    kind: Kind
    subresource: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.kind}{f'/{self.subresource}' if self.subresource else ''}"


def _watching(*watched: Kind) -> list[_Right]:
    return [_Right(verb, kind) for kind in watched for verb in ("list", "watch")]


_COMMON = _watching(kinds.VPA, kinds.POD, *kinds.WORKLOAD_KINDS.values())
_ESSENTIAL = {
    "recommender": [
        *_watching(kinds.CHECKPOINT),
        _Right("list", kinds.POD_METRICS),
        _Right("create", kinds.CHECKPOINT),
        _Right("patch", kinds.CHECKPOINT),
        _Right("patch", kinds.VPA, "status"),
    ],
    "updater": [
        *_watching(kinds.LIMIT_RANGE),
        _Right("patch", kinds.POD),
        _Right("patch", kinds.POD, "resize"),
        _Right("create", kinds.POD, "eviction"),
    ],
    "admission": _watching(kinds.LIMIT_RANGE),
}


async def components(session: Session, install: Install) -> AsyncIterator[Result]:
    if install.denial:
        raise install.denial
    if not install.ours:
        if install.is_absent and not install.upstream:
            yield failed(
                f"neither podfit nor another VPA is installed for {session.place}",
                "Install the chart, or check its watchNamespace and ignoredNamespaces: "
                "see docs/guides/install.md.",
            )
        elif install.is_absent:
            advice = "To move over, see docs/guides/migrate.md."
            yield warning("podfit is not installed; upstream's VPA is", advice)
        else:
            advice = "Ignore this if it runs outside the cluster."
            yield warning("podfit has no Deployment here, but has left its settings", advice)
    for deployment in install.ours:
        ready, wanted = deployment.status.ready_replicas, deployment.spec.replicas
        dry_run = ", in a dry run" if deployment.is_dry_run else ""
        message = f"{deployment.key}: {ready} of {wanted} ready{dry_run}"
        if ready and ready >= wanted:
            yield ok(message)
        else:
            yield (warning if ready else failed)(message, deployment.log_advice if wanted else "Scale it up.")


async def permissions(session: Session, install: Install) -> AsyncIterator[Result]:
    if install.denial:
        raise install.denial
    if not install.ours:
        yield skipped("no Deployment of podfit's was found")
    # Deployments may share an account, which then needs the rights of them all.
    needed: dict[Key, set[tuple[str, _Right]]] = {}
    for deployment in install.ours:
        account = Key(deployment.metadata.namespace, deployment.spec.template.spec.service_account_name)
        needed.setdefault(account, set()).update(product([deployment.scope.only], _rights(deployment)))
    for account, needs in needed.items():
        async with asyncio.TaskGroup() as tasks:
            answers = {need: tasks.create_task(_is_allowed(session, account, *need)) for need in needs}
        if lacking := sorted({str(right) for (_, right), answer in answers.items() if not answer.result()}):
            advice = "Restore its roles: run `helm upgrade`, or apply the manifests again."
            yield failed(f"ServiceAccount {account} may not {', '.join(lacking)}", advice)
        else:
            rights = counted(len(needs), "right")
            yield ok(f"ServiceAccount {account} has the {rights} that it cannot do without")


def _rights(deployment: Deployment) -> list[_Right]:
    own = (right for component in deployment.components for right in _ESSENTIAL.get(component, ()))
    rights = [*_COMMON, *own]
    return [right for right in rights if right.verb in ("list", "watch")] if deployment.is_dry_run else rights


async def _is_allowed(session: Session, account: Key, within: str, right: _Right) -> bool:
    namespace, name = account
    spec = {
        "user": f"system:serviceaccount:{namespace}:{name}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
        "resourceAttributes": {
            "namespace": within,
            "verb": right.verb,
            "group": right.kind.group,
            "resource": right.kind.plural,
            "subresource": right.subresource,
        },
    }
    review = await session.client.create(_ACCESS_REVIEW.path(), {"spec": spec}, dict[str, Any])
    return bool(review["status"]["allowed"])
