import json

import msgspec
import pytest

from recommender.estimators.adaptive import scheduler
from recommender.estimators.adaptive.forecast import Basis
from recommender.estimators.adaptive.state import Held, state_of
from recommender.history import checkpoint
from recommender.history.oom import Kill
from recommender.history.tuning import MIB, Tuning
from tests.support import plans
from tests.support.adaptive import DAY, HOUR, MINUTE, Workload, office_hours
from tests.support.hints import ADAPTIVE, hinted
from vpa_core.api.quantity import CPU

# As release 0.1 wrote it at 08:00 on the third day of `office_hours`. Every later release must read it.
FROZEN = (
    '{"version":1,"seenAt":1767426900,"spacing":300,"cpu":{"pattern":{"shape":[-0.1036,-0.1015,-0.0994,'
    "-0.0973,-0.0953,-0.0933,-0.0914,-0.0895,-0.0877,-0.0859,-0.0841,-0.0824,-0.0807,-0.079,-0.0774,"
    "-0.0551,-0.054,-0.0529,1.7225,1.661,1.6041,1.5512,-0.281,-0.2718,-0.2631,-0.255,-0.2474,-0.2402,"
    "-0.2334,-0.2269,-0.2208,-0.215,-0.2094,-0.2041,-0.199,-0.1941,-0.1894,-0.1849,-0.1806,-0.1765,"
    '-0.1725,-0.1686,-0.1649,-0.1613,-0.1578,-0.1545,-0.1512,-0.1058],"surges":{"18":[7.6009,7.6009]},'
    '"dailyMean":5.425677563361926,"agreement":0.06491027085247708,"spread":0.04321332416099392,'
    '"openSlot":[981903,5.298317366548036,1800.0,0.0]},"exceeded":[0.072749,0.071123,0.069265,0.06841,'
    "0.067392,0.066944,0.066243,0.065457,0.064719,0.063324,0.060994,0.060384,0.059506,0.058948,0.058018,"
    '0.056999,0.055721,0.054791,0.053346,0.050756,0.042687,0.037022,0.033625,0.029669],"age":201360.0,'
    '"level":5.357974588348837,"typical":369.18724751338533,"margin":0.041772,"recent":[5.2983,5.2983],'
    '"bursts":[5.2983]},"cpuPeaks":[20456,[2000,2000,200]],"memoryPeaks":[20456,[524288000,524288000,'
    '524288000]],"held":{"cpu":[212,"Expected",203,211],"memory":[595591168,"DailyPeaks",524288000,'
    '595591168]},"regret":{"cpu":0.002886897176680775,"memory":0.0},"resizes":[1767344700,1767345000,'
    "1767351900,1767353700,1767355500,1767357600,1767360000,1767363000,1767367500,1767374400,1767385800,"
    "1767396600,1767411300]}"
)


def restart(workload, edit=lambda extras: None):
    status, text = checkpoint.save(workload.histories["app"], workload.now)
    extras = json.loads(text)
    edit(extras)
    workload.histories["app"] = checkpoint.load(msgspec.json.encode(status), json.dumps(extras), Tuning())
    return workload.histories["app"]


def test_a_state_of_the_first_release_still_knows_its_target_budget_and_peak():
    workload = Workload().run(5 * MINUTE, cpu=200)
    state = state_of(restart(workload, lambda extras: extras.update(adaptive=json.loads(FROZEN))))
    assert state.held[CPU] == Held(212, Basis.EXPECTED, 203, 211)
    assert (len(state.resizes), state.held["memory"].amount) == (13, 568 * MIB)
    workload.time = 2 * DAY + 8 * HOUR
    published = workload.run(55 * MINUTE, cpu=200).published()["app"]
    assert published["cpu"].target == pytest.approx(2100, abs=5)
    # Its jumps are not known yet, so its headroom stays wide.
    assert published["memory"].target == pytest.approx(575 * MIB, rel=0.02)


