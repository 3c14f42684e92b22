"""When a status and a checkpoint are worth a write."""

from collections import Counter

import pytest
from msgspec.structs import replace

from recommender.controller.status import basic_conditions, plan_status
from recommender.estimators.protocol import Estimate
from recommender.storage.checkpoints import Unsaved, due
from vpa_core.api.meta import Condition, Key, Metadata
from vpa_core.api.vpa import Vpa

NOW = 1767225600
BASE = Estimate(True, 1.0, 870, 1000, 25, 0, 1000, None, lower=800, target=1000, upper=2000)
PROVIDED = list(basic_conditions(is_provided=True, has_pods=True, unsupported=""))


def published(result=BASE):
    vpa = Vpa(metadata=Metadata(generation=1))
    return replace(vpa, status=plan_status(vpa, {"app": {"memory": result}}, PROVIDED, 0.05, NOW))


@pytest.mark.parametrize(
    ("change", "tolerance", "is_written"),
    [
        ({}, 0, False),
        ({"lower": 830, "upper": 1920}, 0.05, False),
        ({"lower": 801}, 0, True),
        ({"lower": 850}, 0.05, True),
        ({"upper": 1900}, 0.05, True),
        ({"target": 1001}, 0.05, True),
        ({"uncapped_target": 1001}, 0.05, True),
        ({"lower": 810, "oom_floor": 810}, 0.05, True),
    ],
)
def test_only_drift_of_the_bounds_is_tolerated(change, tolerance, is_written):
    result = replace(BASE, **change)
    status = plan_status(published(), {"app": {"memory": result}}, PROVIDED, tolerance, NOW)
    assert status == (published(result).status if is_written else None)


@pytest.mark.parametrize(
    "recommendation",
    [{}, {"other": {"memory": BASE}}, {"app": {"cpu": BASE}}, {"app": {"cpu": BASE, "memory": BASE}}],
)
def test_other_containers_or_resources_are_written(recommendation):
    assert plan_status(published(), recommendation, PROVIDED, 0.05, NOW)


def test_foreign_conditions_and_transition_times_are_kept():
    vpa = published()
    (provided,) = vpa.status.conditions
    foreign = Condition("UpdatesHeld", "True", "Quota")
    stored = replace(vpa.status, conditions=(Condition("ConfigDeprecated", "True"), provided, foreign))
    status = plan_status(replace(vpa, status=stored), {"app": {"memory": BASE}}, PROVIDED, 0.05, NOW + 99)
    assert status.conditions == (provided, foreign)


@pytest.mark.parametrize("histories", [3, 1000, 5000])
def test_checkpoints_rotate_evenly_and_none_falls_ten_minutes_behind(histories):
    keys = [Key("ns", str(index)) for index in range(histories)]
    unsaved_since, writes = {}, Counter()
    for minute in range(25):
        now = minute * 60 + (minute % 3 - 1) * 4  # rounds are never quite punctual
        for key in keys:
            unsaved_since.setdefault(key, now)
        assert now - min(unsaved_since.values()) < 600
        entries = [Unsaved(True, True, since, key, "app") for key, since in unsaved_since.items()]
        for entry in due(entries, histories, 60, 600, now):
            del unsaved_since[entry.vpa]
            writes[minute] += 1
    assert set(writes.values()) == {histories // 10 or histories}


def test_kills_and_then_histories_with_no_checkpoint_go_first():
    old = [Unsaved(True, True, 0, Key("ns", str(index)), "app") for index in range(50)]
    new = Unsaved(True, False, 50, Key("ns", "new"), "app")
    killed = Unsaved(False, True, 59, Key("ns", "killed"), "app")
    assert due([*old, new, killed], 52, 60, 600, 60)[:2] == [killed, new]
