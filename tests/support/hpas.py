"""HPAs and ScaledObjects, and what the recommender says about their load."""

from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.waiting import eventually
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa
from vpa_core.api.quantity import RESOURCES
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.state.hints import Hint, hints_condition

SETTING = "podfit/hpa-conflict"
RETARGET = {SETTING: "retarget"}
AT_ONCE = {"stabilizationWindowSeconds": 0}


def metric(resource="cpu", target=50, container=None):
    """`target` is a percentage, or as text an AverageValue."""
    kind, field = (
        ("AverageValue", "averageValue") if isinstance(target, str) else ("Utilization", "averageUtilization")
    )
    source = {"name": resource, "target": {"type": kind, field: target}}
    if container:
        return {"type": "ContainerResource", "containerResource": source | {"container": container}}
    return {"type": "Resource", "resource": source}


def hpa(*metrics, name="web", fewest=2, most=10, up=None):
    """It scales the Deployment of its name, and with no delay, so that a wrong moment shows."""
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": fewest,
        "maxReplicas": most,
        "metrics": list(metrics or [metric()]),
        "behavior": {"scaleDown": AT_ONCE, "scaleUp": up or {}},
    }
    return objects.manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def hpa_view(*metrics, **options):
    return convert(hpa(*metrics, **options), Hpa)


def scaled_object(*triggers, name="web"):
    spec = {"scaleTargetRef": {"name": name}, "minReplicaCount": 2, "maxReplicaCount": 10}
    return objects.manifest(
        "keda.sh/v1alpha1", "ScaledObject", name, spec=spec | {"triggers": list(triggers)}
    )


def trigger(resource="cpu", value="50", **metadata):
    return {"type": resource, "metricType": "Utilization", "metadata": {"value": value, **metadata}}


def loaded(vpa, *loads, hint=Hint()):  # noqa: B008
    targets = {e.container_name: e.target for e in vpa.status.recommendation.container_recommendations}
    hints = {name: dict.fromkeys(RESOURCES, hint) for name in targets}
    return replace(vpa, status=replace(vpa.status, conditions=(hints_condition(hints, targets, loads),)))


async def install_keda_crd(ns):
    """It stays, as other tests may be watching it."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    crd = objects.manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "scaledobjects.keda.sh", spec=spec
    )
    with suppress_status(409):
        await ns.client.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd, dict)

    async def is_served():
        try:
            await ns.items(kinds.SCALED_OBJECT)
            return await ns.client.get("/apis/keda.sh/v1alpha1", dict)
        except ApiError:
            return False

    await eventually(is_served)


async def target_is(ns, *wanted, name="web"):
    """Waits until the HPA has exactly these metrics."""

    async def as_wanted():
        assert (await ns.get(kinds.HPA, name))["spec"]["metrics"] == list(wanted)
        return True

    await eventually(as_wanted)


async def hpa_sees(ns, *utilizations, name="web"):
    """Waits until the real controller has worked these out."""

    async def as_wanted():
        current = (await ns.find(kinds.HPA, name) or {})["status"]["currentMetrics"] or ()
        sources = (entry.get("resource") or entry["containerResource"] for entry in current)
        seen = [source["current"].get("averageUtilization") for source in sources]
        assert len(seen) == len(utilizations)
        for value, wanted in zip(seen, utilizations, strict=True):
            assert value in (wanted if isinstance(wanted, range) else [wanted]), seen
        return True

    await eventually(as_wanted)


async def never_scaled(ns, name="web"):
    return (await ns.get(kinds.DEPLOYMENT, name))["metadata"]["generation"] == 1