@pytest.mark.parametrize("is_read", [True, False])
def test_a_state_is_saved_again_as_it_was_stored(is_read):
    workload = Workload().run(5 * MINUTE, cpu=200)
    history = restart(workload, lambda extras: extras.update(adaptive=json.loads(FROZEN)))
    if is_read:
        state_of(history)
    assert json.loads(checkpoint.save(history, workload.now)[1])["adaptive"] == json.loads(FROZEN)


def test_restarts_change_no_target():
    unbroken, restarted = Workload().run(3 * DAY, cpu=office_hours), Workload()
    for _ in range(18):
        before = restarted.run(4 * HOUR, cpu=office_hours).histories["app"].estimator_state
        # The recommender saves only after it has scheduled on the last samples.
        state_of(restart(restarted)).unweighed = before.unweighed
    assert restarted.resized_at == unbroken.resized_at
    assert restarted.targets == pytest.approx(unbroken.targets, abs=1)


def test_a_restart_keeps_what_is_known_of_memory():
    workload = Workload(step=900).run(1.2 * DAY, cpu=200, memory=lambda time: 2**29 + time * 7919 % 2**28)
    before = workload.histories["app"].estimator_state.memory
    assert before.jumps.highest > 0
    assert state_of(restart(workload)).memory == before


def test_the_state_stays_small_and_a_classic_checkpoint_has_none():
    workload = Workload().run(9 * DAY, cpu=lambda time: 100 + time * 7919 % 3001)
    assert len(workload.histories["app"].estimator_state.encode()) < 3000
    workload.histories["app"].estimator_state = None
    assert "adaptive" not in checkpoint.save(workload.histories["app"], workload.now)[1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(version=2),
        lambda state: state.pop("cpu"),
        lambda state: state["cpu"].update(level=1e6),
        lambda state: state["cpu"].update(exceeded=[0.5]),
        lambda state: state["cpu"].update(typical=1e300),
        lambda state: state["cpu"]["pattern"].update(agreement=1e300),
        lambda state: state["cpu"]["pattern"].update(spread=1e300),
        lambda state: state["regret"].update(cpu=-1),
        lambda state: state["cpu"]["pattern"].update(surges={"48": [1, 1]}),
        lambda state: state["memory"].update(jumps=[0, [-1]]),
        lambda state: state["held"].update(cpu=[0, "Expected", 0, 0]),
    ],
)
def test_a_damaged_or_later_state_is_dropped_and_nothing_else_is(damage):
    workload = Workload().run(HOUR, cpu=200)
    workload.histories["app"].add_kill(Kill("pod-0", "uid", workload.now, limit=600 * MIB), Tuning())
    history = restart(workload, lambda extras: damage(extras["adaptive"]))
    assert (state_of(history), history.samples, history.floor.limit) == (None, 60, 600 * MIB)
    assert 200 < workload.run(HOUR, cpu=200).target() < 250


@pytest.mark.parametrize("was_lost", [True, False])
def test_a_resize_that_missed_its_checkpoint_is_kept_and_charged(was_lost):
    workload = Workload().run(HOUR, cpu=200)
    target = 900 if was_lost else workload.target()
    vpa = plans.vpa(cpu=f"{target}m", bounds={"uncappedTarget": {"cpu": f"{target}m"}})
    state = state_of(restart(workload))
    spent = len(state.resizes)
    for _ in range(2):
        scheduler.reconcile(workload.histories, hinted(vpa, ADAPTIVE, [CPU]), workload.now)
    assert (workload.target(), len(state.resizes)) == (target, spent + was_lost)


def test_a_state_from_a_clock_that_was_ahead_follows_use_again():
    workload = Workload(budget=2, step=HOUR)
    workload.time = 365 * DAY
    workload.run(2 * HOUR, cpu=200, memory=4000 * MIB).run(6 * HOUR, cpu=900, memory=4000 * MIB)
    assert len(workload.resized_at) == 2
    workload.time = 0
    workload.histories["app"].age(workload.now, Tuning())
    workload.run(2 * DAY, cpu=3000)
    assert workload.target() > 3000
    state = state_of(workload.histories["app"])
    assert (state.memory_peaks.days[-1], state.memory.peak_bytes) == (500 * MIB, 500 * MIB)
