import pytest
from msgspec.structs import replace

from tests.support.plans import (
    LIMITS_TOO,
    NOW,
    condition,
    oom,
    outcomes,
    plan,
    pod,
    resized,
    room,
    sizes_record,
    step_for,
    vpa,
)
from tests.support.sizing import MIB, born, reasons, shapes
from updater.plan.policy import Policy
from updater.plan.snapshot import Neighbour
from vpa_core.api.meta import annotated
from vpa_core.state.records import format_record

SKIP = Policy(skip_budget=True)
SMALL = vpa(cpu="100m")


def unready(since):
    return [condition("Ready", since=since, status="False")]


def requests(step):
    return dict(step.goal.spec.containers[0].resources.requests)


@pytest.mark.parametrize(
    ("the_pod", "reason"),
    [
        (pod(annotations=resized(100, memory="500Mi"), status=oom(finished=50)), "ShrinkUndone"),
        (pod(annotations=resized(100, memory="500Mi"), status=oom(finished=150)), "Settled"),
        (pod(annotations=resized(600, memory="500Mi"), status=oom(finished=50)), "Settled"),
        (pod(annotations=resized(100, cpu="500m"), status=oom(finished=50)), "Settled"),
        (pod(annotations=resized(100, cpu="500m"), conditions=unready(10)), "ShrinkUndone"),
        (pod(annotations=resized(100, cpu="500m"), conditions=unready(9)), "ShrinkOnTrial"),
        (
            pod(annotations=resized(100, cpu="500m"), conditions=unready(90), restart_for=["cpu"]),
            "ShrinkOnTrial",
        ),
        (pod(annotations=resized(100, cpu="500m", watched=False), conditions=unready(90)), "Settled"),
        (pod(annotations=resized(100, cpu="50m"), conditions=unready(90)), "Settled"),
    ],
)
def test_when_a_shrink_is_undone(the_pod, reason):
    assert step_for(plan(SMALL, the_pod)).reason == reason


def test_an_undo_gives_back_only_what_was_taken_and_spares_the_siblings_in_the_same_plan():
    harmed = pod(annotations=resized(100, cpu="500m", memory="50Mi"), conditions=unready(30))
    found = plan(SMALL, harmed, pod("b", cpu="500m"), policy=SKIP)
    assert requests(step_for(found)) == {"cpu": 500, "memory": 100 * 2**20}
    assert outcomes(found)["b"] == "Settled"


def test_the_floor_finishes_an_undo_that_died_after_its_first_write():
    harmed = pod(annotations=resized(100, cpu="500m"), conditions=unready(30))
    first = plan(SMALL, harmed)
    recorded = pod(annotations=step_for(first).annotations, conditions=unready(30))
    floored = vpa(cpu="100m", annotations={"podfit/holds": first.annotations["podfit/holds"]})
    assert requests(step_for(plan(floored, recorded)))["cpu"] == 500


def held(bound, amount, target, since=0, nodes="other"):
    override = {"container": "app", "bound": bound, "requests": {"cpu": amount}, "target": {"cpu": target}}
    return {"podfit/holds": [override | {"since": int(NOW - since), "nodes": nodes}]}


@pytest.mark.parametrize(
    ("the_vpa", "nodes", "is_kept"),
    [
        (vpa(cpu="50m", annotations=held("floor", "100m", "50m", since=86399)), {}, True),
        (vpa(cpu="50m", annotations=held("floor", "100m", "50m", since=86400)), {}, False),
        (vpa(cpu="9", annotations=held("ceiling", "100m", "9")), room(), True),
        (vpa(cpu="9500m", annotations=held("ceiling", "100m", "9")), room(), True),
        (vpa(cpu="6", annotations=held("ceiling", "100m", "9")), room(), False),
        (vpa(cpu="9", annotations=held("ceiling", "100m", "9")), room() | room("big", "16"), False),
    ],
)
def test_how_long_a_hold_lasts(the_vpa, nodes, is_kept):
    assert bool(plan(the_vpa, pod(), pod("b"), nodes=nodes).overrides) == is_kept


