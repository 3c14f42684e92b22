"""How the updater follows an adaptive target."""

import pytest
from msgspec.structs import replace

from tests.support import plans
from tests.support.hints import ADAPTIVE, hinted
from tests.support.namespace import sizes
from tests.support.plans import NOW, condition, oom, outcomes, plan, pod, room, settled, step_for
from updater.plan.reasons import Reason
from vpa_core.api.meta import Condition

DAY = 86400
WIDE = {"lowerBound": {"cpu": "50m", "memory": "50Mi"}, "upperBound": {"cpu": "3", "memory": "1Gi"}}


def adaptive(mode="InPlaceOrRecreate", resources=("cpu", "memory"), **options):
    return hinted(plans.vpa(mode, bounds=WIDE, **options), ADAPTIVE, resources)


def failed(cpu):
    record = {
        "at": int(NOW),
        "reason": Reason.DEFERRED_TIMEOUT,
        "message": "no room",
        "requests": {"cpu": cpu},
    }
    return {"podfit/failed-resize": record}


def test_the_condition_is_for_people_and_moves_no_pod():
    vpa = plans.vpa(cpu="103m", bounds=WIDE)
    status = replace(vpa.status, conditions=(Condition("Adaptive", "True", "CPUAndMemory"),))
    assert outcomes(plan(replace(vpa, status=status), pod())) == {"a": "Settled"}


def test_a_small_move_is_followed_at_once_even_by_a_lone_replica():
    assert outcomes(plan(plans.vpa(cpu="103m", bounds=WIDE), pod())) == {"a": "Settled"}
    step = step_for(plan(adaptive(cpu="103m"), pod()))
    assert (step.reason, sizes(step.goal)[0]) == (Reason.TARGET_MOVED, 103)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("PodResizePending", "Infeasible"),
        ("PodResizePending", "Deferred"),
        ("PodResizeInProgress", ""),
        ("PodResizeInProgress", "Error"),
    ],
)
@pytest.mark.parametrize(
    ("actual", "outcome"), [("100m", "CancelResize"), ("4", "CancelResize"), ("10m", "Evict")]
)
def test_a_failed_move_is_taken_back_unless_the_classic_bound_is_broken(kind, reason, actual, outcome):
    shown = [condition(kind, reason, DAY, observedGeneration=2)]
    stuck = pod(cpu="200m", actual={"cpu": actual}, conditions=shown, age=2 * DAY)
    assert outcomes(plan(adaptive(), stuck, settled()))["a"] == outcome


def test_a_cpu_move_is_no_answer_to_an_old_oom_kill():
    step = step_for(plan(adaptive(), pod(status=oom(finished=DAY), age=2 * DAY), settled()))
    assert step.reason is Reason.TARGET_MOVED


@pytest.mark.parametrize(
    ("vpa", "the_pod"),
    [
        (adaptive("Recreate"), pod(age=2 * DAY)),
        (adaptive(), pod(age=2 * DAY, restart_for=["cpu"])),
        (adaptive(), pod(age=2 * DAY, os={"name": "windows"})),
    ],
)
def test_a_status_that_lags_a_change_disrupts_nothing(vpa, the_pod):
    assert outcomes(plan(vpa, the_pod, settled()))["a"] not in ("Resize", "Evict")


@pytest.mark.parametrize(("free", "request_after"), [("700m", 800), ("5m", None)])
def test_after_a_rise_found_no_room_a_real_part_of_it_is_taken(free, request_after):
    blocked, sibling = pod(annotations=failed("2")), pod("z", cpu="2")
    step = step_for(plan(adaptive(cpu="2"), blocked, sibling, nodes=room(free_cpu=free)))
    assert (sizes(step.goal)[0] if hasattr(step, "goal") else None) == request_after


@pytest.mark.parametrize(("memory", "replicas"), [("150Mi", 2), ("10Mi", 1)])
def test_cpu_moves_alone_while_a_restart_for_memory_is_not_needed_or_not_allowed(memory, replicas):
    pods = [pod(name, memory=memory, restart_for=["memory"], age=DAY) for name in "az"[:replicas]]
    step = step_for(plan(adaptive(resources=["cpu"]), *pods))
    assert (sizes(step.goal)[0], sizes(step.goal, "memory")) == (200, sizes(pods[0], "memory"))


def test_drift_in_classic_memory_does_not_turn_a_failed_cpu_move_into_an_eviction():
    shown = [condition("PodResizePending", "Infeasible", observedGeneration=2)]
    stuck = pod(cpu="200m", actual={"cpu": "100m"}, conditions=shown, age=DAY, restart_for=["memory"])
    assert (
        outcomes(plan(adaptive(resources=["cpu"], memory="150Mi"), stuck, settled()))["a"] == "CancelResize"
    )


def test_in_mode_in_place_too_a_deferred_rise_makes_way_for_one_that_fits():
    shown = [condition("PodResizePending", "Deferred", 300, observedGeneration=2)]
    stuck = pod(cpu="200m", actual={"cpu": "100m"}, conditions=shown)
    assert outcomes(plan(adaptive("InPlace"), stuck, settled()))["a"] == "CancelResize"
