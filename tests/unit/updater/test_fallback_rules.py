import pytest
from msgspec.structs import replace

from tests.support.plans import (
    NOW,
    condition,
    oom,
    outcomes,
    plan,
    pod,
    resized,
    room,
    settled,
    step_for,
    vpa,
)
from updater.controller.executor import failure_behind
from updater.plan.policy import Policy
from vpa_core.kube.errors import ApiError, Cause


def resizing(kind, reason="", since=0, generation=2, **options):
    shown = [condition(kind, reason, since, observedGeneration=generation)]
    return pod(cpu="200m", actual={"cpu": "100m"}, conditions=shown, **options)


def deferred(since, **options):
    return resizing("PodResizePending", "Deferred", since, **options)


@pytest.mark.parametrize(
    ("the_pod", "or_recreate", "in_place"),
    [
        (resizing("PodResizePending", "Infeasible"), "Evict", "CancelResize"),
        (resizing("PodResizePending", "SomethingNew"), "Evict", "CancelResize"),
        (resizing("PodResizePending", "Infeasible", generation=1), "Resizing", "Resizing"),
        (
            resizing("PodResizePending", "Infeasible", 60, generation=0, annotations=resized(1)),
            "Resizing",
            "Resizing",
        ),
        (deferred(400, generation=0, annotations=resized(1)), "Deferred", "Deferred"),
        (
            resizing("PodResizeInProgress", "Error", 400, generation=0, annotations=resized(1)),
            "Resizing",
            "Resizing",
        ),
        (deferred(299), "Deferred", "Deferred"),
        (deferred(300), "Evict", "Deferred"),
        (resizing("PodResizeInProgress", since=3599), "Resizing", "Resizing"),
        (resizing("PodResizeInProgress", since=3600), "Evict", "CancelResize"),
        (resizing("PodResizeInProgress", "Error", 299), "Resizing", "Resizing"),
        (resizing("PodResizeInProgress", "Error", 300), "Evict", "CancelResize"),
    ],
)
def test_when_a_resize_has_failed(the_pod, or_recreate, in_place):
    assert outcomes(plan(vpa(), the_pod, settled()))["a"] == or_recreate
    assert outcomes(plan(vpa("InPlace"), the_pod, settled()))["a"] == in_place


def test_the_plan_comes_back_at_the_deadline():
    assert plan(vpa(), deferred(100), settled()).review_at == NOW + 200


def test_a_deferred_sibling_does_not_hold_back_a_fallback():
    waiting = pod(
        "z", cpu="200m", actual={"cpu": "100m"}, conditions=[condition("PodResizePending", "Deferred")]
    )
    assert outcomes(plan(vpa(), deferred(400), waiting)) == {"a": "Evict", "z": "Deferred"}


def test_a_pending_resize_is_replaced_only_when_the_target_changes():
    assert outcomes(plan(vpa("InPlace", cpu="150m"), deferred(10), settled()))["a"] == "Resize"


def test_a_failed_resize_that_cannot_fall_back_returns_to_the_real_size():
    step = step_for(plan(vpa(), deferred(400)))
    assert (type(step).__name__, step.goal.spec.containers[0].resources.requests["cpu"]) == (
        "CancelResize",
        100,
    )


@pytest.mark.parametrize(("free", "outcome"), [("50m", "BelowMinReplicas"), ("100m", "Resize")])
def test_a_resize_that_was_deferred_too_long_is_tried_again_once_there_is_room(free, outcome):
    failure = {
        "at": int(NOW),
        "reason": "InPlaceUpdateDeferredTimeout",
        "message": "",
        "requests": {"cpu": "200m"},
    }
    remembered = pod(annotations={"podfit/failed-resize": failure})
    assert (
        outcomes(plan(vpa(), remembered, nodes=room(free_cpu=free), policy=Policy(skip_budget=True)))["a"]
        == outcome
    )


