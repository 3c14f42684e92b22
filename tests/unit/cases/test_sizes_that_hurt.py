"""Sizes that have hurt real programs, from the history to the webhook and the updater's plan."""

import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from recommender.history.oom import Kill
from recommender.history.tuning import Tuning
from tests.support import plans
from tests.support.learning import DAY, MIB, history_of, recommending
from tests.support.plans import LIMITS_TOO, NOW, ago, oom, outcomes, step_for
from tests.support.sizing import OPTIONS, applied, around, node, quota, shape, shapes
from updater.plan.actions import Resize
from updater.plan.boost import plan_unboost
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff, Snapshot
from vpa_core.api.meta import annotated
from vpa_core.api.pod import PodStatus
from vpa_core.sizing.create import size_new_pod, size_template
from vpa_core.state.manual_resize import given_size_to_record
from vpa_core.state.sizes import Sizes

either_history = pytest.mark.parametrize("days", [0, 8])
JAVA = ["java", "-jar", "app.jar"]
ON_NODE = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node"]}]}
PINNED = {
    "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ON_NODE]}}
}


def running(cpu, memory, name="a", pod=None, **container):
    """`container` and `pod` hold further fields of each."""
    box = objects.container(cpu=cpu, memory=memory, **container)
    return plans.pod(name, cpu=cpu, memory=memory, containers=[box], **(pod or {}))


def born(template, vpa, sizing_context=None):
    new = replace(template, spec=replace(template.spec, node_name=""), status=PodStatus())
    return applied(size_new_pod(new, vpa, sizing_context or around(), OPTIONS))


def started(new, **options):
    """A pod from `born`, on a node."""
    shown = plans.pod(**options).status
    first = replace(shown.container_statuses[0], resources=new.spec.containers[0].resources)
    return replace(
        new, spec=replace(new.spec, node_name="node"), status=replace(shown, container_statuses=(first,))
    )


def plan(vpa, *pods, **options):
    return plans.plan(vpa, *pods, working_sets={pod.metadata.name: {"app": MIB} for pod in pods}, **options)


def in_place(vpa, pod, **options):
    """The pod's size once the updater has looked at it. It is never evicted."""
    step = step_for(plan(vpa, pod, running("1m", "1Mi", "z", pod={"nodeName": "other"}), **options))
    assert type(step).__name__ in ("Resize", "Wait")
    return shapes(step.goal if isinstance(step, Resize) else pod)


def resized_by_hand(pod, cpu, memory):
    theirs = Sizes.of(running(cpu, memory)).applied_to(pod)
    return started(replace(theirs, metadata=replace(pod.metadata, generation=pod.metadata.generation + 2)))


@pytest.mark.parametrize(("days", "expected"), [(0, "100m/200m 600Mi/600Mi"), (8, "25m/200m 250Mi/250Mi")])
def test_nothing_is_lowered_until_a_day_is_known(days, expected):
    pod = running("100m/200m", "600Mi/600Mi")
    vpa = recommending(history_of(days), pod)
    assert shapes(born(pod, vpa)) == in_place(vpa, pod) == expected
    assert shapes(size_template(pod, vpa, around()).pod) == expected


def test_growth_and_the_policy_do_not_wait_for_the_learning_period():
    pod = running("100m", "600Mi")
    assert shapes(born(pod, recommending(history_of(0, cpu=500), pod))) == "587m 600Mi"
    bounds = [{"containerName": "*", "minAllowed": {"cpu": "300m"}, "maxAllowed": {"memory": "400Mi"}}]
    vpa = recommending(history_of(0), pod, policies=bounds)
    assert shapes(born(pod, vpa)) == in_place(vpa, pod) == "300m 400Mi"


def test_a_learning_pod_says_so():
    pod = running("100m", "600Mi")
    assert outcomes(plan(recommending(history_of(0), pod), pod)) == {"a": "Learning"}


@either_history
def test_a_bursty_server_keeps_its_limits(days):
    pod = running("200m/400m", "128Mi/256Mi")
    vpa = recommending(history_of(days, cpu=50), pod)
    assert shapes(born(pod, vpa)) == in_place(vpa, pod) == f"{63 if days else 200}m/400m 128Mi/256Mi"


