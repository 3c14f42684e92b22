"""Helpers for tests in which recommendations are written by hand and the updater acts on them."""

from datetime import UTC, datetime, timedelta

from podfit.sandbox import objects
from tests.support.namespace import runs_with
from tests.support.waiting import eventually, stays
from tests.support.webhook import start_webhook
from vpa_core.api.meta import find_condition
from vpa_core.kube import kinds
from vpa_core.kube.client import STRATEGIC_PATCH
from vpa_core.kube.errors import ApiError

FAILED = "vpa_updater_failed_in_place_update_attempts_total"
LIMITS_MAY_FALL = [{"containerName": "*", "controlledValues": "RequestsAndLimits"}]
MANUAL_RESIZE_NOTED = "someone else resized the pod, so"
WITHOUT_WEBHOOK = "--use-admission-controller-status=false"


async def start_both(podfit, *flags, **options):
    """The webhook, and once the API server reaches it, the updater, which is returned."""
    await start_webhook(podfit, podfit.ns)
    return await podfit.start("updater", *flags, **options)


async def manage(ns, name="web", mode="InPlaceOrRecreate", *, cpu="200m", memory="200Mi", **options):
    await ns.create(objects.vpa(name, mode, **options))
    await ns.recommend(name, **{r: size for r, size in (("cpu", cpu), ("memory", memory)) if size})


def uids(pods):
    return {pod.metadata.uid for pod in pods}


async def all_at(ns, count, app="web", **requests):
    return await ns.wait_pods(app, count, lambda pod: pod.is_ready and runs_with(pod, **requests))


async def planned(updater, pods):
    """Waits until the updater has made up its mind about this many pods."""
    await counted(updater, "podfit_updater_pods", pods)


async def left_alone(ns, pods, app="web", seconds=1.5):
    """Proves something only once the updater has looked at them: see `planned`."""

    def sizes(found):
        return {pod.metadata.uid: [c.resources for c in pod.long_running] for pod in found}

    async def unchanged():
        return sizes(await ns.pods(app)) == sizes(pods)

    await stays(unchanged, seconds)


async def condition(ns, kind, reason=None, vpa="web"):
    """Waits for the VPA to show it."""

    async def shown():
        found = find_condition((await ns.vpa(vpa)).status.conditions, kind)
        assert found, f"no condition {kind}"
        assert reason in (None, found.reason), found
        return found

    return await eventually(shown)


async def counted(component, name, at_least=1, **labels):
    async def reached():
        return (await component.metric(name, **labels) or 0) >= at_least

    await eventually(reached)


async def counted_exactly(component, name, count, **labels):
    """A counter rises when the reply comes, and the test may see the request's effect before that."""
    await counted(component, name, count, **labels)
    assert await component.metric(name, **labels) == count


async def pod_with(ns, where, app="web"):
    async def found():
        return next(filter(where, await ns.pods(app)), None)

    return await eventually(found)


async def gone(ns, pod):
    async def is_gone():
        return pod.metadata.uid not in uids(await ns.pods())

    await eventually(is_gone)


async def backdate(ns, pod, kind, seconds):
    """Makes one of the pod's conditions look this old."""
    since = (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
    status = {"conditions": [{"type": kind, "lastTransitionTime": since}]}
    await ns.patch(kinds.POD, pod.metadata.name, {"status": status}, "status", STRATEGIC_PATCH)


async def deny(ns, resource, operation, expression, forbidden_request):
    """An admission policy for this namespace. Returns once it is enforced."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}
    binding = {
        "policyName": ns.name,
        "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": selector},
    }
    group = "admissionregistration.k8s.io/v1"
    await ns.create(
        objects.manifest(group, "ValidatingAdmissionPolicy", ns.name, spec=policy),
        objects.manifest(group, "ValidatingAdmissionPolicyBinding", ns.name, spec=binding),
    )

    async def is_enforced():
        try:
            await forbidden_request()
        except ApiError as error:
            return error.status == 422

    await eventually(is_enforced)
