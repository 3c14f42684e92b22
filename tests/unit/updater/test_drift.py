import pytest

from tests.support.plans import NOW, oom, outcomes, plan, pod, resized, step_for, vpa
from updater.plan.drift import ResourceDiff, assess, distance
from updater.plan.policy import Policy

HOUR = 3600
WIDE = {"lowerBound": {"cpu": "50m", "memory": "50Mi"}, "upperBound": {"cpu": "1", "memory": "1Gi"}}


def cpu(request, target=200, lower=150, upper=400):
    return ResourceDiff("app", "cpu", request, target, lower, upper)


@pytest.mark.parametrize(
    ("gaps", "age", "quick_oom", "reason"),
    [
        ([cpu(200)], 99 * HOUR, True, None),
        ([cpu(None)], 0, False, "OutOfRange"),
        ([cpu(149)], 0, False, "OutOfRange"),
        ([cpu(401)], 0, False, "OutOfRange"),
        ([cpu(150)], 12 * HOUR - 1, False, None),
        ([cpu(150)], 12 * HOUR, False, "Drift"),
        ([cpu(190)], 12 * HOUR, False, None),
        ([cpu(190)], 0, True, "OOMKilled"),
        ([cpu(9999, upper=None)], 0, False, None),
    ],
)
def test_when_a_pod_needs_another_size(gaps, age, quick_oom, reason):
    need = assess(gaps, age, Policy(), quick_oom=quick_oom)
    assert (need and need.reason) == reason


def test_the_differences_of_cpu_and_memory_add_up():
    assert distance([cpu(100, 106), ResourceDiff("app", "memory", 100, 105)]) == pytest.approx(0.11)


def test_pods_that_must_grow_come_first_then_the_furthest():
    pods = [pod("large", cpu="900m"), pod("near", cpu="150m"), pod("far", cpu="50m")]
    assert list(outcomes(plan(vpa(), *pods))) == ["far", "near", "large"]


def test_the_twelve_hours_run_from_the_last_resize():
    old = pod(age=99 * HOUR, annotations=resized(HOUR, cpu="50m"))
    step = step_for(plan(vpa(bounds=WIDE), old, pod("b")))
    assert (step.reason, step.until) == ("Settled", NOW + 11 * HOUR)


def test_a_record_of_a_resize_that_never_happened_counts_for_nothing():
    assert (
        step_for(plan(vpa(bounds=WIDE), pod(age=99 * HOUR, annotations=resized(5)), pod("b"))).reason
        == "Drift"
    )


@pytest.mark.parametrize(("threshold", "outcome"), [(1, "Settled"), (600, "Evict")])
def test_an_oom_kill_after_a_short_run_updates_a_pod_that_is_in_range(threshold, outcome):
    the_vpa = vpa("Recreate", bounds=WIDE, update={"evictAfterOOMSeconds": threshold})
    assert outcomes(plan(the_vpa, pod(status=oom(ran=30)), pod("b")))["a"] == outcome


def test_each_oom_kill_is_acted_on_once():
    answered = pod(status=oom(finished=900), annotations=resized(800, cpu="50m"))
    assert outcomes(plan(vpa(bounds=WIDE), answered, pod("b")))["a"] == "Settled"


def test_a_fresh_kill_waits_a_moment_for_the_recommender():
    assert (
        outcomes(plan(vpa("Recreate", bounds=WIDE), pod(status=oom(finished=1)), pod("b")))["a"]
        == "AwaitingOOMBump"
    )


def test_an_injected_sidecar_is_left_alone():
    unobserved = {"vpaObservedContainers": "other"}
    assert outcomes(plan(vpa("Recreate"), pod(annotations=unobserved), pod("b")))["a"] == "NoRecommendation"


def test_the_policy_beats_a_status_that_lags_it():
    capped = vpa(policies=[{"containerName": "*", "maxAllowed": {"cpu": "100m"}}])
    assert set(outcomes(plan(capped, pod(), pod("b"))).values()) == {"Settled"}


@pytest.mark.parametrize("memory", ["100Mi", "100Mi/100Mi"], ids=["Burstable", "Guaranteed"])
def test_a_pod_that_a_kept_limit_holds_below_its_target_says_so(memory):
    kept = vpa("InPlace", cpu="200m", annotations={"podfit/cpu-limit": "keep"})
    step = step_for(plan(kept, pod(cpu="100m/100m", memory=memory)))
    assert step.message == "the container's limit holds app at cpu 100m, not 200m"