def test_an_infeasible_cpu_target_does_not_keep_memory_from_a_killed_pod():
    failure = {"at": int(NOW), "reason": "InPlaceUpdateInfeasible", "message": "", "requests": {"cpu": "9"}}
    killed = pod(memory="100Mi/100Mi", status=oom(), annotations={"podfit/failed-resize": failure})
    step = step_for(plan(vpa("InPlace", cpu="9", memory="300Mi"), killed, nodes=room()))
    assert step.goal.spec.containers[0].resources.limits["memory"] == 300 * 2**20
    assert "podfit/failed-resize" not in step.annotations


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate", "InPlace"])
@pytest.mark.parametrize(
    "shown",
    [[], [condition("PodResizePending", "Infeasible")], [condition("PodResizeInProgress", "Error", 9999)]],
)
def test_an_unboost_that_the_kubelet_has_not_applied_neither_evicts_nor_is_taken_back(mode, shown):
    unboosted = settled(
        "a", actual={"cpu": "600m"}, conditions=shown, annotations={"vpaInPlaceUpdated": "true"}
    )
    assert not plan(vpa(mode), unboosted, settled()).actions


def failed(reason, seconds_ago=0, **requests):
    failure = {"at": int(NOW - seconds_ago), "reason": reason, "message": "", "requests": requests}
    return {"podfit/failed-resize": failure}


def test_an_error_that_outlives_the_resize_is_recorded_once_and_does_not_block_a_new_target():
    def stuck(annotations):
        shown = [condition("PodResizeInProgress", "Error", 400)]
        return settled("a", conditions=shown, annotations=resized(400) | annotations)

    recorded = stuck(failed("InPlaceUpdateError", cpu="200m", memory="100Mi"))
    assert outcomes(plan(vpa("InPlace"), stuck({}), settled()))["a"] == "CancelResize"
    assert outcomes(plan(vpa("InPlace"), recorded, settled()))["a"] == "InPlaceUpdateError"
    assert outcomes(plan(vpa("InPlace", cpu="300m"), recorded, settled()))["a"] == "Resize"


@pytest.mark.parametrize(("version", "limit"), [((1, 33), 400), ((1, 34), 200)])
def test_taking_back_lowers_no_memory_limit_where_the_server_forbids_that(version, limit):
    shown = [condition("PodResizePending", "Infeasible")]
    grown = settled("a", memory="200Mi/400Mi", actual={"memory": "100Mi/200Mi"}, conditions=shown)
    size = (
        step_for(plan(vpa("InPlace", memory="200Mi"), grown, version=version))
        .goal.spec.containers[0]
        .resources
    )
    assert (size.requests["memory"], size.limits["memory"]) == (100 * 2**20, limit * 2**20)


def test_taking_back_returns_the_pod_level_request_too():
    record = resized(400)
    record["podfit/last-resize"]["before"]["pod"] = {"requests": {"cpu": "100m"}}
    grown = deferred(400, resources={"requests": {"cpu": "200m"}}, annotations=record)
    assert step_for(plan(vpa(), grown, version=(1, 36))).goal.spec.resources.requests["cpu"] == 100


@pytest.mark.parametrize(
    ("seconds_ago", "outcome"), [(3599, "InPlaceUpdateDeferredTimeout"), (3600, "Resize")]
)
def test_where_nodes_cannot_be_read_a_deferred_resize_is_tried_again_in_an_hour(seconds_ago, outcome):
    remembered = pod(annotations=failed("InPlaceUpdateDeferredTimeout", seconds_ago, cpu="200m"))
    assert outcomes(plan(vpa("InPlace"), remembered, settled()))["a"] == outcome


def test_a_pod_that_oom_kills_keep_pending_is_rescued():
    dying = settled("a", memory="100Mi/100Mi", ready=False, status=oom(waiting=True))
    dying = replace(dying, status=replace(dying.status, phase="Pending"))
    assert outcomes(plan(vpa(memory="250Mi"), dying))["a"] == "Resize"


