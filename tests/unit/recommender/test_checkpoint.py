import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.estimators.percentile import estimate
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.oom import Kill
from recommender.history.tuning import MIB, Rules, Tuning
from vpa_core.api.quantity import CPU, MEMORY

START = 1767225600
GIB = 1024 * MIB
TUNING = Tuning()

# As release 0.1 wrote them. Every later release must read these, so never edit them.
FROZEN_STATUS = {
    "version": "v3",
    "lastUpdateTime": "2026-01-01T01:01:00Z",
    "firstSampleStart": "2026-01-01T00:00:00Z",
    "lastSampleStart": "2026-01-01T01:00:00Z",
    "totalSamplesCount": 61,
    "cpuHistogram": {
        "referenceTimestamp": "2026-01-01T00:00:00Z",
        "bucketWeights": {"25": 10000},
        "totalWeight": 6.188948804294304,
    },
    "memoryHistogram": {"referenceTimestamp": "2026-01-02T00:00:00Z"},
}
FROZEN_EXTRAS = (
    '{"version":1,"savedAt":1767229260,"samples":61,"activeAt":1767229230,'
    '"peaks":[["web-0",1767312000.0,536870912,1288490188]],'
    '"kills":{"last":{"uid-0":[1767229230,1073741824]}},'
    '"floor":{"amount":1481763716,"limit":1073741824,"wanted":1481763716,"killedAt":1767229230,'
    '"ceiling":4294967296,"ceilingUntil":1767315630.0,"heldSince":1767229230,"usagePeak":0}}'
)


def load(status, extras=None):
    return checkpoint.load(msgspec.json.encode(status), extras, TUNING)


def test_a_checkpoint_of_the_first_release_still_opens():
    history = load(FROZEN_STATUS, FROZEN_EXTRAS)
    memory = estimate(history, MEMORY, Rules())
    assert (memory.oom_floor, memory.lower, memory.target) == (1481763716, 1483121048, 1555165137)
    assert estimate(history, CPU, Rules()).upper == 14675
    assert history.floor.ceiling == 4 * GIB
    assert history.add_kill(Kill("web-0", "uid-0", START + 3630, limit=2 * GIB), TUNING) is None


@pytest.mark.parametrize(
    ("change", "extras"),
    [
        ({"lastUpdateTime": "2026-01-01T01:02:00Z"}, FROZEN_EXTRAS),
        ({"totalSamplesCount": 62}, FROZEN_EXTRAS),
        ({}, FROZEN_EXTRAS.replace('"version":1', '"version":2')),
        ({}, FROZEN_EXTRAS[:50]),
        ({}, FROZEN_EXTRAS.replace("1767312000.0", "1e300")),
        ({}, '{"a":' + "[" * 100_000),
    ],
    ids=["rewritten", "more samples", "a later format", "cut off", "absurd time", "deeply nested"],
)
def test_extras_that_do_not_belong_to_the_status_are_ignored(change, extras):
    history = load(FROZEN_STATUS | change, extras)
    assert history.floor is None
    assert not estimate(history, MEMORY, Rules()).measured
    assert estimate(history, CPU, Rules()).target == 587


def test_kills_before_upstreams_last_write_are_not_counted_again():
    history = load(FROZEN_STATUS)
    assert history.add_kill(Kill("web-0", "uid-0", START + 3630, limit=GIB), TUNING) is None
    assert history.add_kill(Kill("web-0", "uid-0", START + 3700, limit=GIB), TUNING)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": "v2"}, "version is 'v2'"),
        ({"cpuHistogram": {"totalWeight": -1}}, "cpuHistogram.totalWeight"),
        ({"cpuHistogram": {"bucketWeights": {"176": 1}}}, "cpuHistogram.bucketWeights"),
        ({"memoryHistogram": {"bucketWeights": {"3": "many"}}}, "memoryHistogram.bucketWeights"),
        ({"firstSampleStart": "yesterday"}, "firstSampleStart"),
    ],
)
def test_a_bad_status_is_refused_with_its_cause(change, cause):
    with pytest.raises(checkpoint.BadCheckpoint, match=cause):
        load(FROZEN_STATUS | change)


