"""The demo's script. Each scene sets the stage, then waits for podfit; it changes no pod's size itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from podfit.demo.narrator import requests_in_force
from podfit.demo.stage import NotSeen, Stage
from podfit.sandbox import objects
from podfit.sandbox.objects import Json
from recommender.explain import LOW_CONFIDENCE
from vpa_core.api.meta import find_condition
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.policy.fields import LEARNING_PERIOD

FAILURES = "vpa_updater_failed_in_place_update_attempts_total"
EVICTIONS = "vpa_updater_evicted_pods_total"
TIMEOUT_SECONDS = 3

EVICT_LONE_POD = {"minReplicas": 1}
CPU_ONLY = ({"containerName": "*", "controlledResources": [CPU]},)
SHOP_MILLICORES, BOOST_FACTOR, RUSH_MILLICORES = 200, 4, 500
BLOG_REQUEST, BLOG_LIMIT, BLOG_MILLICORES = 1000, 2000, 100
SHORT_LEARNING = "3s"
BUSY_MILLICORES = 1200


@dataclass(frozen=True)
class Fallback:
    title: str
    story: str
    app: str
    reason: str
    node_cpu: str = "4"
    neighbour_cpu: str | None = None
    container: Json = field(default_factory=lambda: objects.container(cpu="200m", memory=None))
    kubelet_answer: str = "real"
    resizes_denied: bool = False


FALLBACKS = (
    Fallback("Infeasible", "The target is larger than the node.", "search", "InPlaceUpdateInfeasible", "1"),
    Fallback(
        "Deferred",
        "The node is large enough, but a neighbour has the room.",
        "cart",
        "InPlaceUpdateDeferredTimeout",
        neighbour_cpu="3500m",
    ),
    Fallback(
        "stuck",
        "The kubelet accepts the resize and never finishes it.",
        "mail",
        "InPlaceUpdateStuck",
        kubelet_answer="in-progress",
    ),
    Fallback(
        "Error",
        "The runtime fails to apply the resize.",
        "feed",
        "InPlaceUpdateError",
        kubelet_answer="error",
    ),
    Fallback(
        "QoS class",
        "Any request would change a BestEffort pod's class, so no resize is tried.",
        "thumbs",
        "InPlaceUpdateQoSChange",
        container=objects.container(cpu=None, memory=None),
    ),
    Fallback(
        "refused",
        "A cluster policy forbids resizing this pod, but a new one would be accepted.",
        "orders",
        "InPlaceUpdateRefused",
        resizes_denied=True,
    ),
)


async def play(stage: Stage) -> None:
    # The API server takes a moment to enforce a policy, so it goes in well before its scene.
    await stage.namespace.create(*_deny_resizes([scene.app for scene in FALLBACKS if scene.resizes_denied]))
    pod = await _boost(stage)
    await _unboost(stage, pod)
    await _resize(stage, pod)
    await _shrink(stage, await _learn(stage))
    for scene in FALLBACKS:
        await _fall_back(stage, scene)


async def _boost(stage: Stage) -> Pod:
    story = f"shop asks for {SHOP_MILLICORES}m CPU; its VPA gives it {BOOST_FACTOR}x to start."
    stage.narrator.open_scene("Startup boost", story)
    await stage.namespace.create(objects.vpa("shop", startupBoost=objects.boost(BOOST_FACTOR, 3)))
    # Once it is counted, the caches that the webhook shares have the VPA.
    await stage.see_counted("vpa_recommender_vpa_objects_count")
    app = objects.container(cpu=f"{SHOP_MILLICORES}m", memory="256Mi")
    await stage.namespace.create(objects.deployment("shop", app, replicas=1, behaviour={"ready_seconds": 2}))
    boosted = SHOP_MILLICORES * BOOST_FACTOR
    pod = await stage.see("a boosted pod to turn Ready", "shop", lambda p: p.is_ready and _cpu(p) == boosted)
    stage.narrator.close_scene(f"Started with {boosted}m CPU")
    return pod


async def _unboost(stage: Stage, pod: Pod) -> None:
    stage.narrator.open_scene("Unboost", "The boost ends once the pod has been Ready for 3 s.")
    await stage.see(
        "the unboost", "shop", lambda p: _is_same(p, pod) and _cpu(p) == SHOP_MILLICORES and not p.is_boosted
    )
    stage.narrator.close_scene("Same pod, no restart")


async def _resize(stage: Stage, pod: Pod) -> None:
    story = f"Traffic arrives: shop uses {RUSH_MILLICORES}m CPU and 400Mi. Growth does not wait."
    stage.narrator.open_scene("Grow in place", story)
    await stage.namespace.use(pod.metadata.name, cpu=f"{RUSH_MILLICORES}m", memory="400Mi")
    await stage.see("the resize", "shop", lambda p: _is_same(p, pod) and _cpu(p) >= RUSH_MILLICORES)
    stage.narrator.close_scene("Same pod, no restart")


async def _learn(stage: Stage) -> Pod:
    story = f"blog asks for {BLOG_REQUEST}m CPU and uses {BLOG_MILLICORES}m, but its VPA is new."
    stage.narrator.open_scene("Learn first", story)
    app = objects.container(cpu=f"{BLOG_REQUEST}m/{BLOG_LIMIT}m")
    behaviour = {"usage": f"cpu={BLOG_MILLICORES}m,memory=50Mi"}
    await stage.namespace.create(objects.deployment("blog", app, replicas=1, behaviour=behaviour))
    pod = await stage.see("the pod to turn Ready", "blog", lambda pod: pod.is_ready)
    await stage.namespace.create(objects.vpa("blog", policies=CPU_ONLY))
    # The bound passes the request several samples earlier, so the updater has had its chance to act.
    vpa = await stage.see_vpa(
        "the request to be far out of range", "blog", lambda vpa: 0 < _upper_bound(vpa) < BLOG_REQUEST / 3
    )
    learning = find_condition(vpa.status.conditions, LOW_CONFIDENCE)
    if learning is None:
        raise NotSeen(f"The new VPA has no condition {LOW_CONFIDENCE}.")
    stage.narrator.say("recommender", f"{LOW_CONFIDENCE}: {learning.message}")
    await stage.see(
        "the pod to keep its size", "blog", lambda p: _is_same(p, pod) and _cpu(p) == BLOG_REQUEST
    )
    stage.narrator.close_scene("Nothing is lowered until there is a day of history")
    return pod


async def _shrink(stage: Stage, pod: Pod) -> None:
    story = "The demo cannot wait a day, so it cuts blog's learning short."
    stage.narrator.open_scene("Shrink in place", story)
    stage.narrator.say("demo", f"annotates the VPA with {LEARNING_PERIOD.annotation}: {SHORT_LEARNING}")
    shortened = {"metadata": {"annotations": {LEARNING_PERIOD.annotation: SHORT_LEARNING}}}
    await stage.namespace.patch(kinds.VPA, "blog", shortened)
    await stage.see(
        "a lower request under the same limit",
        "blog",
        lambda p: _is_same(p, pod) and _cpu(p) < BLOG_REQUEST and _cpu_limit(p) == BLOG_LIMIT,
    )
    stage.narrator.close_scene(f"Same pod, no restart, and its limit is still {BLOG_LIMIT}m")


async def _fall_back(stage: Stage, scene: Fallback) -> None:
    stage.narrator.open_scene(f"Fallback: {scene.title}", scene.story)
    namespace, app = stage.namespace, scene.app
    node = await namespace.create(objects.node(f"{app}-node-1", scene.node_cpu, pool=app))
    if scene.neighbour_cpu:
        neighbour = objects.container(cpu=scene.neighbour_cpu)
        await namespace.create(objects.pod("neighbour", neighbour, on=node, nodeName=f"{app}-node-1"))
    behaviour = {"usage": f"cpu={BUSY_MILLICORES}m,memory=100Mi", "resize": scene.kubelet_answer}
    await namespace.create(objects.deployment(app, scene.container, replicas=1, on=node, behaviour=behaviour))
    first = await stage.see("the pod to turn Ready", app, lambda pod: pod.is_ready)

    spare = objects.node(f"{app}-node-2", pool=app)
    await namespace.create(spare, objects.vpa(app, policies=CPU_ONLY, update=EVICT_LONE_POD))
    await stage.see(
        "the pod to be replaced by a larger one",
        app,
        lambda pod: pod.key != first.key and pod.is_ready and _cpu(pod) >= BUSY_MILLICORES,
    )
    await stage.see_event(first, scene.reason)
    await stage.see_counted(FAILURES, vpa_name=app, reason=scene.reason)
    await stage.see_counted(EVICTIONS, vpa_name=app)
    stage.narrator.close_scene("Replaced at the right size")


def _deny_resizes(apps: Sequence[str]) -> list[Json]:
    api, name = "admissionregistration.k8s.io/v1", "no-resizes"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/resize"]}
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "objectSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]},
        },
        "validations": [{"expression": "false", "message": "this pod may not be resized"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        objects.manifest(api, "ValidatingAdmissionPolicy", name, spec=policy),
        objects.manifest(api, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _cpu(pod: Pod) -> int:
    return requests_in_force(pod).get(CPU, 0)


def _cpu_limit(pod: Pod) -> int:
    limit: int = pod.effective_resources(pod.spec.containers[0]).limits.get(CPU, 0)
    return limit


def _upper_bound(vpa: Vpa) -> int:
    entry = vpa.recommendation_for("app")
    return entry.upper_bound.get(CPU, 0) if entry else 0


def _is_same(pod: Pod, earlier: Pod) -> bool:
    """The same pod, and never restarted."""
    restarts = sum(status.restart_count for status in pod.status.container_statuses)
    return pod.metadata.uid == earlier.metadata.uid and restarts == 0
