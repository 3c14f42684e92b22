from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.plans import (
    BUDGETED,
    NOW,
    OWNER,
    condition,
    oom,
    outcomes,
    plan,
    pod,
    settled,
    sizes_record,
    vpa,
)
from updater.plan.actions import Evict, Resize
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff, Snapshot
from vpa_core.api.meta import Ref

SKIP = Policy(skip_budget=True)
# An earlier eviction came back changed, so evictions no longer go one by one.
PROVEN = {
    "podfit/last-eviction": {"at": int(NOW - 5), "pod": "gone", "sizes": sizes_record(cpu="7"), "newest": 0}
}


def replicas(count, **options):
    return [pod(f"p{index}", **options) for index in range(count)]


@pytest.mark.parametrize(
    ("count", "tolerance", "at_once"),
    [(1, 0.5, 0), (2, 0.5, 1), (3, 0.5, 1), (10, 0.5, 5), (10, 0, 1), (4, 1, 4)],
)
def test_tolerance(count, tolerance, at_once):
    found = outcomes(plan(vpa(), *replicas(count), policy=Policy(tolerance=tolerance, skip_budget=False)))
    assert Counter(found.values())["Resize"] == at_once


@pytest.mark.parametrize(
    "sibling",
    [
        settled(ready=False, age=60),
        settled(deleted=True),
        settled(actual={"cpu": "100m"}),
        settled(actual={"cpu": "100m"}, conditions=[condition("PodResizePending", "Deferred")]),
    ],
)
def test_a_sibling_that_has_not_settled_holds_back_the_next(sibling):
    assert outcomes(plan(vpa(), pod(), sibling, replicas=2, policy=BUDGETED))["a"] == "SiblingsSettling"


@pytest.mark.parametrize(
    ("seconds", "outcome", "review_at"),
    [(599, "SiblingsSettling", NOW + 1), (600, "SiblingsUnavailable", None)],
)
def test_a_sibling_that_never_settles_becomes_a_hold(seconds, outcome, review_at):
    found = plan(vpa(), pod(), settled(ready=False, age=seconds), policy=BUDGETED)
    assert (outcomes(found)["a"], found.review_at) == (outcome, review_at)


@pytest.mark.parametrize(("new_are_ready", "evictions"), [(False, 0), (True, 2)])
def test_a_rollout_is_also_held_to_the_tolerance_of_the_whole_workload(new_are_ready, evictions):
    new = Ref("apps/v1", "ReplicaSet", "web-2")
    pods = replicas(5, cpu="500m") + [settled(f"n{i}", owner=new, ready=new_are_ready) for i in range(5)]
    snapshot = Snapshot(
        vpa=vpa("Recreate", annotations=PROVEN), pods=pods, wanted=10, replicas={OWNER: 5, new: 5}
    )
    assert Counter(outcomes(plan_workload(snapshot, Policy(), NOW)).values())["Evict"] == evictions


def test_a_limit_that_only_the_status_shows_is_no_resize_under_way():
    inheriting = {"cpu": "100m/1", "actual": {"memory": "100Mi/1Gi"}}
    assert outcomes(plan(vpa(), pod(**inheriting), pod("b", **inheriting)))["a"] == "Resize"


def test_a_request_with_no_answer_counts_as_a_disruption():
    backoffs = {"z-uid": Backoff(Reason.RETRYING, "timed out", NOW + 1, may_be_disrupted=True)}
    assert outcomes(plan(vpa(), pod(), settled(), backoffs=backoffs, policy=BUDGETED)) == {
        "z": "Retrying",
        "a": "SiblingsSettling",
    }


@pytest.mark.parametrize(
    ("restart_for", "outcome"), [((), "Resize"), (["memory"], "Resize"), (["cpu"], "BelowMinReplicas")]
)
def test_only_resizes_that_restart_nothing_may_skip_the_budget(restart_for, outcome):
    assert outcomes(plan(vpa(), pod(restart_for=restart_for), policy=SKIP))["a"] == outcome


def test_a_boosted_pod_does_not_lift_min_replicas_for_its_sibling():
    boosted = pod("b", annotations={"vpaCpuStartupBoost/app": {"requests": {}, "limits": {}}})
    found = outcomes(plan(vpa("Recreate", update={"minReplicas": 3}), pod(), boosted))
    assert found == {"a": "BelowMinReplicas", "b": "Boosted"}


def test_an_owner_that_names_no_replica_count_is_not_emptied():
    pods = replicas(4, cpu="500m", owner=Ref("example.com/v1", "VpaRegistry", "web"))
    found = plan_workload(Snapshot(vpa=vpa("Recreate", annotations=PROVEN), pods=pods), Policy(), NOW)
    assert Counter(outcomes(found).values())["Evict"] == 2


def test_the_first_eviction_goes_alone():
    assert Counter(outcomes(plan(vpa("Recreate"), *replicas(10, cpu="500m"))).values())["Evict"] == 1


@pytest.mark.parametrize(("mode", "outcome"), [("Recreate", "Evict"), ("InPlace", "Resize")])
def test_a_crash_looping_pod_needs_no_budget(mode, outcome):
    dying = pod(memory="100Mi/100Mi", ready=False, status=oom(waiting=True))
    assert outcomes(plan(vpa(mode, memory="250Mi"), dying))["a"] == outcome


STATES = {
    "ready": {},
    "unready": {"ready": False},
    "terminating": {"deleted": True},
    "restarting": {"actual": {"cpu": "400m"}},
    "infeasible": {"actual": {"cpu": "400m"}, "conditions": [condition("PodResizePending", "Infeasible")]},
}


@given(
    states=st.lists(st.sampled_from(list(STATES)), min_size=1, max_size=10),
    missing=st.integers(0, 2),
    tolerance=st.sampled_from([0, 0.25, 0.5, 1]),
    mode=st.sampled_from(["Off", "Initial", "Recreate", "InPlace", "InPlaceOrRecreate"]),
    skip_budget=st.booleans(),
)
def test_no_plan_overspends_the_budget(states, missing, tolerance, mode, skip_budget):
    pods = [
        pod(f"{state}{n}", cpu="500m", restart_for=["cpu"], **STATES[state]) for n, state in enumerate(states)
    ]
    wanted = len(pods) + missing
    snapshot = Snapshot(vpa=vpa(mode, annotations=PROVEN), pods=pods, replicas={OWNER: wanted})
    steps = plan_workload(snapshot, Policy(tolerance=tolerance, skip_budget=skip_budget), NOW).steps

    serving = {pod.metadata.name for pod in pods if pod.metadata.name.startswith(("ready", "infeasible"))}
    disrupted = {step.pod.metadata.name for step in steps if isinstance(step, Resize | Evict)}
    assert sorted(step.pod.metadata.name for step in steps) == sorted(
        p.metadata.name for p in pods if p.is_live
    )
    if disrupted & serving:
        assert len(serving - disrupted) >= wanted - max(int(wanted * tolerance), 1)
    assert not (mode in ("Off", "Initial") and disrupted)
    assert not (mode == "InPlace" and any(isinstance(step, Evict) for step in steps))
