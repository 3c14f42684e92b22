"""A time that lies ahead does not freeze a target."""

from dataclasses import replace

import msgspec
import pytest
from prometheus_client import CollectorRegistry

from recommender.controller.registry import VpaState
from recommender.controller.sample_feeder import SampleFeeder
from recommender.estimators.hints import plan_hints
from recommender.estimators.hpa_load import LoadTracker
from recommender.estimators.percentile import estimate, recommend
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.oom import Kill
from recommender.history.peaks import highest
from recommender.history.tuning import DAY, MIB, Rules, Tuning
from recommender.metrics import Metrics
from recommender.policy import Defaults
from recommender.sources.usage import Sample
from tests.support import plans
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa
from vpa_core.state.hints import Hint
from vpa_core.state.loads import Load

NOW = 1767225600
GIB = 1024 * MIB
TUNING = Tuning()


def small(at, tuning=TUNING):
    history = History(tuning)
    history.add_cpu("old", at, 100)
    history.add_memory("old", at, 300 * MIB, tuning)
    return history


def saved_and_loaded(history, at, now):
    status, extras = checkpoint.save(history, at)
    return checkpoint.load(msgspec.json.encode(status), extras, TUNING, now)


def assert_follows_a_rise(history, pod):
    for now in range(NOW + 60, NOW + 360, 60):
        history.add_cpu(pod, now, 2000)
        history.add_memory(pod, now, 2 * GIB, TUNING)
        history.keep_replicas({pod})
        history.age(now, TUNING)
    assert estimate(history, CPU, Rules()).target > 2000
    assert estimate(history, MEMORY, Rules()).target > 2 * GIB
    assert history.last_sample == now
    assert highest(history.memory_peaks) == 2 * GIB


@pytest.mark.parametrize("ahead", [600, DAY / 2, 365 * DAY])
def test_history_from_a_clock_that_was_ahead_gives_way(ahead):
    assert_follows_a_rise(small(NOW + ahead), "old")


def test_samples_of_a_node_whose_clock_is_ahead_count_as_of_now():
    feeder = SampleFeeder(defaults=Defaults(), grouper=None, metrics=Metrics(CollectorRegistry()))
    vpa, pod = Vpa(), plans.pod()
    state = VpaState(vpa.key)
    for now, ahead in ((NOW, DAY / 2), (NOW + 60, 0)):
        usage = {pod.key: [Sample("app", now + ahead, 15, 100, GIB)]}
        assert feeder.add(vpa, state, [pod], usage, "workload", now)["app"].cpu == [100]
        assert state.histories["app"].last_sample == now


@pytest.mark.parametrize("pod", ["old", "new"])
@pytest.mark.parametrize("restarts", [False, True])
def test_peaks_of_a_longer_interval_give_way_once_it_is_removed(pod, restarts):
    monthly = replace(TUNING, peak_interval=30 * DAY)
    history = small(NOW, monthly)
    history.age(NOW, monthly)
    assert history.replicas["old"].window_end == NOW + 30 * DAY
    history.keep_replicas({pod})
    assert_follows_a_rise(saved_and_loaded(history, NOW, NOW) if restarts else history, pod)


def test_a_checkpoint_some_hours_ahead_is_used():
    assert_follows_a_rise(saved_and_loaded(small(NOW + DAY / 2), NOW + DAY / 2, NOW), "old")


@pytest.mark.parametrize("field", ["cpu", "memory", "last_sample"])
def test_a_checkpoint_from_next_year_is_refused(field):
    history = small(NOW)
    setattr(history, field, getattr(small(NOW + 365 * DAY), field))
    status = msgspec.json.encode(checkpoint.save(history, NOW)[0])
    with pytest.raises(checkpoint.BadCheckpoint, match="in the future"):
        checkpoint.load(status, None, TUNING, NOW)


def test_a_kill_dated_ahead_counts_once_and_hides_nothing():
    history, early = small(NOW), Kill("old", "uid", NOW + DAY / 2, limit=GIB)
    assert history.add_kill(early, TUNING, NOW)
    assert history.floor.killed_at == NOW
    assert history.add_kill(early, TUNING, NOW + 1) is None
    assert history.add_memory("old", NOW + 60, GIB, TUNING)
    assert history.add_kill(Kill("old", "uid", NOW + 700, limit=2 * GIB, ran_for=700), TUNING, NOW + 700)


def test_a_template_that_was_raised_next_year_is_learnt_in_a_day():
    histories, rules = {"app": small(NOW)}, {"app": Rules()}
    before = {"app": {CPU: Hint(raised_at=NOW + 365 * DAY)}}
    hints = plan_hints(recommend(histories, rules), histories, rules, {}, before, DAY, NOW)
    assert hints["app"][CPU].raised_at == NOW


def test_an_hpas_peak_from_next_year_is_forgotten_like_any_other():
    tracker = LoadTracker(Load(CPU))
    tracker.note_peaks(5000, 5000, NOW + 365 * DAY)
    for day in range(16):
        tracker.note_peaks(100, 100, NOW + day * DAY)
    assert max(day.at_fewest for day in tracker.load.days) < 110
