"""How the webhook and the updater apply the sizes of groups."""

import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support import plans
from tests.support.hints import hinted
from tests.support.sizing import (
    around,
    born,
    box,
    limit_range,
    node,
    owned,
    pod,
    running,
    shapes,
    target,
    vpa,
)
from updater.plan.actions import Resize
from vpa_core.api.codec import convert
from vpa_core.api.meta import Condition, Labels, Ref, annotated
from vpa_core.api.neighbours import Hpa
from vpa_core.sizing.create import size_replacement, size_template
from vpa_core.sizing.groups import group_key, kind_key
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.state.hints import Hint
from vpa_core.state.originals import ORIGINALS_ANNOTATION
from vpa_core.state.pod_sizes import POD_SIZES, Column, PodSizes
from vpa_core.state.rescues import RESCUES_ANNOTATION, Rescue, format_rescues

MI = 2**20
OPTIONS = SizingOptions()
ROOMY = box("500m/1", "1000Mi/2000Mi")
BIG, TINY = node("a-big-node", "64", "256Gi"), node("a-tiny-node", "4", "16Gi")


def scoped(needs, scope="pod", *, base=None, hint=None, **memory):
    """`needs` gives each group's millicores and mebibytes."""
    cpu, mebibytes = zip(*needs.values(), strict=True)
    columns = {"cpu": Column(cpu, 25), "memory": Column(tuple(n * MI for n in mebibytes), 250 * MI, **memory)}
    condition = PodSizes(1, scope, tuple(needs), {"app": columns}).as_condition()
    return with_condition(hinted(base or vpa(target("1", "1000Mi")), hint or Hint()), condition)


def with_condition(autoscaler, condition):
    conditions = (*autoscaler.status.conditions, condition)
    return replace(autoscaler, status=replace(autoscaler.status, conditions=conditions))


def replica(ordinal, container=ROOMY, kind="StatefulSet", **spec):
    return owned(pod(container, name=f"web-{ordinal}", **spec), kind)


def daemon(on, kind="DaemonSet"):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on.node.metadata.name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return owned(pod(ROOMY, name="", affinity={"nodeAffinity": required}), kind)


SHARDS = {"0": (1500, 1200), "1": (100, 300), "2": (100, 0), "3": (3000, 2500)}


@pytest.mark.parametrize(
    ("ordinal", "container", "expected"),
    [
        (0, ROOMY, "1500m/2 1200Mi/2000Mi"),
        (1, ROOMY, "100m/2 300Mi/2000Mi"),
        (2, ROOMY, "100m/2 1000Mi/2000Mi"),
        (3, box("500m/1", "1000Mi"), "3/3 2500Mi"),
        (9, ROOMY, "1/2 1000Mi/2000Mi"),
        (1, box("2/4", "2000Mi/3000Mi"), "100m/4 300Mi/3000Mi"),
        (1, box("500m", "500Mi/500Mi"), "100m 1000Mi/1000Mi"),
        (1, box("500m/500m", "500Mi/500Mi"), "1/1 1000Mi/1000Mi"),
        (0, box("500m/500m", "500Mi/500Mi"), "1500m/1500m 1200Mi/1200Mi"),
    ],
)
def test_requests_differ_and_limits_are_the_workloads(ordinal, container, expected):
    autoscaler, submitted = scoped(SHARDS), replica(ordinal, container)
    created = born(submitted, autoscaler)
    resized = size_running_pod(running(submitted), autoscaler, around(), OPTIONS).pod
    assert shapes(created) == shapes(resized) == expected
    assert shapes(size_replacement(created, autoscaler, around(), OPTIONS).pod) == shapes(created)
    assert shapes(size_running_pod(created, autoscaler, around(), OPTIONS).pod) == shapes(created)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (daemon(BIG), "2/2 1200Mi/2000Mi"),
        (daemon(TINY), "100m/2 300Mi/2000Mi"),
        (daemon(node("another", "8", "32Gi")), "1/2 1000Mi/2000Mi"),
        (daemon(TINY, "ReplicaSet"), "1/2 1000Mi/2000Mi"),
    ],
    ids=["its node", "its peers", "no peers", "no DaemonSet"],
)
def test_a_daemon_is_sized_before_it_is_scheduled(new, expected):
    autoscaler = scoped({group_key("a-big-node"): (2000, 1200), kind_key(TINY.node): (100, 300)})
    assert shapes(born(new, autoscaler, around(BIG, TINY, node("another", "8", "32Gi")))) == expected


def test_a_label_is_known_from_the_selector_or_else_once_the_pod_has_a_node():
    labelled = replace(BIG.node, metadata=replace(BIG.node.metadata, labels=Labels.parse({"pool": "batch"})))
    autoscaler, context = scoped({"batch": (100, 300)}, "pool"), around(replace(BIG, node=labelled))
    selecting = replica(0, kind="ReplicaSet", nodeSelector={"pool": "batch"})
    assert shapes(born(selecting, autoscaler, context)) == "100m/2 300Mi/2000Mi"
    anywhere = running(born(replica(0, kind="ReplicaSet"), autoscaler, context), on="a-big-node")
    assert shapes(anywhere) == "1/2 1000Mi/2000Mi"
    assert shapes(size_running_pod(anywhere, autoscaler, context, OPTIONS).pod) == "100m/2 300Mi/2000Mi"


