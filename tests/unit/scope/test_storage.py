"""What is stored of groups, and when they are forgotten."""

import random

import pytest

from recommender.history import stored_groups
from recommender.history.groups import MOST_GROUPS, Groups
from recommender.history.tuning import DAY, MIB, Tuning
from vpa_core.sizing.groups import group_key
from vpa_core.state.packed import pack

TUNING = Tuning()
NOW = 20_001 * DAY


def reloaded(groups):
    return stored_groups.load(stored_groups.save(groups, TUNING), TUNING)


def test_a_group_is_the_same_after_many_restarts_and_goes_on_as_it_would_have():
    chance, kept, restarted = random.Random(1), Groups("pod"), Groups("pod")
    for hour in range(24 * 6):
        for minute in range(0, 60, 10):
            time, cpu = NOW + hour * 3600 + minute * 60, int(300 * chance.lognormvariate(0, 0.5))
            for groups in (kept, restarted):
                groups.get("0", time, TUNING).add(time, cpu, (900 - hour) * MIB, TUNING, 10)
        if hour == 100:
            for groups in (kept, restarted):
                groups.by_key["0"].add_kill(time, 2000 * MIB, TUNING)
        if hour % 12 == 11:
            restarted = reloaded(restarted)
    one, other = kept.by_key["0"], restarted.by_key["0"]
    assert other.usual_cpu(TUNING) == pytest.approx(one.usual_cpu(TUNING), rel=0.11)
    assert one.highest_memory <= other.highest_memory <= one.highest_memory * 1.02
    assert other.observed == pytest.approx(one.observed, rel=0.1)
    assert other.cpu_minutes == pytest.approx(one.cpu_minutes, rel=0.05)
    assert other.floor == one.floor == 2000 * MIB


def test_five_thousand_nodes_with_nothing_in_common_fit_into_an_annotation():
    chance, groups = random.Random(1), Groups("pod")
    for _ in range(5000):
        group = groups.get(group_key(chance.randbytes(126).hex()), NOW - chance.uniform(0, 8 * DAY), TUNING)
        level = chance.lognormvariate(5, 1.5)
        for minutes in (700, 200, 60, 40):
            cpu = int(level * chance.uniform(1, 3))
            group.add(group.seen_at, cpu, cpu * MIB, TUNING, minutes)
        group.observed, group.last_peak = chance.uniform(0, 99 * DAY), int(level * 2 * MIB)
    assert len(stored_groups.save(groups, TUNING)) <= stored_groups.LONGEST
    assert reloaded(groups).by_key.keys() == groups.by_key.keys()


def test_what_does_not_fit_is_the_shortest_history(monkeypatch):
    monkeypatch.setattr(stored_groups, "LONGEST", 300)
    groups = Groups("pod")
    for age in range(50):
        groups.get(str(age), NOW, TUNING).observed = age
    kept = reloaded(groups).by_key
    assert 0 < len(kept) < 50
    assert list(kept) == [str(age) for age in range(49, 49 - len(kept), -1)]


ROW = [0, 1, 1, [1, 1, 1, 1], 1, 1]
STORED = {"version": 1, "scope": "pod", "seenAt": NOW, "percentile": 0.9, "keys": ["0"], "rows": [ROW]}


@pytest.mark.parametrize(
    "damage",
    [{"version": 2}, {"seenAt": 1e300}, {"percentile": 7}, {"rows": [[-1, *ROW[1:]]]}, {"keys": ["x" * 9]}],
)
def test_damaged_history_counts_as_none(damage):
    assert stored_groups.load(pack(STORED), TUNING).by_key.keys() == {"0"}
    assert stored_groups.load(pack(STORED | damage), TUNING) is None


def test_a_group_goes_when_it_has_been_gone_for_the_retention_period():
    groups = Groups("pod")
    for days in (0, 7, 9):
        groups.get(str(days), NOW - days * DAY, TUNING)
    groups.end_round(NOW, TUNING.retention)
    assert groups.by_key.keys() == {"0", "7"}


def test_nodes_that_have_gone_make_room_for_new_ones():
    groups = Groups("pod")
    for index in range(MOST_GROUPS):
        groups.get(str(index), NOW - index * 10, TUNING)
    groups.end_round(NOW, TUNING.retention)
    assert groups.by_key.keys() == {str(index) for index in range(MOST_GROUPS * 9 // 10)}


def test_history_from_a_clock_that_was_ahead_does_not_outweigh_the_present():
    groups = Groups("pod")
    group = groups.get("0", NOW + 300 * DAY, TUNING)
    group.add(group.seen_at, 2000, None, TUNING)
    groups.end_round(NOW, TUNING.retention)
    group.add(NOW + 600, 100, None, TUNING, 60)
    assert group.observed == 600
    assert group.usual_cpu(TUNING) < 110
