"""The updater beside an HPA: its targets, Deferred resizes and boosts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.hpa_loop import START, Loop
from benchmarks.hpa_replay import swings
from podfit.sandbox import objects
from tests.support import plans
from tests.support.hpas import RETARGET, hpa, hpa_view, loaded, metric
from tests.support.plans import NOW, condition
from updater.plan.actions import CancelResize, Evict, Resize, Unboost
from updater.plan.boost import plan_unboost
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reboost import plan_reboost
from updater.plan.retarget import RESTORE_SECONDS, SetMark, plan_retarget
from updater.plan.snapshot import Snapshot
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa, HpaStatus
from vpa_core.api.sizing_context import SizingContext
from vpa_core.state.hints import Hint
from vpa_core.state.loads import Load
from vpa_core.state.retarget import MARK_ANNOTATION, TARGETS_ANNOTATION

POLICY = Policy()
STEADY = Load("cpu", enough=2000, burst=410)
STARTED = {**RETARGET, MARK_ANNOTATION: {"state": "started"}}


def pods(*requests, submitted="1"):
    originals = {"podfit/original-resources": plans.sizes_record(cpu=submitted)}
    return [plans.pod(f"p{n}", cpu=cpu, annotations=originals) for n, cpu in enumerate(requests)]


def scaler(target=40, *others, up=None, **record):
    manifest = hpa(metric(target=target), *others, up=up)
    if record:
        record = {"vpa": "web", "resource": "cpu", "original": 40, "submitted": 1000, **record}
        record["target"] = record.pop("aim")
        manifest["metadata"]["annotations"] = {TARGETS_ANNOTATION: json.dumps([record])}
    return convert(manifest, Hpa)


def vpa(annotations=STARTED, load=STEADY, hint=Hint(), mode="InPlace", **options):  # noqa: B008
    return loaded(plans.vpa(mode, cpu="300m", annotations=annotations, **options), load, hint=hint)


def next_write(the_vpa, the_hpa, the_pods):
    step = plan_retarget(the_vpa, SizingContext(hpas=[the_hpa], pods=the_pods), POLICY.sizing, NOW)
    if step is None or isinstance(step, SetMark):
        return step and f"mark {step.mark and step.mark.state}"
    changes = "; ".join(str(change).removeprefix("cpu target ") for _, change in step.changes)
    return changes, [(record.original, record.target) for record in step.records]


NEW, LARGE, SMALL = vpa(RETARGET), pods("1", "1"), pods("500m", "500m")
DONE, BRIDGED = scaler(80, aim=80), scaler("400m", aim=80, usage=400)
FLOOR = [{"containerName": "*", "minAllowed": {"cpu": "650m"}}]


ENTERED = {"aim": 40, "usage": 400, "since": int(NOW)}


def synced(the_hpa):
    """Its controller has worked with the AverageValue."""
    status = {"currentMetrics": [{"resource": {"name": "cpu", "current": {"averageValue": "400m"}}}]}
    return replace(the_hpa, status=convert(status, HpaStatus))


def bridge(target):
    return "400m a pod", [(40, target)]


def aim(target):
    return "", [(40, target)]


CROSSED = synced(scaler("400m", **ENTERED))


WRITES = {
    "the first write frees the HPA from requests": (NEW, scaler(), LARGE, bridge(40)),
    "pods wait until its controller has seen that": (vpa(), scaler("400m", **ENTERED), LARGE, None),
    "or for a minute": (vpa(), scaler("400m", **ENTERED | {"since": int(NOW - 60)}), LARGE, aim(80)),
    "then they are sized for the new target": (vpa(), CROSSED, LARGE, aim(80)),
    "bursts bound the target": (vpa(load=replace(STEADY, burst=640)), CROSSED, LARGE, aim(60)),
    "so does a wide tolerance": (
        vpa(),
        synced(scaler("400m", up={"tolerance": "0.3"}, **ENTERED)),
        LARGE,
        aim(65),
    ),
    "and a floor for the request": (vpa(policies=FLOOR), CROSSED, LARGE, aim(60)),
    "not for a small gain": (NEW, scaler(75), LARGE, None),
    "not while learning": (vpa(RETARGET, hint=Hint(learning_until=1)), scaler(), LARGE, None),
    "not without the setting": (vpa({}), scaler(), LARGE, None),
    "not in mode Initial": (vpa(RETARGET, mode="Initial"), scaler(), LARGE, None),
    "not beside a second metric": (NEW, scaler(40, metric(container="app")), LARGE, None),
    "the VPA is marked once the record shows": (NEW, BRIDGED, LARGE, "mark started"),
    "mixed sizes wait": (vpa(), BRIDGED, pods("500m", "1"), None),
    "the last write": (vpa(), BRIDGED, SMALL, ("80%", [(40, 80)])),
    "at rest": (vpa(), DONE, SMALL, None),
    "a pod that the webhook missed": (vpa(), DONE, pods("500m", "1"), bridge(80)),
    "larger bursts": (vpa(load=replace(STEADY, burst=800)), synced(BRIDGED), SMALL, aim(50)),
    "no rise soon after a fall": (vpa(), scaler(50, aim=50, loweredAt=int(NOW)), pods("800m"), None),
    "put back": (vpa(), scaler(40, aim=80), SMALL, "mark stopped"),
    "put back halfway": (vpa(), scaler(40, aim=80, usage=400), SMALL, "mark stopped"),
    "replaced": (vpa(), scaler(), SMALL, "mark stopped"),
    "stopped": (vpa({**RETARGET, MARK_ANNOTATION: {"state": "stopped"}}), scaler(), LARGE, None),
    "the mark goes with the setting": (
        vpa({MARK_ANNOTATION: {"state": "started"}}),
        DONE,
        SMALL,
        "mark None",
    ),
    "then the pods grow under a bridge": (vpa({}), DONE, SMALL, bridge(80)),
    "once it is seen": (vpa({}), synced(BRIDGED), SMALL, aim(40)),
    "which waits for them": (vpa({}), scaler("400m", **ENTERED), SMALL, None),
    "restored": (vpa({}), scaler("400m", **ENTERED), LARGE, ("40%", [])),
    "even if they never grow": (
        vpa({}),
        scaler("400m", **ENTERED | {"since": int(NOW - RESTORE_SECONDS)}),
        SMALL,
        ("40%", []),
    ),
    "at once in mode Off": (vpa({}, mode="Off"), DONE, SMALL, ("40%", [])),
    "a template that took over the size": (vpa(), DONE, pods("500m", submitted="500m"), ("", [(80, 80)])),
    "while it rolls out": (vpa(), DONE, [*SMALL, *pods("500m", submitted="500m")], None),
}


@pytest.mark.parametrize(("the_vpa", "the_hpa", "the_pods", "expected"), WRITES.values(), ids=WRITES)
def test_the_next_write(the_vpa, the_hpa, the_pods, expected):
    assert next_write(the_vpa, the_hpa, the_pods) == expected


def test_memory_and_the_cpu_of_one_container_move_in_one_write():
    the_hpa = hpa_view(metric(target=40, container="app"), metric("memory", 20))
    loads = replace(STEADY, container="app"), Load("memory", enough=2**31, burst=300 * 2**20)
    the_vpa = loaded(plans.vpa("InPlace", annotations=RETARGET), *loads)
    changes, records = next_write(the_vpa, the_hpa, [plans.pod(cpu="1", memory="1000Mi")])
    assert (changes, records) == (
        "app cpu target 400m a pod; memory target 200Mi a pod",
        [(40, 40), (20, 20)],
    )


def first_step(the_vpa, *the_pods, hpas, nodes):
    context = SizingContext(hpas=hpas, pods=the_pods, nodes=nodes, replicas=len(the_pods))
    snapshot = Snapshot(vpa=the_vpa, pods=the_pods, sizing_context=context)
    return plans.step_for(plan_workload(snapshot, POLICY, NOW))


FULL = Load("cpu", enough=900, needed=200)


def test_a_request_grows_into_free_room_or_by_an_eviction():
    both, nodes = (plans.pod("a"), plans.pod("b")), plans.room(free_cpu="50m") | plans.room("empty")
    step = first_step(vpa({}, FULL), *both, hpas=[hpa_view()], nodes=nodes)
    assert isinstance(step, Resize)
    assert (step.message, step.hpa_rule) == ("app cpu request 100m -> 150m", "HPAAtMaxReplicas")
    step = first_step(vpa({}, FULL, mode="InPlaceOrRecreate"), *both, hpas=[hpa_view()], nodes=nodes)
    assert (type(step), step.reason) == (Evict, "NoRoomBesideHPA")


@pytest.mark.parametrize("hpas", [[], [hpa_view()]], ids=["alone", "beside an HPA"])
def test_deferred_growth_is_taken_back_at_once_only_beside_an_hpa(hpas):
    deferred = plans.pod(
        cpu="400m",
        actual={"cpu": "100m"},
        conditions=[condition("PodResizePending", "Deferred")],
        annotations=plans.resized(1) | {"podfit/original-resources": plans.sizes_record()},
    )
    the_vpa = vpa({}, FULL) if hpas else plans.vpa("InPlace", cpu="400m")
    step = first_step(the_vpa, deferred, hpas=hpas, nodes={})
    assert isinstance(step, CancelResize) if hpas else step.reason == "Deferred"


BOOSTING = plans.vpa(cpu="100m", startupBoost=objects.boost(4, seconds=600))


@pytest.mark.parametrize(("resource", "ends"), [("cpu", True), ("memory", False)])
def test_a_boost_ends_at_readiness_under_an_hpa_on_cpu(resource, ends):
    mark = {"vpaCpuStartupBoost/app": objects.resources("100m", "100Mi")}
    boosted, context = (
        plans.pod(cpu="400m", age=5, annotations=mark),
        SizingContext(hpas=[hpa_view(metric(resource))]),
    )
    assert isinstance(plan_unboost(boosted, BOOSTING, context, POLICY, NOW - 1, NOW), Unboost) == ends


def test_after_a_restart_only_the_limit_is_boosted():
    ended = {"terminated": {"reason": "Error", "startedAt": plans.ago(3000), "finishedAt": plans.ago(2)}}
    status = {"lastState": ended, "state": {"running": {"startedAt": plans.ago(1)}}, "restartCount": 1}
    restarted = plans.pod(cpu="100m/200m", ready=False, status=status)
    step = plan_reboost(restarted, BOOSTING, SizingContext(hpas=[hpa_view()]), POLICY, NOW)
    assert step.message.endswith("; app cpu limit 200m -> 800m")


@pytest.mark.parametrize("setting", ["cooperate", "retarget"])
@settings(derandomize=True, max_examples=8, deadline=None)
@given(request=st.integers(50, 2000), loads=st.lists(st.integers(1, 20_000), min_size=1, max_size=6))
def test_the_closed_loop_comes_to_rest_once_the_load_does(setting, request, loads):
    hours = [load for load in loads for _ in range(8)] + loads[-1:] * 30
    outcome = Loop(request, setting).run(hours, [3600] * len(hours))
    settled = START + (len(loads) * 8 - 7) * 3600
    assert not swings(outcome)
    assert len([time for time in outcome.replica_changes if time > settled]) <= 2
    assert len([time for time in outcome.target_changes if time > settled]) <= 1


@pytest.mark.parametrize(
    ("the_hpa", "the_pods", "write"),
    [
        (scaler(40), LARGE, None),
        (BRIDGED, SMALL, None),
        (DONE, SMALL, None),
        (DONE, pods("500m", "1"), ("400m a pod", [(40, 80)])),
    ],
)
def test_a_pause_stops_every_write_but_the_bridge_that_keeps_new_pods_from_scaling_in(
    the_hpa, the_pods, write
):
    assert next_write(vpa(STARTED | {"podfit/paused": "true"}), the_hpa, the_pods) == write
