"""Sends a pod through the webhook in a dry run, and looks for the webhook's answer on it."""

from collections.abc import AsyncIterator

from podfit.doctor.check import Install, Result, failed, ok, skipped, warning
from podfit.kubectl.session import Session
from updater.explain import probe_webhook
from vpa_core.api.annotations import PROBE, PROBE_ANSWER, PROBE_QUESTION
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN
from vpa_core.kube.errors import ApiError

_MEND = (
    "Check that the webhook's pods are ready, that no firewall or NetworkPolicy keeps the control plane from "
    "their port, and that the MutatingWebhookConfiguration has a caBundle: see docs/troubleshoot.md."
)
_SMALL = {"cpu": "100m", "memory": "128Mi"}


async def webhook(session: Session, install: Install) -> AsyncIterator[Result]:
    if {component for deployment in install.ours for component in deployment.components} == {"recommender"}:
        yield skipped("only podfit's recommender is installed, and it needs no webhook")
        return
    namespace = probe_namespace(session.namespace or session.client.credentials.namespace, install)
    try:
        pod = await _submit_pod(session, namespace)
    except ApiError as error:
        if error.is_unauthorized:
            raise
        if "failed calling webhook" in error.message:
            yield failed(f"no pod can be created in namespace {namespace}: {error.message}", _MEND)
        else:
            yield warning(f"the test pod was refused: {error.message}", "Try another namespace with -n.")
        return
    servers = [deployment for deployment in install.ours if "admission" in deployment.components]
    missed = f"a dry-run pod in namespace {namespace} did not reach podfit"
    if pod.metadata.annotations.get(PROBE) == PROBE_ANSWER:
        yield ok(f"podfit answered for a dry-run pod in namespace {namespace}")
    elif all(d.is_dry_run for d in servers) and await _another_answers(session, install, namespace):
        advice = "That is as expected while upstream's webhook sizes the pods."
        yield warning(f"{missed}, but a VPA webhook is up", advice)
    elif servers and all(deployment.is_dry_run for deployment in servers):
        yield skipped("podfit's webhook is in a dry run, so it leaves no mark on a pod")
    else:
        yield failed(f"{missed}, so new pods are not sized", _MEND)


async def _another_answers(session: Session, install: Install, namespace: str) -> bool:
    """Upstream's webhook leaves no mark on a pod without a VPA, but it does on a VPA."""
    try:
        return await probe_webhook(session.client, namespace)
    except ApiError as error:
        if error.is_not_found or (error.is_unauthorized and not install.is_absent):
            return False
        raise


def probe_namespace(usual: str, install: Install) -> str:
    """The usual one, unless the install does not work there."""
    homes = [(d.scope, d.metadata.namespace) for d in install.ours]
    homes += [(found.settings.scope, found.source.namespace) for found in install.published.updaters]
    candidates = (usual, *(scope.only or home for scope, home in homes), "default")
    return next((name for name in candidates if any(name in scope for scope, _ in homes)), usual)


async def _submit_pod(session: Session, namespace: str) -> Pod:
    """A LimitRange is best met with no sizes, and a quota demands some."""
    path = kinds.POD.path(namespace)
    try:
        return await session.client.create(path, _pod({}), Pod, DRY_RUN)
    except ApiError as error:
        if "failed quota" not in error.message:
            raise
    return await session.client.create(path, _pod({"requests": _SMALL, "limits": _SMALL}), Pod, DRY_RUN)


def _pod(resources: dict[str, dict[str, str]]) -> dict[str, object]:
    """It passes the restricted Pod Security level."""
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "probe", "image": "pause:3", "resources": resources, "securityContext": security}
    metadata = {"generateName": "podfit-doctor-", "annotations": {PROBE: PROBE_QUESTION}}
    return {"metadata": metadata, "spec": {"containers": [container]}}