def test_upstreams_empty_checkpoint_gives_no_recommendation():
    empty = {"referenceTimestamp": None}
    times = dict.fromkeys(("firstSampleStart", "lastSampleStart"))
    history = load({"version": "v3", "cpuHistogram": empty, "memoryHistogram": empty, **times})
    assert not any(estimate(history, resource, Rules()).measured for resource in (CPU, MEMORY))


def test_a_restored_open_peak_is_replaced_and_not_counted_twice():
    history = History(TUNING)
    history.add_memory("pod", START, GIB, TUNING)
    restored = load(*checkpoint.save(history, START + 60))
    for each in (history, restored):
        each.add_memory("pod", START + 120, 2 * GIB, TUNING)
    assert restored.memory.weights.tolist() == history.memory.weights.tolist()


def test_the_annotation_of_a_huge_daemonset_stays_small_and_loses_no_peak():
    history = History(TUNING)
    for index in range(5000):
        pod = f"{'agent' * 11}-{index}"
        history.add_memory(pod, START, GIB + index * MIB, TUNING)
        history.add_kill(Kill(pod, f"{index:036}", START + 1 + index, limit=GIB), TUNING)
    status, extras = checkpoint.save(history, START + 6000)
    assert len(extras) < 32 * 1024
    assert len(json.loads(extras)["peaks"]) == checkpoint.MAX_OPEN_PEAKS
    assert load(status, extras).memory.total == pytest.approx(history.memory.total)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"), st.integers(1, 40_000), st.integers(0, 8000), st.integers(0, 8 * GIB)
        ),
        min_size=1,
        max_size=30,
    )
)
def test_saving_and_loading_keeps_every_weight_to_the_stored_precision(samples):
    history, now = History(TUNING), START
    for pod, gap, cpu, memory in samples:
        now += gap
        history.add_cpu(pod, now, cpu)
        history.add_memory(pod, now, memory, TUNING)
    restored = load(*checkpoint.save(history, now))
    assert (restored.samples, restored.first_sample) == (history.samples, history.first_sample)
    for before, after in ((history.cpu, restored.cpu), (history.memory, restored.memory)):
        assert after.weights == pytest.approx(before.weights, abs=before.total / 500)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"ceiling":4294967296', '"ceiling":-7'),
        ('"amount":1481763716', f'"amount":{10**400}'),
        ('"killedAt":1767229230', '"killedAt":1e300'),
        ('"heldSince":1767229230', '"heldSince":-1e300'),
        ('"activeAt":1767229230', '"activeAt":1e300'),
        ("[1767229230,1073741824]", "[1767229230,-1]"),
        ('"peaks"', f'"cpuPeaks":[[{2**62},1]],"peaks"'),
    ],
    ids=range(7),
)
def test_extras_with_a_value_out_of_range_are_ignored(good, bad):
    damaged, without = load(FROZEN_STATUS, FROZEN_EXTRAS.replace(good, bad)), load(FROZEN_STATUS)
    assert checkpoint.save(damaged, START + 4000) == checkpoint.save(without, START + 4000)


@pytest.mark.parametrize(
    "change",
    [
        {"lastSampleStart": "9999-12-31T23:59:59-12:00"},
        {"firstSampleStart": "0002-01-01T00:00:00Z"},
        {"totalSamplesCount": 2**63 - 1},
        {"cpuHistogram": {"referenceTimestamp": "9999-12-31T23:59:59-12:00"}},
        {"cpuHistogram": {"bucketWeights": {"25": 1}, "totalWeight": 1.7e308}},
    ],
)
def test_a_status_that_could_not_be_saved_again_is_refused(change):
    with pytest.raises(checkpoint.BadCheckpoint, match=r"out of range|<="):
        load(FROZEN_STATUS | change)
