"""Runs one soak and judges it. Each assertion is then shown a doctored record, on which it must fail."""

import asyncio
import os
from collections import Counter
from dataclasses import replace

import pytest
from msgspec.structs import replace as edited

from tests.soak import checks
from tests.soak.run import Soak
from vpa_core.api.meta import Key
from vpa_core.state.manual_resize import MANUAL_ANNOTATION

WORKLOADS = int(os.environ.get("PODFIT_SOAK_WORKLOADS", "200"))
ROUNDS = int(os.environ.get("PODFIT_SOAK_ROUNDS", "3"))
SEED = int(os.environ.get("PODFIT_SOAK_SEED", "1"))

pytestmark = pytest.mark.timeout(2400 + 600 * ROUNDS)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    directory = tmp_path_factory.mktemp("soak")
    print(f"\nSeed {SEED}, {WORKLOADS} workloads, {ROUNDS} rounds of faults. Logs: {directory}")
    record = asyncio.run(Soak(directory, WORKLOADS, ROUNDS, SEED).run())
    for name, value in figures(record).items():
        print(f"{name:<32}{value:>7}")
    return record


def figures(record):
    writes = [write for write in record.writes if write.received >= record.began]
    work = Counter(
        "unboost" if write.action == "resize" and write.pod.is_boosted else write.action for write in writes
    )
    return {
        "pods": sum(workload.replicas for workload in record.fleet),
        "seconds of faults": round(record.healed - record.began),
        "seconds to converge afterwards": round(record.settled - record.healed),
        "target changes": sum(workload.retargets for workload in record.fleet),
        "rollouts": sum(workload.rollouts for workload in record.fleet),
        **{f"{action}s": work[action] for action in ("resize", "unboost", "eviction", "checkpoint")},
        **dict(sorted(record.faults.items())),
    }


def first(record, action, style=""):
    return next(w for w in record.writes if w.action == action and w.key.name.startswith(style))


def test_there_was_work_and_there_were_faults(record):
    counts = figures(record)
    assert all(counts[name] for name in ("rollouts", "resizes", "unboosts", "evictions", "checkpoints"))
    assert any(name.startswith("proxy") for name in counts)


def test_no_component_hit_a_bug(record):
    lines = [line for log in record.logs.values() for line in log.splitlines()]
    assert [line for line in lines if "Traceback" in line] == []


def test_no_budget_was_overspent(record):
    assert checks.overspent_budgets(record.fleet, record.writes) == []


def test_no_pod_was_evicted_for_a_transient_error(record):
    assert checks.groundless_evictions(record.fleet, record.writes) == []


def test_no_boost_remains(record):
    assert checks.boosts_left(record.final) == []


def test_no_resize_was_taken_for_someone_elses(record):
    assert checks.own_resizes_disowned(record.writes) == []


def test_no_history_was_lost(record):
    assert checks.lost_history(record.writes) == []
    assert checks.checkpoints_behind(record.fleet, record.final, record.healed) == []


def test_everything_converged(record):
    assert checks.unconverged(record.fleet, record.final) == []


@pytest.mark.parametrize("action", ["eviction", "resize"])
def test_disturbing_all_replicas_at_once_would_be_noticed(record, action):
    resize, moment = first(record, "resize", "resized"), record.settled
    pods = [p for p in record.final.pods if checks.workload_key(p.key) == checks.workload_key(resize.key)]
    added = []
    for second, pod in enumerate(pods, 1):
        newer = edited(pod.metadata, resource_version=str(10**12 + second))
        resizing = edited(resize.pod, metadata=newer) if action == "resize" else None
        times = {"received": moment + second, "answered": moment + second + 0.5}
        added.append(replace(resize, **times, action=action, key=pod.key, pod=resizing))
    problems = checks.overspent_budgets(record.fleet, record.writes + added)
    assert f"{action} of {pods[-1].key}" in problems[-1]
    assert "left 0 of" in problems[-1]


@pytest.mark.parametrize("style", ["resized", "never-evicted", "infeasible"])
def test_an_eviction_with_no_ground_would_be_noticed(record, style):
    eviction = replace(first(record, "create", style), action="eviction", pod=None)
    assert str(eviction.key) in checks.groundless_evictions(record.fleet, [*record.writes, eviction])[-1]


def test_a_boost_that_remains_would_be_noticed(record):
    boosted = next(write.pod for write in record.writes if write.pod and write.pod.is_boosted)
    assert checks.boosts_left(replace(record.final, pods=[boosted])) == [f"{boosted.key} is still boosted"]


def test_a_resize_taken_for_someone_elses_would_be_noticed(record):
    resize = first(record, "resize")
    marked = edited(resize.pod, metadata=edited(resize.pod.metadata, annotations={MANUAL_ANNOTATION: "{}"}))
    (problem,) = checks.own_resizes_disowned([replace(resize, pod=marked)])
    assert str(resize.key) in problem


def test_lost_history_would_be_noticed(record):
    seeded = first(record, "checkpoint")
    rolled_back = replace(seeded, checkpoint=seeded.checkpoint | {"metadata": {"resourceVersion": 10**12}})
    for write in (rolled_back, replace(seeded, action="checkpoint-delete")):
        assert any(str(seeded.key) in problem for problem in checks.lost_history([*record.writes, write]))
    stale = replace(record.final, checkpoints=[seeded.checkpoint])
    assert len(checks.checkpoints_behind(record.fleet, stale, record.healed)) == len(record.fleet)


def test_a_pod_at_an_old_size_would_be_noticed(record):
    workload = replace(record.fleet[0], cpu=record.fleet[0].cpu + 1)
    problems = checks.unconverged([workload], record.final)
    assert len(problems) == 1 + workload.replicas
    assert all(str(Key(workload.namespace, workload.name)) in problem for problem in problems)
