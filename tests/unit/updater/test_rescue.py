"""One plan for a pod that is under pressure: what counts as pressure, and what bounds the answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import plans, sizing
from tests.support.plans import NOW, pod, vpa
from updater.plan.actions import Resize
from updater.plan.conditions import conditions_of
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.sizes import changes_between
from updater.plan.snapshot import Backoff, Snapshot
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa
from vpa_core.api.signals import Sample, Signals, Throttling
from vpa_core.sizing.fit.qos import qos_class

MIB = 2**20
POD = {"cpu": "100m/200m", "memory": "200Mi/400Mi"}
TIED = {"cpu": "200m/200m", "memory": "400Mi/400Mi"}


def seen(memory=(100, 100, 100), *, cache=None, cpu=10, stall=0.0, throttled=(), age=0, exact=True):
    """Samples 15 s apart, in mebibytes and millicores."""
    times = [NOW - age - 15 * back for back in reversed(range(len(memory)))]
    samples = [
        Sample(at, 15, (used + cached) * MIB, cpu, used * MIB if exact else None, stall)
        for at, used, cached in zip(times, memory, cache or [0] * len(memory), strict=True)
    ]
    return Signals(
        samples,
        [Throttling(at, 15, share) for at, share in zip(times[::-1], throttled[::-1], strict=False)][::-1],
    )


GROWING, PINNED = seen((320, 335, 350)), seen(cpu=199)


def outcome(
    signals, the_pod=None, *things, mode="InPlace", policy=None, annotations=None, flags=None, **context
):
    """The size after the rescue, or why there is none."""
    the_pod = the_pod or pod(**POD)
    requests = the_pod.spec.containers[0].resources.requests.as_written()
    policies = [{"containerName": "*", **policy}] if policy else ()
    snapshot = Snapshot(
        vpa=vpa(mode, **requests, policies=policies, annotations=annotations),
        pods=[the_pod],
        sizing_context=sizing.around(the_pod, *things, **context),
        signals=lambda _: {"app": signals},
    )
    plan = plan_workload(snapshot, flags or Policy(), NOW)
    if isinstance(step := plan.steps[0], Resize):
        return f"{step.reason} {sizing.shapes(step.goal)}"
    blocked = [c.message for c in conditions_of(snapshot, plan) if c.type == "RescueBlocked"]
    return blocked[0].partition("because ")[2] if blocked else None


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        (GROWING, "MemoryGrowing 100m/200m 358Mi/558Mi"),
        (seen((320, 335, 350), exact=False), "MemoryGrowing 100m/200m 358Mi/558Mi"),
        (seen((200, 200, 200, 200, 200, 260)), "MemoryGrowing 100m/200m 832Mi/1032Mi"),
        (seen((100, 115, 130)), None),
        (seen((390, 390, 390)), None),
        (seen((10, 380, 381)), None),
        (seen((360, 320, 335, 350)), None),
        (seen((320, 335, 350), age=120), None),
        (seen(cache=(200, 250, 299)), None),
        (seen((300, 300, 300), cache=(90, 90, 90), stall=0.3), "MemoryStalled 100m/200m 300Mi/500Mi"),
        (seen(stall=0.3), None),
        (PINNED, "CPUStarved 199m/500m 200Mi/400Mi"),
        (seen((100,), cpu=199), None),
        (seen(cpu=170), None),
        (seen(cpu=800), None),
        (seen(cpu=60, throttled=(0.3, 0.3)), "CPUStarved 100m/300m 200Mi/400Mi"),
        (seen(cpu=60, throttled=(0.0, 0.9)), None),
        (seen(cpu=60, throttled=(0.1, 0.1)), None),
    ],
)
def test_what_counts_as_pressure(signals, expected):
    assert outcome(signals) == expected


@pytest.mark.parametrize("mode", ["Off", "Initial", "Recreate"])
def test_only_the_in_place_modes_rescue(mode):
    assert outcome(GROWING, mode=mode) is None


def test_rescues_can_be_turned_off():
    assert outcome(GROWING, flags=Policy(rescue=False)) is None


def test_a_start_may_use_all_its_cpu_for_two_minutes():
    def starting(seconds):
        return pod(**POD, ready=False, status={"state": {"running": {"startedAt": plans.ago(seconds)}}})

    assert outcome(PINNED, starting(100)) is None
    assert outcome(PINNED, starting(200)).startswith("CPUStarved")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"controlledValues": "RequestsOnly"}, "controlledValues is RequestsOnly"),
        ({"controlledResources": ["memory"]}, None),
        ({"mode": "Off"}, None),
        ({"maxAllowed": {"cpu": "300m"}}, "CPUStarved 199m/300m 200Mi/400Mi"),
        ({"maxAllowed": {"cpu": "200m"}}, "CPUStarved 199m/200m 200Mi/400Mi"),
        ({"maxAllowed": {"cpu": "100m"}}, "it has reached maxAllowed"),
    ],
)
def test_the_resource_policy_is_obeyed(policy, expected):
    assert outcome(PINNED, policy=policy) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({"podfit/cpu-limit": "keep"}, "podfit/cpu-limit is keep"),
        ({"podfit/max-cpu-limit": "300m"}, "CPUStarved 199m/300m 200Mi/400Mi"),
        ({"podfit/max-cpu-limit": "100m"}, "it has reached podfit/max-cpu-limit"),
    ],
)
def test_limit_rules_and_ceilings_are_obeyed(setting, expected):
    assert outcome(PINNED, pod(**POD | {"cpu": "199m/200m"}), annotations=setting) == expected


def test_a_rescue_restarts_nothing():
    assert outcome(GROWING, pod(**POD, restart_for=["memory"])) == "its resizePolicy would restart it"


@pytest.mark.parametrize(
    ("signals", "size", "free", "expected"),
    [
        (GROWING, POD, {"memory": "50Mi"}, "MemoryGrowing 100m/200m 250Mi/450Mi"),
        (GROWING, POD, {"memory": "0"}, "node node has only 0 free"),
        (PINNED, POD, {"cpu": "0"}, "CPUStarved 100m/500m 200Mi/400Mi"),
        (PINNED, TIED, {"cpu": "100m"}, "CPUStarved 300m/300m 400Mi/400Mi"),
    ],
)
def test_growth_takes_only_free_room(signals, size, free, expected):
    assert outcome(signals, pod(**size), sizing.node("node", free=free)) == expected


def test_a_limit_range_bounds_it():
    assert outcome(GROWING, None, sizing.limit_range(max={"memory": "450Mi"})).endswith("/450Mi")


def test_a_quota_keeps_room_for_a_rollout():
    quota = sizing.quota({"limits.memory": "900Mi"}, {"limits.memory": "400Mi"})
    assert outcome(GROWING, None, quota, surge=1).endswith("/450Mi")


def test_a_lowered_limit_goes_back_to_the_submitted_one_at_once():
    submitted = {"podfit/original-resources": plans.sizes_record(cpu="200m/200m", memory="4Gi/4Gi")}
    assert outcome(GROWING, pod(**TIED, annotations=submitted)) == "MemoryGrowing 200m/200m 4Gi/4Gi"


def test_a_rescue_replaces_a_resize_that_waits_for_room():
    deferred = [plans.condition("PodResizePending", "Deferred")]
    waiting = pod(cpu="3/6", memory="200Mi/400Mi", actual={"cpu": "100m/200m"}, conditions=deferred)
    assert outcome(GROWING, waiting) == "MemoryGrowing 100m/200m 358Mi/558Mi"


@pytest.mark.parametrize(
    ("size", "conflict", "expected"),
    [
        (POD, "report", "CPUStarved 100m/500m 200Mi/400Mi"),
        (POD, "yield", None),
        (TIED, "report", "a larger request would keep its HPA from adding replicas"),
    ],
)
def test_a_rescue_leaves_an_hpa_its_signal(size, conflict, expected):
    metric = {"resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}
    hpas = [convert({"spec": {"metrics": [metric], "maxReplicas": 5}}, Hpa)]
    assert outcome(PINNED, pod(**size), hpas=hpas, annotations={"podfit/hpa-conflict": conflict}) == expected


@pytest.mark.parametrize(
    ("signals", "harm"),
    [
        (seen(throttled=(0.06,)), "CPU throttling"),
        (seen((380, 380, 380), stall=0.2), "memory stalls"),
    ],
)
def test_a_shrink_is_undone_by_what_the_kubelet_shows(signals, harm):
    shrunk = pod(**POD, annotations=plans.resized(100, cpu="100m/300m", memory="200Mi/600Mi"))
    plan = plans.plan(vpa(cpu="100m", memory="200Mi"), shrunk, signals=lambda _: {"app": signals})
    assert harm in plan.steps[0].message
    assert sizing.shapes(plan.steps[0].goal) == "100m/300m 200Mi/600Mi"


@settings(max_examples=150)
@given(
    memory=st.lists(st.integers(1, 400), min_size=1, max_size=12),
    cpu=st.integers(0, 240),
    size=st.sampled_from([POD, TIED, {"cpu": "200m/200m", "memory": "399Mi/400Mi"}]),
    free=st.integers(0, 500),
    most=st.integers(1, 900),
)
def test_a_rescue_only_raises_keeps_the_class_and_stays_within_its_bounds(memory, cpu, size, free, most):
    the_pod, signals = pod(**size), seen(memory, cpu=cpu)
    node = sizing.node("node", free={"cpu": f"{free}m", "memory": f"{free}Mi"})
    allowed = [{"containerName": "*", "maxAllowed": {"cpu": f"{most}m", "memory": f"{most}Mi"}}]
    plan = plans.plan(
        vpa("InPlace", policies=allowed), the_pod, nodes={"node": node}, signals=lambda _: {"app": signals}
    )
    step = plan.steps[0]
    if step.reason in ("MemoryGrowing", "CPUStarved"):
        assert qos_class(step.goal) == qos_class(the_pod)
        for change in changes_between(the_pod, step.goal):
            unit = MIB if change.resource == "memory" else 1
            assert change.old < change.new <= most * unit
            assert change.field == "limit" or change.new - change.old <= free * unit


@pytest.mark.parametrize(("reason", "expected"), [(Reason.PDB, "Resize"), (Reason.RETRYING, "Retrying")])
def test_a_rescue_does_not_wait_out_a_refused_eviction(reason, expected):
    backoffs = {"a-uid": Backoff(reason, "", NOW + 60, False)}
    plan = plans.plan(vpa(), pod(**POD), signals=lambda _: {"app": GROWING}, backoffs=backoffs)
    assert plans.outcomes(plan) == {"a": expected}
