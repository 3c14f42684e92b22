"""How a group's samples become its requests, and how a newcomer starts."""

from collections.abc import Mapping

import pytest

from recommender.estimators.percentile import recommend
from recommender.estimators.pod_sizes import plan_pod_sizes
from recommender.history.aggregate import History
from recommender.history.groups import MOST_GROUPS, Groups
from recommender.history.oom import Kill
from recommender.history.tuning import DAY, MIB, Rules, Tuning
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.state.pod_sizes import PodSizes

TUNING = Tuning()
HOUR = 3600
SMALL, LARGE = (100, 400 * MIB), (2000, 4000 * MIB)


class Replicas:
    """One container's history, with a group for each pod."""

    def __init__(self, rules: Rules | None = None) -> None:
        self.now = 20_000 * DAY
        self.rules = {"app": rules or Rules()}
        self.history = History(TUNING)
        self.groups = self.history.groups = Groups("pod")
        self.sizes: PodSizes | None = None

    def run(self, seconds: float, use: Mapping[str, tuple[int, int]], minutes: int = 10) -> None:
        """A key such as `big/1` is on a node of the kind `big`."""
        for _ in range(int(seconds / 60 / minutes)):
            self.now += minutes * 60
            for key, (cpu, memory) in use.items():
                self.history.add_cpu(key, self.now, cpu, minutes)
                self.history.add_memory(key, self.now, memory, TUNING)
                group = self.groups.get(key, self.now, TUNING)
                group.add(self.now, cpu, memory, TUNING, minutes)
                group.kind = key.rpartition("/")[0]
            self.plan()

    def plan(self) -> None:
        histories = {"app": self.history}
        self.workload = recommend(histories, self.rules)
        self.sizes = plan_pod_sizes("pod", self.workload, histories, self.rules, self.sizes, DAY, self.now)

    def need(self, key: str, resource: str = CPU) -> int:
        return self.sizes.column("app", resource).need_at(self.sizes.positions.get(key))


def test_no_replica_shrinks_before_it_has_learned_and_then_each_has_its_own_size():
    replicas = Replicas()
    replicas.run(23 * HOUR, {"0": LARGE, "1": SMALL})
    assert (replicas.need("1"), replicas.need("1", MEMORY)) == (0, 0)
    replicas.run(2 * HOUR, {"0": LARGE, "1": SMALL})
    assert 2300 <= replicas.need("0") <= 2450
    assert 115 <= replicas.need("1") <= 125
    assert 690 * MIB <= replicas.need("1", MEMORY) <= 720 * MIB


def test_the_extra_room_for_memory_narrows_as_history_grows():
    replicas = Replicas()
    replicas.run(14 * DAY, {"0": LARGE, "1": SMALL}, minutes=60)
    assert 460 * MIB <= replicas.need("1", MEMORY) <= 550 * MIB


def test_a_replica_with_only_a_little_less_memory_keeps_the_workloads():
    replicas = Replicas()
    replicas.run(2 * DAY, {"0": LARGE, "1": (100, 3000 * MIB)}, minutes=60)
    assert "1" in replicas.sizes.groups
    assert replicas.need("1", MEMORY) == 0


@pytest.mark.parametrize(("kind", "least", "most"), [("big", 2300, 2450), ("tiny", 115, 125), ("new", 0, 0)])
def test_a_newcomer_starts_from_the_groups_on_its_kind_of_node(kind, least, most):
    replicas, use = Replicas(), {"big/1": LARGE, "tiny/1": SMALL}
    replicas.run(2 * DAY, use, minutes=60)
    assert least <= replicas.need(kind) <= most
    replicas.run(20 * HOUR, use | {f"{kind}/2": (30, 300 * MIB)}, minutes=60)
    assert least <= replicas.need(f"{kind}/2") <= most
    replicas.run(6 * HOUR, use | {f"{kind}/2": (30, 300 * MIB)}, minutes=60)
    assert 30 < replicas.need(f"{kind}/2") < 45


def test_a_lone_replica_keeps_the_workloads_target():
    replicas = Replicas()
    replicas.run(2 * DAY, {"big/1": LARGE}, minutes=60)
    assert replicas.sizes.groups == ()