def test_a_floor_beats_max_allowed_so_that_the_harm_is_not_repeated():
    policies = [{"containerName": "*", "maxAllowed": {"cpu": "50m"}}]
    the_vpa = vpa(cpu="50m", annotations=held("floor", "100m", "50m"), policies=policies)
    assert set(outcomes(plan(the_vpa, pod(), pod("b"))).values()) == {"Settled"}


def test_a_hold_with_an_absurd_time_is_dropped():
    assert not plan(vpa(annotations=held("floor", "1", "200m", since=-1e300)), pod(), pod("b")).overrides


def test_a_ceiling_does_not_shrink_a_pod_that_runs_above_it():
    the_vpa = vpa(cpu="9", annotations=held("ceiling", "100m", "9"))
    assert set(outcomes(plan(the_vpa, pod(cpu="2"), pod("b"), nodes=room())).values()) == {"Settled"}


def test_one_replica_tries_lower_limits_first():
    def found(*first):
        others = [pod(name, cpu="500m/1") for name in "bcd"]
        the_vpa = vpa(cpu="100m", policies=LIMITS_TOO)
        return list(outcomes(plan(the_vpa, *first, *others, policy=SKIP)).values()).count("Resize")

    assert found() == 1
    assert found(pod(cpu="100m/200m", annotations=resized(29, cpu="500m/1"))) == 0
    assert found(pod(cpu="100m/200m", annotations=resized(30, cpu="500m/1"))) == 3
    assert found(pod(cpu="400m/800m", annotations=resized(30, cpu="500m/1"))) == 1, (
        "that trial was of other limits"
    )


def pending(since, cpu="9", message="Insufficient cpu", submitted="100m"):
    shown = [condition("PodScheduled", "Unschedulable", since, "False", message=message)]
    originals = {"podfit/original-resources": sizes_record(cpu=submitted)}
    return pod(cpu=cpu, memory="300Mi", nodeName="", conditions=shown, annotations=originals)


@pytest.mark.parametrize(
    ("the_pod", "outcome"),
    [
        (pending(59), "AwaitingReplacement"),
        (pending(60), "ReplacementUnschedulable"),
        (pending(299), "ReplacementUnschedulable"),
        (pending(300), "Resize"),
        (pending(300, cpu="200m", message="volume not found"), "Starting"),
    ],
)
@pytest.mark.parametrize("mode", ["Initial", "Recreate", "InPlace"])
def test_when_a_stranded_pod_is_shrunk(the_pod, outcome, mode):
    assert outcomes(plan(vpa(mode, cpu="9"), the_pod, nodes=room()))["a"] == outcome


@pytest.mark.parametrize(("timeout", "review_in"), [(300, 60), (2, 2)])
def test_a_replacement_that_waits_for_its_predecessors_room_is_no_hold_yet(timeout, review_in):
    pods = pending(0, cpu="3"), pod("evicted", cpu="2", deleted=True)
    policy = Policy(unschedulable_timeout=timeout)
    found = plan(vpa(cpu="3", memory="300Mi"), *pods, nodes=room(free_cpu="2"), policy=policy)
    assert not step_for(found).is_blocked
    assert found.review_at == NOW + review_in


def test_a_stranded_pod_takes_a_siblings_size_for_the_resource_that_does_not_fit():
    found = plan(vpa("Recreate", cpu="9", memory="300Mi"), pending(300), pod("b", cpu="1"), nodes=room())
    assert requests(step_for(found)) == {"cpu": 1000, "memory": 300 * 2**20}
    assert [(override.bound, dict(override.requests)) for override in found.overrides] == [
        ("ceiling", {"cpu": 1000})
    ]


def test_a_pod_that_its_owner_made_too_large_is_not_ours_to_shrink():
    found = plan(vpa("Off"), pending(300, submitted="9"), nodes=room())
    assert (outcomes(found)["a"], found.overrides) == ("Starting", ())


GUARANTEED = {"cpu": "100m/100m", "memory": "100Mi/100Mi"}


