"""What a pause stops, and what it lets through."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from podfit.restore.restorer import Restorer
from tests.support import sizing
from tests.support.plans import (
    NOW,
    ago,
    condition,
    oom,
    outcomes,
    plan,
    pod,
    resized,
    sizes_record,
    step_for,
    vpa,
)
from updater.plan.actions import CancelResize, Resize
from updater.plan.conditions import conditions_of
from updater.plan.snapshot import Snapshot
from vpa_core.api.levels import Level, Reach
from vpa_core.api.meta import Annotations
from vpa_core.api.signals import Sample, Signals
from vpa_core.api.sizing_context import SizingContext
from vpa_core.policy.pause import PAUSED, pause_of
from vpa_core.sizing.create import size_new_pod
from vpa_core.sizing.options import SizingOptions

ON = {"podfit/paused": "true"}
MODES = ("Off", "Initial", "Recreate", "InPlace", "InPlaceOrRecreate")


def under(the_vpa, **levels):
    inherited = (Level(Reach(reach), reach, Annotations.kept(found)) for reach, found in levels.items())
    return replace(the_vpa, inherited=tuple(inherited))


def submitted(**size):
    return {"podfit/original-resources": sizes_record(**size) | {"given": 1}}


@pytest.mark.parametrize(
    ("value", "until"),
    [
        ("true", math.inf),
        (" True ", math.inf),
        ("false", None),
        (ago(-60), NOW + 60),
        (ago(0), None),
        ("2026-01-05T14:00:00+01:00", NOW + 3600),
    ],
)
def test_values(value, until):
    pause = pause_of(vpa(annotations={"podfit/paused": value}), NOW)
    assert (pause and pause.until) == until


@pytest.mark.parametrize(
    "value", ["", "yes", "2h", "2020-01-01T00:00:00", "9999-12-31T23:59:59-12:00", "x" * 9999]
)
def test_a_value_that_makes_no_sense_pauses_and_says_so(value):
    pause = pause_of(vpa(annotations={"podfit/paused": value}), NOW)
    assert pause.until == math.inf
    assert str(pause).startswith("the VPA is paused: podfit/paused is '")
    assert len(str(pause)) < 200


@pytest.mark.parametrize("own", ["false", ago(60), ago(-60)])
@pytest.mark.parametrize("reach", ["cluster", "namespace", "workload"])
def test_no_narrower_level_lifts_or_shortens_a_pause(reach, own):
    the_vpa = under(vpa(annotations={"podfit/paused": own}), **{reach: PAUSED.on(reason="incident")})
    assert str(pause_of(the_vpa, NOW)) == f"the {reach} is paused: incident"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(MODES), st.integers(10, 2000), st.integers(10, 2000), st.booleans(), st.booleans())
def test_a_pod_that_podfit_has_not_harmed_is_left_alone(mode, cpu, memory, is_killed, restarts):
    options = {"status": oom(waiting=True) if is_killed else None, "restart_for": ["cpu"] * restarts}
    the_vpa = vpa(mode, cpu=f"{cpu}m", memory=f"{memory}Mi", annotations=ON)
    assert plan(the_vpa, pod("a", **options), pod("b"), pod("c")).actions == []


def test_a_pause_shows_and_ends_by_itself():
    the_vpa, the_pod = vpa(annotations=PAUSED.on(NOW + 7200, "a sale")), pod()
    paused = plan(the_vpa, the_pod)
    assert (outcomes(paused), paused.review_at) == ({"a": "Paused"}, NOW + 7200)
    (shown,) = conditions_of(Snapshot(vpa=the_vpa, pods=[the_pod]), paused)
    assert (shown.type, shown.message) == ("Paused", "The VPA is paused until 2026-01-05 14:00 UTC: a sale")
    assert outcomes(plan(the_vpa, the_pod, now=NOW + 7200)) == {"a": "Resize"}


@pytest.mark.parametrize(("now", "cpu"), [(NOW, "300m"), (NOW + 60, "600m")])
def test_a_new_pod_keeps_its_size_and_is_boosted_from_that(now, cpu):
    boost = {"cpu": {"type": "Factor", "factor": 3}}
    the_vpa = under(vpa(memory="50Mi", startupBoost=boost), namespace=PAUSED.on(NOW + 60))
    born = size_new_pod(pod(nodeName=""), the_vpa, SizingContext(now=now), SizingOptions())
    assert sizing.shapes(born.pod) == f"{cpu} {'100Mi' if now == NOW else '50Mi'}"


@pytest.mark.parametrize("mode", MODES[1:])
def test_harm_is_undone_in_place_and_nothing_else_moves(mode):
    """The CPU that podfit added stays, though its target has fallen."""
    size = {"cpu": "400m", "memory": "50Mi/50Mi", "annotations": submitted(memory="200Mi/200Mi")}
    found = plan(vpa(mode, memory="60Mi", annotations=ON), pod(status=oom(), **size), pod("b", **size))
    step = step_for(found)
    assert (type(step), step.reason, sizing.shapes(step.goal)) == (Resize, "ShrinkUndone", "400m 200Mi/200Mi")
    assert outcomes(found)["b"] == ("Resize" if mode.startswith("InPlace") else "Paused")


@pytest.mark.parametrize("mode", ["InPlace", "InPlaceOrRecreate"])
async def test_a_pod_that_dies_on_with_its_memory_back_is_named_and_is_blocked_in_a_restore(mode):
    records = submitted(memory="200Mi/200Mi") | resized(100, rescue={"app": 1}, memory="50Mi/50Mi")
    dying = pod(memory="200Mi/200Mi", ready=False, status=oom(restarts=3, waiting=True), annotations=records)
    assert outcomes(plan(vpa(mode, annotations=ON), dying)) == {"a": "InPlaceUpdateIneffective"}
    verdict = await Restorer(None, SizingContext(), {}, 1).send(dying)
    assert (verdict.result, verdict.message[:26]) == ("blocked", "app keeps being OOM-killed")


def test_a_shrink_from_just_before_the_pause_is_still_watched():
    harmed = pod(
        annotations=resized(100, cpu="500m"), conditions=[condition("Ready", since=30, status="False")]
    )
    assert step_for(plan(vpa(cpu="100m", annotations=ON), harmed)).reason == "ShrinkUndone"


def test_a_floor_does_not_enlarge_a_restored_pod():
    floor = {
        "container": "app",
        "bound": "floor",
        "requests": {"cpu": "900m"},
        "target": {},
        "since": int(NOW),
    }
    the_vpa = vpa(annotations=ON | {"podfit/holds": json.dumps([floor])})
    assert outcomes(plan(the_vpa, pod(annotations=submitted()))) == {"a": "Paused"}


def test_a_resize_that_fails_is_taken_back_and_not_made_up_for_by_an_eviction():
    infeasible = [condition("PodResizePending", "Infeasible", 30)]
    stuck = pod(cpu="200m", actual={"cpu": "100m"}, conditions=infeasible, annotations=resized(40))
    assert isinstance(step_for(plan(vpa(annotations=ON), stuck, pod("b"))), CancelResize)


@pytest.mark.parametrize(("own", "goal"), [("200Mi/450Mi", "100m 200Mi/450Mi"), ("200Mi/400Mi", None)])
def test_a_rescue_gives_back_a_lowered_limit_and_no_more(own, goal):
    used = [
        Sample(NOW - back, 15, mib * 2**20, 10, mib * 2**20, 0)
        for back, mib in ((30, 320), (15, 335), (0, 350))
    ]
    the_vpa, the_pod = vpa(annotations=ON), pod(memory="200Mi/400Mi", annotations=submitted(memory=own))
    found = plan(the_vpa, the_pod, signals=lambda _: {"app": Signals(used, [])})
    assert [sizing.shapes(step.goal) for step in found.actions] == ([goal] if goal else [])
    shown = {c.type: c.message for c in conditions_of(Snapshot(vpa=the_vpa, pods=[the_pod]), found)}
    assert "MemoryLeak" not in shown
    assert goal or shown["RescueBlocked"].endswith("because the VPA is paused")
