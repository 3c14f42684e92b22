"""Gives back the targets that `retarget` raised. Beside submitted requests, they would scale workloads in."""

from collections.abc import Collection

from podfit.kubectl.output import remark
from podfit.kubectl.session import Session
from updater.explain import hpa_operations, plan_restore
from vpa_core.api.keda import ScaledObject
from vpa_core.api.meta import Key, Object
from vpa_core.api.neighbours import Hpa
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.client import JSON_PATCH, KubeClient
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.state.retarget import MARK_ANNOTATION, read_retargets

_CONFLICT_ATTEMPTS = 5


async def restore_targets(session: Session, vpas: Collection[Key] | None, *, apply: bool) -> None:
    """Of these VPAs, or of any. It goes before the pods, since small pods only bring more replicas."""
    for hpa in await _retargeted(session):
        owners = {Key(hpa.metadata.namespace, record.vpa) for record in read_retargets(hpa)}
        step = plan_restore(hpa)
        # A record of a target that someone has put back stays, so that the updater sees that and stops.
        if step is None or not step.changes or (vpas is not None and owners.isdisjoint(vpas)):
            continue
        name = f"{'ScaledObject' if hpa.is_scaled_object else 'HPA'} {hpa.key}"
        try:
            if apply:
                await _restore(session.client, hpa, owners)
        except ApiError as error:
            raise Fatal(f"cannot restore the target of {name}, so no pod was restored: {error}") from error
        for _, change in step.changes:
            remark(f"{name} {'has' if apply else 'would have'} its {change} again.")


async def _retargeted(session: Session) -> list[Hpa]:
    """KEDA copies a ScaledObject's annotations to its HPA, where they are not ours to change."""
    hpas: list[Hpa] = []
    try:
        own = await session.read_all(kinds.HPA, Hpa, session.namespace)
        hpas += [hpa for hpa in own if not hpa.metadata.controller]
        with suppress_status(404):
            scaled_objects = await session.read_all(kinds.SCALED_OBJECT, ScaledObject, session.namespace)
            hpas += [scaled.as_hpa() for scaled in scaled_objects]
    except ApiError as error:
        if not error.is_unauthorized:
            raise
        remark(f"A target that `retarget` raised may stay: {error.message}")
    return [hpa for hpa in hpas if read_retargets(hpa)]


async def _restore(client: KubeClient, hpa: Hpa, vpas: Collection[Key]) -> None:
    # With its mark, a VPA would take this for someone else's change, and never retarget again.
    for vpa in vpas:
        with suppress_status(404):
            await client.patch(
                kinds.VPA.path(*vpa), {"metadata": {"annotations": {MARK_ANNOTATION: None}}}, Object
            )
    path = (kinds.SCALED_OBJECT if hpa.is_scaled_object else kinds.HPA).path(*hpa.key)
    for _ in range(_CONFLICT_ATTEMPTS):
        present = (
            (await client.get(path, ScaledObject)).as_hpa()
            if hpa.is_scaled_object
            else await client.get(path, Hpa)
        )
        with suppress_status(409):
            if step := plan_restore(present):
                await client.patch(path, hpa_operations(step), Object, JSON_PATCH)
            return
    raise ApiError(409, "it keeps changing; run this again")