def test_a_newcomer_grows_while_it_learns():
    replicas = Replicas()
    replicas.run(2 * DAY, {"tiny/1": SMALL}, minutes=60)
    replicas.run(HOUR, {"tiny/1": SMALL, "tiny/2": LARGE})
    assert replicas.need("tiny/2") >= 2300
    assert replicas.need("tiny/2", MEMORY) >= 4600 * MIB


@pytest.mark.parametrize(("busy_minutes", "is_raised"), [(8, False), (12, True)])
def test_a_follower_that_takes_over_is_raised_within_minutes(busy_minutes, is_raised):
    replicas = Replicas()
    replicas.run(2 * DAY, {"0": LARGE, "1": SMALL}, minutes=60)
    replicas.run(busy_minutes * 60, {"0": SMALL, "1": LARGE}, minutes=1)
    assert (replicas.need("1") >= 2300) == is_raised
    assert (replicas.need("1", MEMORY) or replicas.workload["app"][MEMORY].target) >= 4600 * MIB


def test_a_surge_of_all_replicas_gets_no_more_than_the_workloads_target():
    replicas = Replicas()
    replicas.run(2 * DAY, {"0": SMALL, "1": SMALL}, minutes=60)
    replicas.run(1200, {"0": LARGE, "1": LARGE}, minutes=1)
    assert replicas.need("0") <= replicas.workload["app"][CPU].target


def test_use_that_wavers_changes_nothing_that_is_published():
    replicas = Replicas()
    replicas.run(DAY + HOUR, {"0": LARGE, "1": SMALL}, minutes=60)
    before = replicas.sizes
    replicas.run(12 * HOUR, {"0": (1950, 4020 * MIB), "1": (97, 402 * MIB)}, minutes=60)
    assert replicas.sizes == before


def test_the_floor_after_a_kill_steps_down_and_goes():
    replicas, use = Replicas(), {"0": SMALL, "1": SMALL}
    replicas.run(2 * DAY, use, minutes=60)
    replicas.groups.by_key["1"].add_kill(replicas.now, 1000 * MIB, TUNING)
    replicas.run(4 * DAY, use, minutes=60)
    assert replicas.need("1", MEMORY) == 1000 * MIB
    assert replicas.need("0", MEMORY) < 500 * MIB
    replicas.run(16 * DAY, use, minutes=60)
    assert replicas.need("1", MEMORY) < 500 * MIB
    assert replicas.sizes.column("app", MEMORY).killed == ()


def test_a_replica_that_goes_on_using_more_after_its_kill_never_enlarges_the_others():
    replicas, use = Replicas(), dict.fromkeys(map(str, range(20)), SMALL)
    replicas.run(DAY, use, minutes=360)
    needed = replicas.history.add_kill(Kill("0", "uid", replicas.now, limit=1000 * MIB), TUNING)
    replicas.groups.by_key["0"].add_kill(replicas.now, TUNING.with_margin(needed), TUNING)
    replicas.run(9 * DAY, use | {"0": (100, 1200 * MIB)}, minutes=360)
    column = replicas.sizes.column("app", MEMORY)
    assert replicas.workload["app"][MEMORY].is_oom_floor
    assert (column.killed, replicas.groups.by_key["0"].floor) == ((), 0)
    assert 0 < column.without_kills < 500 * MIB < replicas.need("0", MEMORY)


def test_the_recommenders_maximum_and_rounding_hold_for_each_group():
    replicas = Replicas(Rules(global_max={MEMORY: 2000 * MIB}, whole_cores=True))
    replicas.run(2 * DAY, {"0": (2000, 5000 * MIB), "1": SMALL}, minutes=60)
    assert (replicas.need("0"), replicas.need("1")) == (3000, 1000)
    assert replicas.need("0", MEMORY) <= 2000 * MIB


def test_the_number_of_groups_is_bounded():
    groups = Groups("pod")
    assert all(groups.get(str(index), 0, TUNING) for index in range(MOST_GROUPS))
    assert groups.get("one more", 0, TUNING) is None
