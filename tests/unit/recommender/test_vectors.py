"""Equality with upstream's recommender: a few reference values, and every vector in $PODFIT_VECTORS."""

import gzip
import json
import os
from pathlib import Path

import msgspec
import pytest

from recommender.controller.status import plan_status
from recommender.estimators.percentile import estimate, recommend
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.histogram import CPU_SCALE, MEMORY_SCALE
from recommender.history.oom import Kill
from recommender.history.tuning import MIB, Rules, Tuning
from vpa_core.api.codec import encode
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.vpa import Vpa

START = 1767225600  # 2026-01-01T00:00:00Z
TUNING = Tuning()
FOLDER = os.environ.get("PODFIT_VECTORS")


def replay(usage):
    history = History(TUNING)
    for minute, (cpu, memory) in enumerate(usage):
        history.add_cpu("pod", START + 60 * minute, cpu)
        history.add_memory("pod", START + 60 * minute, memory, TUNING)
    return history


def bounds(history, resource):
    result = estimate(history, resource, Rules())
    return result.lower, result.target, result.upper


def test_bucket_edges():
    buckets = [1, 2, 4, 10, 36, 175]
    assert [CPU_SCALE.starts[i] for i in buckets] == [10, 20, 43, 125, 958, 1021109]
    assert [MEMORY_SCALE.starts[i] for i in buckets] == [
        10000000, 20499999, 43101249, 125778925, 958363227, 1021109408904,
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("usage", "cpu", "memory"),
    [
        ([(500, 512 * MIB)], (25, 587, 10**14), (262144000, 628694953, 10**14)),
        ([(500, 512 * MIB)] * 61, (559, 587, 14675), (599570229, 628694953, 15717373825)),
        ([(500, 512 * MIB)] * 1441, (585, 587, 1174), (627439446, 628694953, 1257389906)),
        (
            [(100 + 10 * (k % 100), (300 + k // 10) * MIB) for k in range(2880)],
            (715, 1168, 1857),
            (715994763, 716711186, 1075191251),
        ),
    ],
    ids=["one sample", "an hour", "a day", "sawtooth and ramp"],
)
def test_reference_values(usage, cpu, memory):
    history = replay(usage)
    assert (bounds(history, CPU), bounds(history, MEMORY)) == (cpu, memory)


def test_reference_value_after_a_kill_without_a_limit():
    history = replay([(500, 512 * MIB)] * 61)
    history.add_kill(Kill("pod", "uid", START + 3630, request=1024 * MIB), TUNING)
    assert bounds(history, MEMORY) == (1483121048, 1555165137, 38879128425)


def test_reference_checkpoint():
    status, _ = checkpoint.save(replay([(500, 512 * MIB)] * 61), START + 3600)
    assert as_json(status)["cpuHistogram"] == {
        "referenceTimestamp": "2026-01-01T00:00:00Z",
        "bucketWeights": {"25": 10000},
        "totalWeight": pytest.approx(6.188948804294304, rel=1e-12),
    }


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def numbers(histories):
    fields = {"target": "target", "lowerBound": "lower", "upperBound": "upper"}
    fields["uncappedTarget"] = "uncapped_target"
    result = {}
    for name, history in histories.items():
        cpu, memory = (estimate(history, resource, Rules(), len(histories)) for resource in (CPU, MEMORY))
        result[name] = {
            key: {"cpuMillicores": getattr(cpu, field), "memoryBytes": getattr(memory, field)}
            for key, field in fields.items()
        }
    return result


def apply_inputs(vector, histories, after, until):
    inputs = [(row[0], 0, row) for row in vector["samples"]] + [(o["time"], 1, o) for o in vector["ooms"]]
    for time, is_kill, item in sorted(inputs, key=lambda entry: entry[:2]):
        if not after < time <= until:
            continue
        if is_kill:
            kill = Kill(item["pod"], item["pod"], time, request=item["memoryRequestBytes"])
            histories[item["container"]].add_kill(kill, TUNING)
        else:
            _, pod, container, cpu, memory = item
            histories[container].add_cpu(pod, time, cpu)
            histories[container].add_memory(pod, time, memory, TUNING)


@pytest.mark.skipif(not FOLDER, reason="PODFIT_VECTORS does not name a folder of upstream's vectors")
def test_every_vector(subtests):
    paths = sorted(Path(FOLDER).glob("*.json.gz"))
    assert paths
    for path in paths:
        with subtests.test(path.name):
            check_vector(json.loads(gzip.decompress(path.read_bytes())))


def check_vector(vector):
    histories = {c["name"]: History(TUNING) for pod in vector["pods"] for c in pod["containers"]}
    clock = 0
    for expected in vector["expected"]:
        apply_inputs(vector, histories, clock, expected["time"])
        clock = expected["time"]
        assert numbers(histories) == expected["recommendation"]
        recommendation = recommend(histories, dict.fromkeys(histories, Rules()))
        status = plan_status(Vpa(), recommendation, [], 0, clock)
        assert json.loads(encode(status.recommendation)) == expected["statusRecommendation"]

        stored = expected["checkpoints"]
        loaded = {name: checkpoint.load(json.dumps(stored[name]).encode(), None, TUNING) for name in stored}
        assert numbers(loaded) == expected["recommendationFromCheckpoints"]

        for name, history in histories.items():
            for histogram in (stored[name]["cpuHistogram"], stored[name]["memoryHistogram"]):
                if "totalWeight" in histogram:
                    histogram["totalWeight"] = pytest.approx(histogram["totalWeight"], rel=1e-9)
            assert as_json(checkpoint.save(history, clock)[0]) == stored[name]