@either_history
def test_a_raised_template_gets_what_was_written_for_a_day(days):
    old, raised = running("200m/400m", "512Mi"), running("500m/500m", "512Mi", "b")
    history, memory = history_of(days), "250Mi" if days else "512Mi"
    vpa = recommending(history, old)
    assert shapes(born(raised, vpa)) == f"500m/500m {memory}", "before the recommender has seen it"
    for hours, expected in ((0, f"500m/500m {memory}"), (23, f"500m/500m {memory}"), (25, "25m/500m 250Mi")):
        now = NOW + hours * 3600
        history.add_cpu("b", now, 1, minutes=hours * 60)
        vpa = recommending(history, raised, vpa=vpa, now=now)
        assert shapes(born(raised, vpa)) == expected


KEPT_MEMORY = {
    "Redis": ("512Mi", {"command": ["redis-server", "--maxmemory", "400mb"]}),
    "a heap that is a share of the limit": ("1Gi", {"command": ["java", "-XX:MaxRAMPercentage=70", "Main"]}),
    "a JVM whose heap is unknown": ("1Gi", {"command": JAVA}),
}


@either_history
@pytest.mark.parametrize(("memory", "container"), KEPT_MEMORY.values(), ids=KEPT_MEMORY)
def test_an_idle_runtime_keeps_its_memory(days, memory, container):
    pod = running("25m", f"{memory}/{memory}", **container)
    vpa = recommending(history_of(days), pod)
    assert shapes(born(pod, vpa)) == in_place(vpa, pod) == f"25m {memory}/{memory}"


