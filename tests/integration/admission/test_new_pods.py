"""Pods as the real API server admits them, with the webhook's patch applied."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from podfit.sandbox import objects
from podfit.sandbox.objects import boost, container, limit_range, recommendation
from tests.support.namespace import sizes
from tests.support.updater import LIMITS_MAY_FALL
from tests.support.waiting import eventually
from tests.support.webhook import admitted, dry_run, owned, start_webhook
from vpa_core.api.codec import convert, encode
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import Amounts
from vpa_core.cluster.capabilities import read_server_version
from vpa_core.kube import kinds
from vpa_core.state.overrides import Override, format_overrides

USUAL = recommendation(cpu="250m", memory="200Mi")
RATIOS = {"cpu": "100m/150m", "memory": "100Mi/200Mi"}
WIDE = {"cpu": "100m/150m", "memory": "200Mi/400Mi"}


def app(**fields):
    return {"policies": [{"containerName": "app", **fields}]}


def case(expected, containers=None, recommended=(USUAL,), limits=None, **vpa):
    """`expected` has "cpu memory" for each container, as "request" or "request/limit"."""
    return expected, containers or [container()], recommended, limits, vpa


def guaranteed(name, cpu):
    return container(name, cpu=f"{cpu}/{cpu}", memory="100Mi/100Mi")


def three_containers(expected, submitted, **rule):
    targets = {"a": "4m", "b": "21m", "c": "90m"}
    return case(
        [f"{cpu}m/{cpu}m 100Mi/100Mi" for cpu in expected],
        [guaranteed(name, submitted) for name in targets],
        [recommendation(name, cpu=cpu) for name, cpu in targets.items()],
        limit_range(type="Pod", **rule),
        policies=LIMITS_MAY_FALL,
    )


SCENARIOS = {
    "the default mode": case(["250m 200Mi"], mode="Recreate"),
    "mode Initial": case(["250m 200Mi"], mode="Initial"),
    "mode InPlace": case(["250m 200Mi"], mode="InPlace"),
    "mode Off": case(["100m 100Mi"], mode="Off"),
    "an entry for an absent container": case(
        ["250m 200Mi"], recommended=[USUAL, recommendation("x", cpu="1")]
    ),
    "only an absent container": case(["100m 100Mi"], recommended=[recommendation("x", cpu="1")]),
    "one of two containers": case(["100m 100Mi", "250m 200Mi"], [container("other"), container()]),
    "no recommendation": case(["100m "], [container(memory=None)], recommended=()),
    "no resources at all": case(["250m 200Mi"], [container(cpu=None, memory=None)]),
    "limits equal to requests": case(["250m/250m 200Mi/200Mi"], [guaranteed("app", "100m")]),
    "a lower target, which leaves the limits": case(
        ["250m/1 200Mi/1Gi"], [container(cpu="500m/1", memory="500Mi/1Gi")]
    ),
    "a lower target for a Guaranteed pod, which keeps its CPU": case(
        ["1/1 200Mi/200Mi"], [container(cpu="1/1", memory="1Gi/1Gi")]
    ),
    "limit ratios": case(["250m/375m 200Mi/400Mi"], [container(**RATIOS)]),
    "RequestsOnly": case(
        ["250m/500m 200Mi/500Mi"],
        [container(cpu="100m/500m", memory="100Mi/500Mi")],
        **app(controlledValues="RequestsOnly"),
    ),
    "maxAllowed": case(["233m 150Mi"], **app(maxAllowed={"cpu": "233m", "memory": "150Mi"})),
    "minAllowed": case(
        ["90m 80Mi"],
        recommended=[recommendation(cpu="50m", memory="60Mi")],
        **app(minAllowed={"cpu": "90m", "memory": "80Mi"}),
    ),
    "a container maximum": case(
        ["200m/300m 200Mi/400Mi"],
        [container(**RATIOS)],
        limits=limit_range(max={"cpu": "300m", "memory": "1Gi"}),
    ),
    "limits that default to the maximum": case(
        ["100m/300m 100Mi/1Gi"], limits=limit_range(max={"cpu": "300m", "memory": "1Gi"})
    ),
    "a container minimum": case(
        ["250m/375m 250Mi/500Mi"],
        [container(**WIDE)],
        [recommendation(cpu="250m", memory="100Mi")],
        limit_range(min={"cpu": "50m", "memory": "250Mi"}),
    ),
    "a pod maximum": case(
        ["200m/300m 200Mi/400Mi"] * 2,
        [container(**RATIOS), container("b", **RATIOS)],
        [USUAL, recommendation("b", cpu="250m", memory="200Mi")],
        limit_range(type="Pod", max={"cpu": "600m", "memory": "1Gi"}),
    ),
    "a pod minimum": case(
        ["120m/180m 250Mi/500Mi"] * 2,
        [container(**WIDE), container("b", **WIDE)],
        [recommendation(name, cpu="120m", memory="100Mi") for name in ("app", "b")],
        limit_range(type="Pod", min={"cpu": "100m", "memory": "500Mi"}),
    ),
    # A container that was submitted with more would be born with that.
    "rounding up to a pod minimum": three_containers((6, 28, 118), "2m", min={"cpu": "150m"}),
    "rounding down to a pod maximum": three_containers((2, 14, 62), "60m", max={"cpu": "80m"}),
    "a pod maximum beside a container with no recommendation": case(
        ["300m/300m 424Mi/424Mi", "100m/100m 600Mi/600Mi"],
        [guaranteed("app", "100m"), container("b", cpu="100m/100m", memory="600Mi/600Mi")],
        [recommendation(cpu="400m", memory="600Mi")],
        limit_range(type="Pod", max={"cpu": "400m", "memory": "1Gi"}),
    ),
    "a boost by factor": case(["500m 200Mi"], startupBoost=boost(2)),
    "a boost by quantity": case(["750m 200Mi"], **app(startupBoost=boost("500m"))),
    "a boost in mode Off": case(["200m 100Mi"], mode="Off", startupBoost=boost(2)),
    "a container in mode Off": case(["100m 100Mi"], startupBoost=boost(2), **app(mode="Off")),
    "an empty boost": case(["250m 200Mi"], startupBoost={}),
}


def written(pod):
    def size(resources, name):
        amounts = (part.as_written().get(name) for part in (resources.requests, resources.limits))
        return "/".join(filter(None, amounts))

    return [f"{size(c.resources, 'cpu')} {size(c.resources, 'memory')}" for c in pod.spec.containers]


async def workload_with_vpa(ns, name="web", recommended=(USUAL,), **vpa):
    """A ReplicaSet with no pods, to own the ones that a test submits."""
    await ns.create(objects.vpa(name, kind="ReplicaSet", **vpa))
    if recommended:
        await ns.recommend(name, *recommended)
    return await ns.create(objects.workload("ReplicaSet", name, replicas=0))


@pytest.mark.parametrize("name", SCENARIOS)
async def test_a_new_pod_gets_its_size(ns, podfit, name):
    expected, containers, recommended, limits, vpa = SCENARIOS[name]
    if limits:
        await ns.create(limits)
    owner = await workload_with_vpa(ns, recommended=recommended, **vpa)
    webhook = await start_webhook(podfit, ns)

    assert written(await admitted(ns, owner, *containers)) == expected
    assert await webhook.metric("podfit_admission_errors_total") == 0


async def test_the_patch_adds_annotations_and_keeps_everything_else(ns, podfit):
    owner = await workload_with_vpa(ns, startupBoost=boost(2))
    await start_webhook(podfit, ns)
    claiming = container()
    claiming["resources"]["claims"] = [{"name": "gpu"}]
    claiming["resources"]["requests"]["ephemeral-storage"] = "1Gi"
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    manifest = objects.pod("new", claiming, resourceClaims=claims, metadata={"annotations": {"team": "a"}})

    pod = await dry_run(ns, owned(manifest, owner))

    annotations = pod["metadata"]["annotations"]
    assert (annotations["team"], annotations["vpaObservedContainers"]) == ("a", "app")
    assert annotations["vpaUpdates"].startswith("Pod resources updated by web: container 0: ")
    assert annotations["vpaCpuStartupBoost/app"] == '{"requests":{"cpu":"100m","memory":"100Mi"},"limits":{}}'
    has_claims = await read_server_version(ns.client) >= (1, 34)  # 1.33 drops them, as their gate is off
    assert pod["spec"]["containers"][0]["resources"] == {
        **({"claims": [{"name": "gpu"}]} if has_claims else {}),
        "requests": {"cpu": "500m", "memory": "200Mi", "ephemeral-storage": "1Gi"},
    }
    again = await dry_run(ns, pod | {"metadata": pod["metadata"] | {"managedFields": None}})
    assert (again["spec"], again["metadata"]["annotations"]) == (pod["spec"], annotations)


async def test_a_native_sidecar_is_sized_and_an_init_container_is_not(ns, podfit):
    entries = [USUAL, recommendation("proxy", cpu="200m"), recommendation("setup", cpu="200m")]
    owner = await workload_with_vpa(ns, recommended=entries)
    await start_webhook(podfit, ns)
    starters = [container("setup", cpu="10m"), container("proxy", cpu="10m", restartPolicy="Always")]

    pod = await admitted(ns, owner, initContainers=starters)

    assert [c.resources.requests["cpu"] for c in pod.spec.init_containers] == [10, 200]
    assert pod.metadata.annotations["vpaObservedContainers"] == "app, proxy"


@pytest.fixture
async def injector(ns, podfit):
    """A webhook that runs after ours, and adds a Guaranteed sidecar of 300m to each pod."""

    async def inject(request):
        review = await request.json()
        patch = [{"op": "add", "path": "/spec/containers/-", "value": guaranteed("mesh", "300m")}]
        response = {"uid": review["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
        return web.Response(
            body=encode(review | {"response": response | {"patch": encode(patch)}}),
            content_type="application/json",
        )

    server = RawTestServer(inject, host="127.0.0.1")
    await server.start_server(ssl=podfit.credentials.server_context())
    webhook = {
        "name": "mesh.example.com",
        "clientConfig": {
            "url": str(server.make_url("/")),
            "caBundle": podfit.credentials.ca_file.read_bytes(),
        },
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = kinds.WEBHOOK_CONFIGURATION
    await ns.create(objects.manifest(kind.api_version, kind.name, f"{ns.name}-later", webhooks=[webhook]))
    yield
    await server.close()


@pytest.mark.parametrize(
    ("pod_maximum", "cpu", "is_boosted"), [("2", 1000, True), ("1", 700, True), ("500m", 200, False)]
)
async def test_a_pod_is_fitted_again_after_a_later_webhook_adds_a_sidecar(
    ns, podfit, injector, pod_maximum, cpu, is_boosted
):
    await ns.create(limit_range(type="Pod", max={"cpu": pod_maximum}))
    entries = [recommendation(cpu="250m"), recommendation("mesh", cpu="50m")]
    owner = await workload_with_vpa(ns, recommended=entries, startupBoost=boost(4))
    webhook = await start_webhook(podfit, ns)

    pod = convert(await ns.create(owned(objects.pod("new", guaranteed("app", "100m")), owner)), Pod)

    assert (sizes(pod), sizes(pod, container="mesh")) == ((cpu, cpu), (300, 300))
    assert (pod.metadata.annotations["vpaObservedContainers"], pod.is_boosted) == ("app", is_boosted)
    assert await webhook.metric("podfit_admission_boosted_pods_total") == 1


async def test_an_override_bounds_new_pods(ns, podfit):
    hold = Override("app", "ceiling", Amounts.of({"cpu": 150}), Amounts.of({"cpu": 250}), since=0)
    owner = await workload_with_vpa(ns, annotations={"podfit/holds": format_overrides([hold])})
    await start_webhook(podfit, ns)

    assert written(await admitted(ns, owner)) == ["150m 200Mi"]


async def test_a_changed_recommendation_reaches_new_pods_and_does_not_block_edits_of_old_ones(ns, podfit):
    await ns.create(objects.vpa("web"))
    await ns.recommend("web", cpu="250m")
    await start_webhook(podfit, ns)
    (pod,) = await ns.deploy("web", replicas=1)
    (owner,) = await ns.items(kinds.REPLICA_SET)
    owner |= {"apiVersion": "apps/v1", "kind": "ReplicaSet"}

    await ns.recommend("web", cpu="400m")

    async def follows():
        return sizes(await admitted(ns, owner)) == (400, None)

    await eventually(follows)
    await ns.patch(kinds.POD, pod.metadata.name, {"metadata": {"annotations": {"edited": "yes"}}})
    assert sizes(await ns.pod(pod.metadata.name)) == (250, None)


async def test_an_adjustment_is_counted_each_time_and_reported_once_but_never_for_a_dry_run(ns, podfit):
    await ns.create(limit_range("small", max={"cpu": "300m"}), objects.vpa("web", startupBoost=boost(10)))
    owner = await workload_with_vpa(ns, "tried", startupBoost=boost(10))
    webhook = await start_webhook(podfit, ns)
    fixed = container(cpu="100m/100m")

    assert sizes(await admitted(ns, owner, fixed)) == (300, 300)
    assert await webhook.metric("podfit_admission_trims_total") == 0

    pods = await ns.deploy("web", fixed, replicas=3)
    assert [sizes(pod) for pod in pods] == [(300, 300)] * 3
    (event,) = await eventually(lambda: vpa_events(ns))
    assert event["involvedObject"]["name"] == "web"
    assert "small" in event["message"]
    trims = json.loads(pods[0].metadata.annotations["podfit/trims"])
    assert trims == [{"reason": "BoostTrimmed", "message": event["message"]}]
    assert await webhook.metric("podfit_admission_trims_total", reason=event["reason"]) == 3
    assert await webhook.metric("podfit_admission_boosted_pods_total") == 3
    assert await webhook.metric("vpa_admission_controller_admission_pods_total", applied="true") == 4
    assert podfit.log.count("Trimmed a new pod") == 1


async def vpa_events(ns):
    return [event for event in await ns.events() if event["involvedObject"]["kind"] == kinds.VPA.name]


async def test_a_dry_run_install_decides_and_counts_but_changes_nothing(ns, podfit):
    owner = await workload_with_vpa(ns, startupBoost=boost(2))
    webhook = await podfit.start("admission", "--dry-run", "--unregister-on-exit")

    async def reviewed():
        pod = await ns.create(owned(objects.pod("", metadata={"generateName": "web-"}), owner))
        assert pod["spec"]["containers"][0]["resources"] == container()["resources"]
        assert "annotations" not in pod["metadata"]
        return await webhook.metric("vpa_admission_controller_admission_pods_total", applied="true")

    await eventually(reviewed)
    await ns.create(objects.vpa("bad", update={"minReplicas": 0}))
    assert await webhook.metric("podfit_admission_vpa_reviews_total", outcome="denied") == 1
    assert "'cpu': '500m'" in podfit.log
    assert "Would deny a VPA" in podfit.log
    (lease,) = await eventually(lambda: ns.items(kinds.LEASE))
    assert lease["metadata"]["name"] == "vpa-admission-controller-dry-run"
    assert await ns.find(kinds.WEBHOOK_CONFIGURATION, ns.name) is None

    await webhook.stop()
    assert await ns.find(kinds.WEBHOOK_CONFIGURATION, f"{ns.name}-dry-run") is None


async def test_an_unreadable_vpa_leaves_its_pods_and_the_other_vpas_alone(ns, podfit):
    broken = await workload_with_vpa(ns, "broken", **app(minAllowed={"cpu": "1e9999"}))
    sound = await workload_with_vpa(ns)
    await start_webhook(podfit, ns)

    pods = await asyncio.gather(admitted(ns, broken), admitted(ns, sound))

    assert [sizes(pod) for pod in pods] == [(100, None), (250, None)]