VICTIM = {"victims": [(0, NOW + 100)]}


@pytest.mark.parametrize(
    ("the_pod", "nodes", "outcome"),
    [
        (deferred(400, priority=10), room(**VICTIM), "Preempting"),
        (deferred(400, priority=10), room(victims=[(0, NOW - 29)]), "Preempting"),
        (deferred(400, priority=10), room(victims=[(0, NOW - 30)]), "Evict"),
        (deferred(1800, priority=10), room(**VICTIM), "Evict"),
        (deferred(400), room(**VICTIM), "Evict"),
        (deferred(400, priority=10, preemptionPolicy="Never"), room(**VICTIM), "Evict"),
        (
            deferred(400, priority=10),
            room(spec={"podPreemptionPolicy": {"disableResizePreemption": ["x"]}}, **VICTIM),
            "Evict",
        ),
    ],
)
def test_the_fallback_waits_while_the_scheduler_makes_room(the_pod, nodes, outcome):
    assert outcomes(plan(vpa(), the_pod, settled(), nodes=nodes))["a"] == outcome


@pytest.mark.parametrize(("restarts", "outcome"), [(4, "CrashLooping"), (5, "Evict")])
def test_a_pod_that_dies_twice_more_after_its_rescue_is_recreated(restarts, outcome):
    rescued = resized(60, watched=False, rescue={"app": 3}, cpu="200m", memory="100Mi/100Mi")
    dying = settled(
        "a", memory="250Mi/250Mi", ready=False, status=oom(10, 1, restarts, waiting=True), annotations=rescued
    )
    assert outcomes(plan(vpa(memory="250Mi"), dying))["a"] == outcome


@pytest.mark.parametrize(
    ("the_pod", "version", "outcome"),
    [
        (pod(os={"name": "windows"}), (1, 34), "Evict"),
        (pod(resources={"requests": {"cpu": "1"}}), (1, 34), "Evict"),
        (pod(resources={"requests": {"cpu": "1"}}), (1, 36), "Resize"),
    ],
)
def test_what_the_server_cannot_resize_falls_back(the_pod, version, outcome):
    assert outcomes(plan(vpa(), the_pod, settled(), version=version))["a"] == outcome


def test_in_place_with_its_gate_off_touches_nothing():
    found = plan(vpa("InPlace"), pod(), pod("b"), policy=Policy(in_place_gate=False))
    assert set(outcomes(found).values()) == {"NotUpdatedInThisMode"}


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        (ApiError(403, "no", causes=(Cause("NodeCapacity"),)), "InPlaceUpdateInfeasible"),
        (ApiError(403, "no", causes=(Cause("UnsupportedPlatform"),)), "InPlaceUpdateInfeasible"),
        (ApiError(422, "Pod QOS Class may not change as a result of resizing"), "InPlaceUpdateRefused"),
        (ApiError(403, 'pods "a" is forbidden: exceeded quota: team'), None),
        (ApiError(403, 'pods "a" is forbidden: maximum cpu usage per Container is 1'), None),
        (ApiError(403, 'User "u" cannot patch resource "pods/resize"'), None),
        (ApiError(403, 'pods "a" is forbidden: not yet ready to handle request'), None),
        (ApiError(403, 'pods "a" is forbidden: node "n" not found'), None),
        (ApiError(403, 'pods "a" is forbidden: failed to get node "n": timeout'), None),
        (ApiError(403, 'admission webhook "w.example.com" denied the request: no'), "InPlaceUpdateRefused"),
        (
            ApiError(403, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"),
            "InPlaceUpdateRefused",
        ),
        (
            ApiError(403, 'pod update requires features F which are not available on node "n"'),
            "InPlaceUpdateRefused",
        ),
        *((ApiError(status, "later"), None) for status in (0, 401, 409, 429, 500, 503, 504)),
    ],
)
def test_which_answers_are_a_ground_for_eviction(error, failure):
    assert failure_behind(error) == failure