@pytest.mark.parametrize(
    ("other", "its_target", "free", "queued_since", "outcome"),
    [
        (pod("n", priority=5), "1", "1", {}, "NodeContended"),
        (pod("n", priority=5), "1", "2", {}, "Resize"),
        (pod("n", priority=-5), "1", "1", {}, "Resize"),
        (pod("n", priority=5), "3", "1", {}, "Resize"),
        (pod("n", **GUARANTEED), "1", "1", {}, "NodeContended"),
        (pod("n"), "1", "1", {"n-uid": NOW - 5}, "NodeContended"),
        (pod("n", priority=5), "1", "1", {"a-uid": NOW - 10}, "Resize"),
        (pod("n", cpu="2", priority=-5), "100m", "500m", {}, "NodeContended"),
    ],
)
def test_order_on_a_contended_node(other, its_target, free, queued_since, outcome):
    neighbours = [Neighbour(other, vpa(cpu=its_target))]
    found = plan(
        vpa(cpu="1"),
        pod(),
        policy=SKIP,
        nodes=room(free_cpu=free),
        neighbours=lambda _: neighbours,
        queued_since=queued_since,
    )
    assert outcomes(found)["a"] == outcome


def test_room_that_a_resize_under_way_takes_is_not_given_out_again():
    neighbours = [Neighbour(pod("n", priority=-5), vpa(cpu="1"), has_unseen_write=True)]
    found = plan(vpa(cpu="1"), pod(), policy=SKIP, nodes=room(free_cpu="1"), neighbours=lambda _: neighbours)
    assert outcomes(found)["a"] == "NodeContended"


def test_replicas_that_are_cut_to_the_free_room_do_not_each_get_all_of_it():
    the_vpa, pods = vpa(cpu="3", annotations={"podfit/growth": "free-room"}), (pod("a"), pod("b"))
    neighbours = [Neighbour(each, the_vpa) for each in pods]
    found = plan(the_vpa, *pods, policy=SKIP, nodes=room(free_cpu="1"), neighbours=lambda _: neighbours)
    assert sorted(outcomes(found).values()) == ["NodeContended", "Resize"]


def test_a_memory_limit_that_was_spared_is_reported_and_lowered_once_the_working_set_is_known():
    the_vpa = vpa(cpu="100m", memory="200Mi", policies=LIMITS_TOO)

    def after(step, memory, **snapshot):
        record = {"podfit/last-resize": step.annotations["podfit/last-resize"]}
        originals = {"podfit/original-resources": sizes_record(memory="1Gi/2Gi")}
        return step_for(plan(the_vpa, pod(memory=memory, annotations=record | originals), **snapshot))

    first = step_for(plan(the_vpa, pod(memory="1Gi/2Gi"), working_sets={"a": {}}))
    assert shapes(first.goal) == "100m 200Mi/2Gi"
    assert after(first, "200Mi/2Gi").lacks == "usage"
    unknown = after(first, "200Mi/2Gi", working_sets={"a": {}})
    assert (unknown.waits_for_the_cluster, reasons(unknown)) == (True, {"WorkingSet"})
    assert after(first, "200Mi/2Gi", working_sets={"a": {"app": 1600 * MIB}}).reason == "Trimmed"
    second = after(first, "200Mi/2Gi", working_sets={"a": {"app": 100 * MIB}})
    assert (second.reason, shapes(second.goal)) == ("LimitTooHigh", "100m 200Mi/400Mi")
    assert after(second, "200Mi/400Mi").reason == "Settled"


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
def test_the_size_that_a_policy_accepted_outranks_min_allowed(mode):
    least = [{"containerName": "*", "minAllowed": {"cpu": "2"}}]
    evicting = vpa("Recreate", cpu="2", policies=least)
    record = replace(step_for(plan(evicting, pod(), pod("b"))).record, gone_at=int(NOW - 60))
    the_vpa = vpa(mode, cpu="2", policies=least, annotations={"podfit/last-eviction": format_record(record)})
    holding = annotated(the_vpa, plan(the_vpa, pod("b"), replicas=2).annotations)
    assert shapes(born(pod("new"), the_vpa)) == "2 100Mi"
    assert shapes(born(pod("new"), holding)) == "100m 100Mi"
