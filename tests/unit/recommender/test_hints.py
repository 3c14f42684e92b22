import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from recommender.estimators.hints import limit_margin, observed_seconds
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.peaks import PEAK_DAYS, highest, with_sample
from recommender.history.tuning import Tuning
from tests.support import plans
from tests.support.learning import DAY, MIB, history_of, recommending
from tests.support.plans import NOW
from vpa_core.api.meta import find_condition
from vpa_core.state.hints import read_hints

HOUR = 3600


def sampled(times):
    history = History(Tuning())
    for time in times:
        history.add_cpu("pod", NOW + time, 1)
    return history


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (range(0, DAY + 1, 60), 24),
        ((0, DAY), 2),
        ([night * DAY + minute * 60 for night in range(9) for minute in range(10)], 24),
    ],
    ids=["a day of samples", "two samples a day apart", "a nightly job"],
)
def test_how_much_history_counts(times, hours):
    assert observed_seconds(sampled(times)) // HOUR == hours


@pytest.mark.parametrize(
    ("days", "period", "margin"),
    [(0, DAY, 2.3), (1, DAY, 2.3), (7, DAY, 1.31), (7, 7 * DAY, 1.31), (100, DAY, 1.23), (0, 0, 1.15)],
)
def test_the_margin_narrows_as_history_grows(days, period, margin):
    assert round(limit_margin(days * DAY, period), 2) == margin


@given(st.lists(st.tuples(st.integers(0, 40 * DAY), st.integers(0, 1000)), min_size=1))
def test_the_peak_is_the_highest_of_the_last_days_in_any_order(samples):
    peaks = ()
    for time, used in samples:
        peaks = with_sample(peaks, time, used)
    last_day = max(time // DAY for time, _ in samples)
    assert highest(peaks) == max(used for time, used in samples if time // DAY >= last_day - PEAK_DAYS)


def test_a_peak_outlives_a_restart_exactly():
    history = history_of(8)
    history.add_cpu("pod", NOW - 7 * DAY, 1234)
    status, extras = checkpoint.save(history, NOW)
    assert highest(checkpoint.load(msgspec.json.encode(status), extras, Tuning()).cpu_peaks) == 1234


@pytest.mark.parametrize(
    ("days", "annotations", "message"),
    [
        (0.25, {}, "Not lowered yet: app cpu until about 2026-01-06 06:00 UTC, app memory until about"),
        (1, {}, None),
        (0, {"podfit/learning-period": "0s"}, None),
        (1, {"podfit/learning-period": "2d"}, "Not lowered yet: app cpu until about 2026-01-06 12:00 UTC"),
    ],
)
def test_low_confidence_says_when_learning_ends(days, annotations, message):
    vpa = recommending(history_of(days), annotations=annotations)
    condition = find_condition(vpa.status.conditions, "LowConfidence")
    assert condition.message.startswith(message) if message else condition is None


def test_hints_add_few_writes_to_a_steady_first_week():
    history, pod, vpa, messages = History(Tuning()), plans.pod(), None, set()
    for now in range(int(NOW), int(NOW) + 7 * DAY, 600):
        history.add_cpu("pod", now, 100 + now % 7, minutes=10)
        history.add_memory("pod", now, (400 + now % 11) * MIB, Tuning())
        vpa = recommending(history, pod, vpa=vpa, now=now)
        messages.add(find_condition(vpa.status.conditions, "SizingHints").message)
    assert len(messages) <= 15


def test_hints_that_were_left_behind_do_not_bind_another_recommender():
    vpa = recommending(history_of(0), plans.pod())
    assert read_hints(vpa)["app"]["cpu"].learning_until
    taken_over = replace(vpa.status, recommendation=plans.vpa().status.recommendation)
    assert read_hints(replace(vpa, status=taken_over)) == {}


def test_a_pod_that_upstream_sized_is_not_taken_for_the_template():
    vpa = recommending(history_of(8), plans.pod(annotations={"vpaUpdates": "container 0: cpu request"}))
    vpa = recommending(history_of(8), plans.pod(cpu="2"), vpa=vpa)
    assert find_condition(vpa.status.conditions, "LowConfidence") is None