@either_history
def test_a_jvm_keeps_its_limit_in_place_and_is_born_with_room_for_its_heap(days):
    pod = running("25m", "2Gi/2Gi", command=JAVA, env=[{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx700m"}])
    vpa = recommending(history_of(days), pod)
    assert in_place(vpa, pod) == "25m 2Gi/2Gi"
    assert shapes(born(pod, vpa)) == ("25m 956Mi/956Mi" if days else "25m 2Gi/2Gi")


@pytest.mark.parametrize(
    ("annotation", "memory"), [("jvm", "2Gi"), ("app=jvm:1Gi", "1280Mi"), ("other=jvm", "250Mi")]
)
def test_an_annotation_names_a_runtime_that_the_pod_hides(annotation, memory):
    pod = running("25m", "2Gi/2Gi")
    vpa = recommending(history_of(8), pod, annotations={"podfit/runtime": annotation})
    assert shapes(born(pod, vpa)) == f"25m {memory}/{memory}"


@either_history
def test_a_limit_that_the_process_has_read_is_not_lowered_in_place(days):
    variable = {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}
    pod = running("25m", "600Mi/600Mi", env=[variable])
    assert in_place(recommending(history_of(days), pod), pod) == "25m 600Mi/600Mi"


def test_a_falling_limit_stays_above_a_peak_that_the_percentile_ignores():
    pod, history = running("25m", "4Gi/4Gi"), history_of(8, memory=300 * MIB)
    history.add_memory("one-replica", NOW - 6 * DAY, 1000 * MIB, Tuning())
    vpa = recommending(history, pod)
    assert vpa.recommendation_for("app").target["memory"] < 400 * MIB
    assert shapes(born(pod, vpa)) == in_place(vpa, pod) == "25m 1333Mi/1333Mi"


@either_history
def test_a_size_that_a_person_gave_stays_for_a_day(days):
    template = running("25m", "512Mi/512Mi")
    vpa = recommending(history_of(days), template)
    small = started(born(template, vpa))
    pod = resized_by_hand(annotated(small, given_size_to_record(small, small)), "25m", "600Mi/600Mi")
    pod = annotated(pod, step_for(plan(vpa, pod)).annotations)
    assert in_place(vpa, pod, now=NOW + DAY - 1) == "25m 600Mi/600Mi"
    assert plan(vpa, pod).review_at == NOW + DAY
    pod = annotated(pod, step_for(plan(vpa, pod, now=NOW + DAY)).annotations)
    assert in_place(vpa, pod, now=NOW + DAY) == ("25m 250Mi/250Mi" if days else "25m 600Mi/600Mi")


def test_no_eviction_takes_a_persons_size_away():
    vpa = plans.vpa("Recreate", cpu="500m")
    pod = resized_by_hand(running("100m", "100Mi"), "100m", "1Gi")
    pod = annotated(pod, {"podfit/original-resources": '{"containers":{"app":{"requests":{"cpu":"100m"}}}}'})
    pod = annotated(pod, step_for(plan(vpa, pod)).annotations)
    assert outcomes(plan(vpa, pod, running("500m", "100Mi", "z")))["a"] == "ManualResize"


@either_history
@pytest.mark.parametrize("policies", [(), LIMITS_TOO])
@pytest.mark.parametrize("boost", [{}, {"startupBoost": objects.boost(3)}])
def test_a_slow_starter_has_its_submitted_cpu_until_it_is_ready(days, policies, boost):
    template = running("250m/250m", "250Mi/250Mi")
    vpa = recommending(history_of(days), template, policies=policies, **boost)
    pod = started(born(template, vpa), ready=False)

    def cpu_after(step):
        return getattr(step, "goal", pod).spec.containers[0].resources.limits["cpu"]

    assert pod.spec.containers[0].resources.limits["cpu"] >= 250
    assert cpu_after(plan_unboost(pod, vpa, around(), Policy(), None, NOW + DAY)) == 250
    assert cpu_after(step_for(plan(vpa, pod))) >= 250
    if pod.is_boosted:
        assert cpu_after(plan_unboost(pod, vpa, around(), Policy(), NOW, NOW)) == (
            25 if days and policies else 250
        )


def test_a_cpu_limit_that_could_not_be_given_back_is_not_lowered():
    template = running("250m/500m", "250Mi", restart_for=["cpu"])
    vpa = recommending(history_of(8), template, policies=LIMITS_TOO)
    assert shapes(born(template, vpa)) == "25m/500m 250Mi"


def ended(reason, waiting=False, restarts=1):
    end = {"reason": reason, "exitCode": 137, "startedAt": ago(20), "finishedAt": ago(10)}
    state = {"waiting": {"reason": "CrashLoopBackOff"}} if waiting else {"running": {}}
    return {"lastState": {"terminated": end}, "state": state, "restartCount": restarts}


HARMS = {
    "an OOM kill": (oom(waiting=True), {}),
    "a crash loop": (ended("Error", waiting=True), {}),
    "a failed start": (ended("Error"), {"startupProbe": {"tcpSocket": {"port": 80}}}),
}


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "InPlace", "Initial"])
@pytest.mark.parametrize("harm", HARMS)
def test_harm_takes_a_pod_back_in_one_step_and_spares_the_next(harm, mode):
    status, container = HARMS[harm]
    template = running("500m", "1500Mi/1500Mi", **container)
    vpa = recommending(history_of(8, memory=100 * MIB), template, mode=mode)
    pod = started(born(template, vpa), ready=False, status=status)
    assert shapes(pod) == "25m 250Mi/250Mi"
    found = plan(vpa, pod)
    step = step_for(found)
    assert (shapes(step.goal), step.reason, step.is_urgent) == (shapes(template), "ShrinkUndone", True)
    assert harm in step.message
    assert shapes(born(template, annotated(vpa, found.annotations))) == shapes(template)


def test_in_mode_recreate_a_harmed_pod_is_replaced_at_its_submitted_size():
    template = running("25m", "1500Mi/1500Mi")
    vpa = recommending(history_of(8), template, mode="Recreate")
    step = step_for(plan(vpa, started(born(template, vpa), ready=False, status=oom(waiting=True))))
    assert (type(step).__name__, step.reason) == ("Evict", "ShrinkUndone")
    assert "limit 250Mi -> 1500Mi" in step.message


def test_one_restart_is_no_harm():
    template = running("25m", "1500Mi/1500Mi")
    vpa = recommending(history_of(8), template)
    assert not plan(vpa, started(born(template, vpa), ready=False, status=ended("Error"))).overrides


def test_no_growth_cap_applies_beneath_the_submitted_size():
    template, history = running("25m", "1500Mi/1500Mi"), history_of(8)
    history.add_kill(Kill("a", "a", NOW + 1, limit=250 * MIB, submitted_limit=1500 * MIB), Tuning())
    assert shapes(born(template, recommending(history, template))) == "25m 1500Mi/1500Mi"
    history.add_kill(Kill("b", "b", NOW + 2, limit=1500 * MIB, submitted_limit=1500 * MIB), Tuning())
    assert (
        born(template, recommending(history, template)).spec.containers[0].resources.limits["memory"]
        > 2000 * MIB
    )


def test_where_max_allowed_holds_the_request_a_rescue_keeps_the_ratio():
    pod = running("200m", "100Mi/1000Mi", pod={"status": oom(waiting=True), "ready": False})
    vpa = plans.vpa(memory="300Mi", policies=[{"containerName": "*", "maxAllowed": {"memory": "300Mi"}}])
    assert in_place(vpa, pod) == "200m 300Mi/3000Mi"


def test_a_larger_request_is_not_more_memory():
    pod = running("200m", "100Mi/500Mi", pod={"status": oom(waiting=True), "ready": False})
    options = {"memory": "500Mi", "policies": [{"containerName": "*", "controlledValues": "RequestsOnly"}]}
    assert (
        "restartsAtRescue" not in step_for(plan(plans.vpa(**options), pod)).annotations["podfit/last-resize"]
    )
    assert outcomes(plan(plans.vpa("Recreate", **options), pod)) == {"a": "EvictionWithoutGain"}


@either_history
def test_the_pod_minimum_leaves_a_small_server_alone(days):
    pods = [running("10m", "32Mi", name) for name in "ab"]
    vpa = recommending(history_of(days, memory=2 * MIB), *pods, mode="Recreate")
    assert set(outcomes(plan(vpa, *pods, now=NOW + DAY)).values()) == {"Settled"}
    assert shapes(born(pods[0], vpa)) == "10m 32Mi"


def test_a_request_that_does_not_cover_its_use_does_grow():
    pod = running("10m", "32Mi")
    assert shapes(born(pod, recommending(history_of(8, memory=100 * MIB), pod))) == "10m 250Mi"


@either_history
@pytest.mark.parametrize(("growth", "cpu"), [({}, "150m"), ({"podfit/growth": "any"}, "1168m")])
@pytest.mark.parametrize("placement", [{"affinity": PINNED}, {}])
def test_a_new_pod_of_high_priority_takes_only_the_free_room(days, growth, cpu, placement):
    template = running("100m", "250Mi", pod={"priority": 1000, **placement})
    vpa = recommending(history_of(days, cpu=1000), template, mode="Recreate", annotations=growth)
    crowded = around(node("node", free={"cpu": "150m"}, lowest_priority=0))
    assert shapes(born(template, vpa, crowded)) == f"{cpu} 250Mi"


def test_no_pod_is_evicted_if_its_replacement_would_preempt():
    pods = [running("500m", "100Mi", name, pod={"priority": 1000}) for name in "ab"]
    found = plan(plans.vpa("Recreate"), *pods, nodes=plans.room(free_cpu="50m", lowest_priority=0))
    assert set(outcomes(found).values()) == {"ReplacementWouldPreempt"}


@either_history
@pytest.mark.parametrize(("priority", "cpu"), [(2_000_001_000, "150m"), (1000, "1168m")])
def test_a_critical_pod_grows_only_into_free_room(days, priority, cpu):
    pod, history = running("100m", "250Mi", pod={"priority": priority}), history_of(days, cpu=1000)
    history.add_cpu("gone", NOW + 600, 1000)
    vpa = recommending(history, pod)
    assert in_place(vpa, pod, nodes=plans.room(free_cpu="50m")) == f"{cpu} 250Mi"


def test_a_lone_pod_is_resized_if_that_restarts_nothing():
    assert outcomes(plan(plans.vpa(), running("100m", "100Mi"))) == {"a": "Resize"}
    assert outcomes(plan(plans.vpa(), running("100m", "100Mi", restart_for=["cpu"]))) == {
        "a": "BelowMinReplicas"
    }


def test_a_limit_that_an_earlier_release_lowered_is_raised_in_place_and_costs_no_eviction():
    submitted = '{"containers":{"app":{"requests":{"cpu":"1","memory":"100Mi"},"limits":{"cpu":"2"}}}}'
    pod = running("200m/400m", "100Mi", pod={"annotations": {"podfit/original-resources": submitted}})
    assert in_place(plans.vpa(), pod) == "200m/2 100Mi"
    assert outcomes(plan(plans.vpa("Recreate"), pod, plans.settled()))["a"] == "Settled"


def test_a_floor_is_set_while_the_undo_is_still_under_way():
    hurt = plans.pod(
        memory="100Mi/100Mi", annotations=plans.resized(60, memory="1Gi/1Gi"), status=oom(finished=10)
    )
    backoffs = {"a-uid": Backoff(Reason.RESIZING, "a request is under way", None, may_be_disrupted=True)}
    found = plan(plans.vpa(cpu="100m"), hurt, plans.pod("b", memory="1Gi/1Gi"), backoffs=backoffs)
    assert outcomes(found) == {"a": "Resizing", "b": "Settled"}


@pytest.mark.parametrize(("cpu", "outcome"), [("3", "Evict"), ("9", "ReplacementUnschedulable")])
def test_the_only_pod_is_not_evicted_for_a_size_that_no_node_has_room_for(cpu, outcome):
    vpa = plans.vpa("Recreate", cpu=cpu, update={"minReplicas": 1})
    assert outcomes(plan(vpa, running("100m", "100Mi"), nodes=plans.room())) == {"a": outcome}


@pytest.mark.parametrize(("days", "expected"), [(0, "2 2Gi"), (8, "25m 250Mi")])
def test_a_pod_level_request_waits_for_the_learning_period_too(days, expected):
    pod = running(None, None, pod={"resources": objects.resources("2", "2Gi")})
    new = born(pod, recommending(history_of(days), pod), around(server_version=(1, 36)))
    assert shape(new.spec.resources) == expected


def killed_at_a_smaller_size(mode="InPlaceOrRecreate", **annotations):
    template = running("25m", "1500Mi/1500Mi", pod={"annotations": annotations})
    vpa = recommending(history_of(8), template, mode=mode)
    return vpa, started(born(template, vpa), ready=False, status=oom(waiting=True))


def test_a_share_of_the_quota_does_not_stand_in_the_way_of_an_undo():
    vpa, pod = killed_at_a_smaller_size()
    limit = quota({"limits.memory": "4Gi"}, {"limits.memory": "500Mi"})
    snapshot = Snapshot(vpa=vpa, pods=[pod], sizing_context=around(limit, pod, replicas=2, surge=1))
    assert shapes(step_for(plan_workload(snapshot, Policy(), NOW)).goal) == "25m 1500Mi/1500Mi"


def test_a_harmed_pod_that_may_not_be_evicted_is_resized_in_mode_recreate_too():
    vpa, pod = killed_at_a_smaller_size("Recreate", **{"karpenter.sh/do-not-disrupt": "true"})
    assert shapes(step_for(plan(vpa, pod)).goal) == "25m 1500Mi/1500Mi"


def test_a_persons_resize_of_the_cpu_does_not_hide_harm_from_our_memory_limit():
    vpa, pod = killed_at_a_smaller_size()
    theirs = resized_by_hand(pod, "1", "250Mi/250Mi")
    theirs = annotated(theirs, step_for(plan(vpa, theirs)).annotations)
    assert in_place(vpa, started(theirs, ready=False, status=oom(waiting=True))) == "1 1500Mi/1500Mi"


@pytest.mark.parametrize("code", [0, 137, 255])
def test_the_end_of_a_long_run_is_no_failed_start(code):
    template = running("25m", "1500Mi/1500Mi", startupProbe={"tcpSocket": {"port": 80}})
    vpa, end = (
        recommending(history_of(8), template),
        {"exitCode": code, "startedAt": ago(DAY), "finishedAt": ago(4)},
    )
    status = {"lastState": {"terminated": end}, "restartCount": 2}
    assert not plan(vpa, started(born(template, vpa), ready=False, status=status)).overrides


@pytest.mark.parametrize(
    ("memory", "expected"), [("512Mi/512Mi", "1333Mi/1333Mi"), ("400Mi/512Mi", "/1333Mi")]
)
def test_a_new_pod_stays_above_the_peak_where_its_siblings_have_outgrown_the_template(memory, expected):
    template, history = running("25m", memory), history_of(8, memory=300 * MIB)
    history.add_memory("one-replica", NOW - 6 * DAY, 1000 * MIB, Tuning())
    new = born(template, recommending(history, template), around(running("25m", "2Gi/2Gi", "grown")))
    assert shapes(new).endswith(expected)


def test_a_heap_that_is_a_share_of_the_limit_does_not_drive_the_limit_up():
    template = running("25m", "1Gi/2Gi", command=["java", "-XX:MaxRAMPercentage=70", "Main"])
    assert shapes(born(template, plans.vpa(cpu="25m", memory="1900Mi"))) == "25m 1900Mi/2Gi"
    assert in_place(plans.vpa(cpu="25m", memory="3Gi"), template) == "25m 3Gi/3Gi"


def test_the_end_of_a_boost_leaves_the_cpu_that_a_person_gave():
    template = running("250m/250m", "250Mi")
    vpa = recommending(history_of(8), template, startupBoost=objects.boost(3))
    pod = annotated(born(template, vpa), {"podfit/given-size": None})
    step = plan_unboost(resized_by_hand(pod, "2/2", "250Mi"), vpa, around(), Policy(), None, NOW)
    assert (shapes(step.goal), step.containers) == ("2/2 250Mi", {"app"})
    assert "podfit/manual-resize" in step.annotations


def test_what_upstream_gave_a_pod_is_not_taken_for_a_raised_template():
    theirs = running("1", "250Mi", pod={"annotations": {"vpaUpdates": "container 0: cpu request"}})
    assert in_place(recommending(history_of(8), theirs, running("100m", "250Mi", "b")), theirs) == "25m 250Mi"
