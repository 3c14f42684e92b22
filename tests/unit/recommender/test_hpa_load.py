"""What the recommender makes of the usage that an HPA scales on."""

import pytest
from msgspec.structs import replace

from recommender.controller.hpa_feeder import GONE_SECONDS, feed_loads
from recommender.estimators.protocol import Workload
from recommender.history.aggregate import History
from recommender.history.tuning import DAY, Tuning
from recommender.sources.usage import Sample
from tests.support import plans
from tests.support.hpas import hpa_view
from vpa_core.api.neighbours import Behavior, ScalingRules
from vpa_core.api.quantity import Quantity
from vpa_core.policy.resolve import EffectivePolicy

KEY, HOUR = ("", "cpu"), 3600


class Rounds:
    """Pods of 100m under a target of 50%, with 2 to 4 replicas."""

    def __init__(self, hpa=None, mode="InPlace"):
        self.vpa = plans.vpa(mode)
        self.now, self.loads, self.history = plans.NOW, {}, History(Tuning())
        self.hpas = [hpa or hpa_view(most=4)]

    def run(self, *usages, count=1, every=60, pods=None, cpu="100m"):
        pods = pods or [plans.pod(str(number), cpu=cpu) for number in range(len(usages))]
        workload = Workload(
            vpa=self.vpa,
            policy=EffectivePolicy(learning_period=0),
            pods=pods,
            hpas=self.hpas,
            server_version=(1, 34),
            histories={"app": self.history},
            rules={},
            loads=self.loads,
        )
        for _ in range(count):
            self.now += every
            samples = ([Sample("app", self.now, 15, used, 0)] for used in usages)
            feed_loads(workload, dict(zip((pod.key for pod in pods), samples, strict=True)), self.now)
        return self.loads[KEY].load if self.loads else None


def test_the_peak_is_that_of_the_whole_load_on_the_fewest_replicas():
    assert Rounds().run(10, 30).enough == Rounds().run(10, 10, 10, 10).enough == 24


def test_starting_and_boosted_pods_do_not_count():
    boosted = plans.pod("b", annotations={"vpaCpuStartupBoost/app": "{}"})
    pods = [plans.pod("a"), plans.pod("new", age=-50), plans.pod("unready", ready=False), boosted]
    assert Rounds().run(20, 900, 900, 900, pods=pods).burst == 21


def test_a_peak_is_remembered_for_two_weeks_of_samples():
    rounds = Rounds()
    high = rounds.run(40, 40).enough
    rounds.now += 100 * DAY
    assert rounds.run(10, 10, count=13, every=DAY).enough >= high
    assert rounds.run(10, 10, count=2, every=DAY).enough < 20


def test_an_hpa_that_is_new_to_an_old_workload_starts_from_its_history():
    rounds = Rounds()
    for hour in range(24):
        rounds.history.add_cpu("gone", plans.NOW - DAY + hour * HOUR, 45 if hour == 3 else 5, 60)
    assert rounds.run(5, 5).enough > 45


def test_pods_grow_only_when_held_at_the_most_replicas_beyond_the_tolerance():
    assert Rounds().run(200, 200, 200, count=5).needed == 0
    assert Rounds().run(55, 55, 55, 55, count=5).needed == 0
    tolerant = hpa_view(most=4)
    wide = replace(tolerant.spec, behavior=Behavior(ScalingRules(Quantity("0.5"))))
    assert Rounds(replace(tolerant, spec=wide)).run(70, 70, 70, 70, count=5).needed == 0
    rounds = Rounds()
    assert rounds.run(*[900] * 4, count=2).needed == 0
    assert rounds.run(*[900] * 4, count=5, every=0).needed == 0
    assert rounds.run(*[70] * 4).needed == 70


@pytest.mark.parametrize(("mode", "hours"), [("InPlace", 6), ("Recreate", 26)])
def test_growth_is_given_back_after_a_quiet_hour_unless_it_is_needed_daily(mode, hours):
    rounds = Rounds(mode=mode)
    assert rounds.run(*[200] * 4, count=3).needed == 200
    assert rounds.run(190, 190, count=30, every=HOUR).needed == 200
    assert rounds.run(10, 10, count=59).needed == 200
    assert rounds.run(10, 10, count=2).needed == 0
    assert rounds.run(*[200] * 4, count=3).needed == 200
    assert rounds.run(10, 10, count=hours, every=HOUR).needed == 200
    assert rounds.run(100, 100, every=HOUR).needed in (114, 115)


def test_pods_that_were_enlarged_earlier_keep_their_size():
    submitted = {"podfit/original-resources": plans.sizes_record()}
    pods = [plans.pod(name, cpu="600m", annotations=submitted) for name in "abc"]
    assert Rounds().run(300, 300, 300, pods=pods).needed == 300


def test_the_load_outlasts_a_short_absence_of_the_hpa():
    rounds = Rounds()
    before, hpas = rounds.run(40, 40), rounds.hpas
    rounds.hpas = []
    assert rounds.run(1, 1, count=2).gone_at
    rounds.hpas = hpas
    assert rounds.run(40, 40) == before
    rounds.hpas = []
    assert rounds.run(1, 1, count=2, every=GONE_SECONDS) is None