@pytest.mark.parametrize(
    ("container", "killed", "other"),
    [
        (box("1", "500Mi/1000Mi"), "1 1400Mi/1400Mi", "1 500Mi/1000Mi"),
        (box("1", "250Mi/1000Mi"), "1 1400Mi/1400Mi", "1 500Mi/1000Mi"),
        (box("1/1", "500Mi/500Mi"), "1/1 1400Mi/1400Mi", "1/1 500Mi/500Mi"),
    ],
)
def test_a_kill_enlarges_only_its_replica(container, killed, other):
    hint, base = Hint(is_oom_floor=True, lowest_limit=1300 * MI), vpa(target("1", "1400Mi"))
    autoscaler = scoped({"0": (0, 1400)}, base=base, hint=hint, killed=(0,), without_kills=500 * MI)
    victim = running(replica(0, container), killed=["app"])
    raised = size_running_pod(victim, autoscaler, around(), OPTIONS, oom_killed=["app"]).pod
    assert shapes(raised) == shapes(born(replica(0, container), autoscaler)) == killed
    bystander = running(replica(1, container))
    assert shapes(size_running_pod(bystander, autoscaler, around(raised), OPTIONS).pod) == other
    assert shapes(born(replica(1, container), autoscaler, around(raised))).split()[1].startswith("500Mi")


@pytest.mark.parametrize(("present", "expected"), [("500m/1", "100m/1"), ("800m/2", "800m/2")])
def test_a_rescue_holds_the_request_of_only_the_replica_that_was_raised(present, expected):
    rescue = Rescue("app", "cpu", "CPUStarved", at=1, before=1000, request=800, limit=2000, until=2**32)
    rescued = annotated(vpa(target("500m")), {RESCUES_ANNOTATION: format_rescues([rescue])})
    autoscaler, before = scoped(SHARDS, base=rescued), running(replica(1, box(present, None)))
    resized = size_running_pod(before, autoscaler, around(), OPTIONS).pod
    assert shapes(resized) == f"{expected} -"


def test_the_pod_minimum_enlarges_no_replica_and_holds_back_none():
    autoscaler = scoped({"0": (900, 0), "1": (5, 0)}, base=vpa(target("25m")), hint=Hint(enough=5))
    assert [shapes(born(replica(n, box("10m/2", None)), autoscaler)) for n in (0, 1)] == [
        "900m/2 -",
        "10m/2 -",
    ]


def test_the_other_rules_still_apply():
    learning = scoped(SHARDS, hint=Hint(learning_until=1))
    assert shapes(born(replica(1), learning)) == "500m/2 1000Mi/2000Mi"
    bounded = vpa(
        target("1", "1000Mi"), policy={"minAllowed": {"cpu": "200m"}, "maxAllowed": {"cpu": "1200m"}}
    )
    assert [shapes(born(replica(n), scoped(SHARDS, base=bounded)))[:7] for n in (0, 1)] == [
        "1200m/2",
        "200m/2 ",
    ]
    assert shapes(size_template(replica(1), scoped(SHARDS), around()).pod) == "1/2 1000Mi/2000Mi"


def test_a_resource_that_an_hpa_scales_on_has_one_size():
    metric = {
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}},
    }
    hpa = convert(
        objects.manifest(
            "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"maxReplicas": 5, "metrics": [metric]}
        ),
        Hpa,
    )
    assert shapes(born(replica(1), scoped(SHARDS), around(hpas=[hpa]))) == "500m/1 300Mi/2000Mi"


@pytest.mark.parametrize(
    "message",
    [
        "",
        "{",
        "AAAA",
        "é",
        '{"version":2}',
        '{"version":1,"scope":"pod","groups":["1"],"containers":{"app":{"cpu":{}}}}',
    ],
)
def test_sizes_that_cannot_be_read_leave_the_workloads(message):
    autoscaler = with_condition(
        hinted(vpa(target("1", "1000Mi")), Hint()), Condition(POD_SIZES, "True", "", message)
    )
    assert shapes(born(replica(1), autoscaler)) == "1/2 1000Mi/2000Mi"


def test_sizes_that_another_recommender_left_behind_are_ignored():
    autoscaler = scoped(SHARDS)
    taken_over = replace(autoscaler.status, recommendation=vpa(target("2", "1000Mi")).status.recommendation)
    assert shapes(born(replica(1), replace(autoscaler, status=taken_over))) == "2/4 1000Mi/2000Mi"


def member(ordinal, **options):
    return plans.pod(f"web-{ordinal}", owner=Ref("apps/v1", "StatefulSet", "web"), **options)


def test_a_small_replicas_limit_follows_the_workloads_target_up():
    small = member(1, cpu="100m/200m", memory="300Mi")
    step = plans.step_for(plans.plan(scoped(SHARDS), small, replicas=3), "web-1")
    assert shapes(step.goal) == "100m/2 300Mi"


def test_a_limit_that_a_limit_range_holds_is_left_alone():
    autoscaler, context = scoped(SHARDS), around(limit_range(max={"cpu": "1200m"}))
    created = born(replica(1), autoscaler, context)
    assert shapes(created) == "100m/1200m 300Mi/2000Mi"
    assert size_running_pod(created, autoscaler, context, OPTIONS).pod is created


@pytest.mark.parametrize(("victims", "bystander_grows"), [(1, False), (10, False), (11, True)])
def test_a_kill_of_a_shrunk_replica_puts_back_only_its_own_size(victims, bystander_grows):
    submitted = {"containers": {"app": objects.resources("1/2", "1000Mi/2000Mi")}}
    shrunk = {"cpu": "100m/2", "memory": "300Mi/2000Mi", "annotations": {ORIGINALS_ANNOTATION: submitted}}
    killed = [member(n, status=plans.oom(), **shrunk) for n in range(1, victims + 1)]
    autoscaler = scoped({str(n): (100, 300) for n in range(12)})
    plan = plans.plan(autoscaler, member(0, **shrunk), *killed)
    assert shapes(plans.step_for(plan, "web-1").goal).startswith("1/2 1000Mi")
    assert isinstance(plans.step_for(plan, "web-0"), Resize) == bystander_grows
