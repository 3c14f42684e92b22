"""Resizing a pod from a command, so that no updater takes it for a person's resize."""

from collections.abc import Callable

from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds
from vpa_core.kube.client import JSON_PATCH, KubeClient, retry_transient
from vpa_core.kube.errors import ApiError
from vpa_core.sizing.originals import originals_to_record
from vpa_core.sizing.patch import resource_operations
from vpa_core.state.manual_resize import MANUAL_ANNOTATION, given_size_to_record
from vpa_core.state.records import FAILURE_ANNOTATION, RESIZE_ANNOTATION
from vpa_core.state.shrinks import EARNED_ANNOTATION

AT_ONCE = 8

_CONFLICT_ATTEMPTS = 5
_ABOUT_THE_OLD_SIZE = (RESIZE_ANNOTATION, FAILURE_ANNOTATION, MANUAL_ANNOTATION, EARNED_ANNOTATION)


@retry_transient
async def resize(client: KubeClient, pod: Pod, goal_of: Callable[[Pod], Pod]) -> Pod:
    """Also removes the marks of a boost. Safe to repeat, as a pod that has changed is planned again."""
    for _ in range(_CONFLICT_ATTEMPTS):
        try:
            return await _resize(client, pod, goal_of(pod))
        except ApiError as error:
            if not error.is_conflict:
                raise
        pod = await reread(client, pod)
    raise ApiError(409, "it keeps changing; run this again")


async def reread(client: KubeClient, pod: Pod) -> Pod:
    """Raises a 404 if it has gone or ended."""
    present = await client.get(kinds.POD.path(*pod.key), Pod)
    if present.metadata.uid != pod.metadata.uid or not present.is_live:
        raise ApiError(404, "it has ended")
    return present


async def refusal(client: KubeClient, pod: Pod, goal: Pod) -> str:
    """What a quota, a LimitRange or an admission policy would say, if this user may ask."""
    path, patch = kinds.POD.path(*pod.key, "resize"), resource_operations(pod, goal)
    try:
        if patch:
            await client.patch(path, patch, Pod, JSON_PATCH, {"dryRun": "All"})
    except ApiError as error:
        if error.status in (400, 403, 422) and not error.is_unauthorized:
            return error.message
    return ""


async def _resize(client: KubeClient, pod: Pod, goal: Pod) -> Pod:
    if operations := resource_operations(pod, goal):
        records = {**originals_to_record(pod), **given_size_to_record(pod, goal)}
        noted = await _annotate(client, pod, {**records, **dict.fromkeys(_ABOUT_THE_OLD_SIZE)})
        version = {"op": "replace", "path": "/metadata/resourceVersion"}
        patch = [version | {"value": noted.metadata.resource_version}, *operations]
        pod = await client.patch(kinds.POD.path(*pod.key, "resize"), patch, Pod, JSON_PATCH)
    # The marks go last, so a run that is cut short leaves a boost that can still be found.
    marks = [key for key in pod.metadata.annotations if key.startswith(BOOST_PREFIX)]
    return await _annotate(client, pod, dict.fromkeys(marks)) if marks else pod


async def _annotate(client: KubeClient, pod: Pod, annotations: dict[str, str | None]) -> Pod:
    patch = {"metadata": {"resourceVersion": pod.metadata.resource_version, "annotations": annotations}}
    return await client.patch(kinds.POD.path(*pod.key), patch, Pod)
