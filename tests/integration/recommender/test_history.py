"""History through restarts, missing targets and clean-ups."""

import json
import signal
import time
import zlib

from podfit.sandbox.objects import container, deployment, vpa
from recommender.controller.sample_feeder import SampleFeeder
from tests.support.recommender import (
    FAST,
    condition,
    listed,
    recommended,
    rounds,
    stored_samples,
    upstream_checkpoint,
)
from tests.support.waiting import eventually
from vpa_core.kube import kinds

GIB = 2**30
SLOW = "--recommender-interval=1h"
USAGE = {"usage": "cpu=500m,memory=512Mi"}


async def has_samples(ns, name, least):
    return await stored_samples(ns, name) >= least


async def is_gone(ns, name):
    return await ns.find(kinds.CHECKPOINT, name) is None


async def test_a_killed_recommender_resumes_with_its_bounds_and_its_open_peak(ns, podfit):
    await ns.create(vpa("web"))
    (pod,) = await ns.deploy("web", replicas=1, behaviour={"usage": "cpu=500m,memory=2Gi"})
    recommender = await podfit.spawn("recommender", FAST)
    await recommended(ns, "web")
    await ns.use(pod.metadata.name, cpu="500m", memory="300Mi")
    await eventually(lambda: has_samples(ns, "web-app", 3))
    await recommender.stop(signal.SIGKILL)
    before, saved = await recommended(ns, "web"), (await ns.get(kinds.CHECKPOINT, "web-app"))["status"]
    assert "bucketWeights" not in saved["memoryHistogram"]

    await podfit.start("recommender", FAST)

    async def has_grown():
        entry = (await ns.vpa("web")).recommendation_for("app")
        if entry is None or entry.target != before.target:
            raise RuntimeError(f"the target changed to {entry}")
        return await has_samples(ns, "web-app", saved["totalSamplesCount"] + 3)

    await eventually(has_grown)
    after = await recommended(ns, "web", lambda entry: entry.upper_bound["cpu"] < before.upper_bound["cpu"])
    assert after.lower_bound["cpu"] >= before.lower_bound["cpu"]
    assert after.target["memory"] > 2 * GIB
    assert (await ns.get(kinds.CHECKPOINT, "web-app"))["status"]["firstSampleStart"] == saved[
        "firstSampleStart"
    ]


async def test_history_survives_a_missing_target_a_restart_and_a_new_selector(ns, podfit):
    await ns.create(vpa("web"), upstream_checkpoint("web", memory=2 * GIB, days=14))
    await ns.deploy("web", replicas=1, behaviour=USAGE)
    recommender = await podfit.start("recommender", FAST)
    before = await recommended(ns, "web")
    assert before.target["memory"] > 2 * GIB

    await ns.delete(kinds.DEPLOYMENT, "web")
    await eventually(lambda: condition(ns, "web", "NoPodsMatched"))
    await recommender.stop()
    await rounds(await podfit.start("recommender", FAST), 1)
    assert (await recommended(ns, "web")).target == before.target
    assert "does not exist" in (await condition(ns, "web", "ConfigUnsupported")).message

    samples = await stored_samples(ns, "web-app")
    assert samples > 14 * 1440
    again = deployment("web", replicas=1, behaviour=USAGE, metadata={"labels": {"tier": "new"}})
    again["spec"]["selector"] = {"matchLabels": {"tier": "new"}}
    await ns.create(again)
    await eventually(lambda: has_samples(ns, "web-app", samples + 1))
    assert (await recommended(ns, "web")).target == before.target


async def test_a_status_that_is_right_is_not_written_again(ns, podfit):
    await ns.create(vpa("web"), upstream_checkpoint("web"))
    await ns.deploy("web", behaviour=USAGE)
    recommender = await podfit.start("recommender", FAST)
    await recommended(ns, "web")
    version = (await ns.vpa("web")).metadata.resource_version
    await recommender.stop()

    recommender = await podfit.start("recommender", FAST)
    samples = await stored_samples(ns, "web-app")
    await eventually(lambda: has_samples(ns, "web-app", samples + 4))
    assert await recommender.metric("podfit_recommender_writes_total", object="status") == 0
    assert (await ns.vpa("web")).metadata.resource_version == version


async def test_a_bug_that_one_vpa_triggers_is_logged_and_the_round_goes_on(ns, podfit, monkeypatch):
    add = SampleFeeder.add
    monkeypatch.setattr(
        SampleFeeder, "add", lambda *given: 1 / 0 if given[1].metadata.name == "bad" else add(*given)
    )
    for name in ("bad", "web"):
        await ns.create(vpa(name))
        await ns.deploy(name, behaviour=USAGE)
    await podfit.start("recommender", FAST)
    await recommended(ns, "web")
    assert f"vpa={ns.name}/bad" in podfit.log


async def test_writes_are_spread_over_rounds_and_a_clean_stop_saves_the_rest(ns, podfit):
    await ns.deploy("web", *(container(f"c{index}") for index in range(14)), replicas=1, behaviour=USAGE)
    await ns.create(vpa("web"))
    flags = ("--recommender-interval=10m", "--checkpoints-interval=10h")
    recommender = await podfit.start("recommender", *flags)

    async def count():
        return len(await ns.items(kinds.CHECKPOINT))

    async def has_first_share():
        return await count() == 10

    await eventually(has_first_share)
    await recommended(ns, "web", container="c0")
    assert await count() == 10
    await recommender.stop()
    assert await count() == 14


async def test_checkpoints_are_deleted_only_when_orphaned_or_expired(ns, podfit):
    await ns.create(
        vpa("web"),
        vpa("theirs", recommenders=[{"name": "someone-else"}]),
        upstream_checkpoint("web", "removed", ended_days_ago=9),
        upstream_checkpoint("web", "resting", ended_days_ago=7),
        upstream_checkpoint("theirs", ended_days_ago=30),
        upstream_checkpoint("orphan"),
    )
    await podfit.start("recommender", FAST, "--checkpoints-gc-interval=300ms")
    await eventually(lambda: is_gone(ns, "orphan-app"))
    await eventually(lambda: is_gone(ns, "web-removed"))
    await listed(ns, "web", "resting")
    assert {item["metadata"]["name"] for item in await ns.items(kinds.CHECKPOINT)} == {
        "theirs-app",
        "web-resting",
    }


async def test_a_checkpoint_that_comes_before_its_vpa_is_given_an_interval_to_wait(ns, podfit):
    await podfit.start("recommender", FAST, "--checkpoints-gc-interval=2s")
    created = time.monotonic()
    await ns.create(upstream_checkpoint("early", days=1))
    await eventually(lambda: is_gone(ns, "early-app"))
    assert time.monotonic() - created >= 2


async def test_a_shard_cleans_up_only_its_own_namespaces(ns, podfit):
    await ns.create(upstream_checkpoint("orphan"))
    own = zlib.crc32(ns.name.encode()) % 2
    flags = (FAST, "--checkpoints-gc-interval=100ms", "--shard-count=2")
    await rounds(await podfit.start("recommender", *flags, f"--shard-index={1 - own}"))
    assert not await is_gone(ns, "orphan-app")
    await podfit.start("recommender", *flags, f"--shard-index={own}")
    await eventually(lambda: is_gone(ns, "orphan-app"))


async def test_names_that_clash_or_are_too_long_get_checkpoints_of_their_own(ns, podfit):
    long = "x" * 252
    await ns.create(vpa("a-b", target="web"), vpa("a", target="web"), vpa(long, target="web"))
    await ns.deploy("web", container("c"), container("b-c"), replicas=1, behaviour=USAGE)
    await podfit.start("recommender", FAST)

    async def all_are_kept_up():
        items = await ns.items(kinds.CHECKPOINT)
        assert sorted((item["spec"]["vpaObjectName"], item["spec"]["containerName"]) for item in items) == [
            (name, container) for name in ("a", "a-b", long) for container in ("b-c", "c")
        ]
        return all(item["status"]["totalSamplesCount"] >= 2 for item in items)

    await eventually(all_are_kept_up)


async def test_a_bad_checkpoint_is_replaced_and_keeps_other_annotations(ns, podfit):
    bad = upstream_checkpoint("web", cpu=8000)
    bad["status"]["cpuHistogram"]["bucketWeights"]["999"] = 1
    bad["metadata"]["annotations"] = {"backup": "daily"}
    await ns.create(vpa("web"), bad)
    await ns.deploy("web", replicas=1, behaviour=USAGE)
    await podfit.start("recommender", FAST)
    assert (await recommended(ns, "web")).target["cpu"] == 587
    assert "Skipping a checkpoint" in podfit.log

    async def annotations():
        found = (await ns.get(kinds.CHECKPOINT, "web-app"))["metadata"]["annotations"]
        return found.keys() == {"backup", "podfit/history"}

    await eventually(annotations)


async def test_history_is_loaded_for_a_vpa_that_is_handed_over_or_restored_late(ns, podfit):
    await ns.create(vpa("handed", recommenders=[{"name": "old"}]), upstream_checkpoint("handed"), vpa("late"))
    await podfit.start("recommender", SLOW)
    await ns.patch(kinds.VPA, "handed", {"spec": {"recommenders": None}})
    await ns.create(upstream_checkpoint("late"))
    for name in ("handed", "late"):
        assert dict((await recommended(ns, name)).target) == {"cpu": 587, "memory": 628694953}


async def test_failed_writes_are_retried_and_fetching_history_suspends_them(ns, podfit, proxy):
    await ns.create(vpa("web"), vpa("fetching", target="web"))
    fetching = {"conditions": [{"type": "FetchingHistory", "status": "True"}]}
    await ns.patch(kinds.VPA, "fetching", {"status": fetching}, "status")
    await ns.deploy("web", replicas=1, behaviour=USAGE)
    proxy.inject("lose-reply", verb="POST", path="checkpoints", times=1)
    proxy.inject("500", verb="PATCH", times=4)
    recommender = await podfit.start("recommender", FAST, kubeconfig=proxy.kubeconfig)
    await recommended(ns, "fetching")
    await eventually(lambda: has_samples(ns, "web-app", 2))
    await recommender.stop()
    assert [item["metadata"]["name"] for item in await ns.items(kinds.CHECKPOINT)] == ["web-app"]


async def test_nothing_is_kept_of_pods_and_vpas_that_are_gone(ns, podfit):
    await ns.create(vpa("web"))
    first, _ = await ns.deploy("web", behaviour=USAGE)
    recommender = await podfit.start("recommender", FAST)
    await recommended(ns, "web")
    await ns.delete(kinds.POD, first.metadata.name)

    async def only_live_pods_are_remembered():
        stored = await ns.find(kinds.CHECKPOINT, "web-app")
        assert stored
        peaks = json.loads(stored["metadata"]["annotations"]["podfit/history"])["peaks"]
        return {peak[0] for peak in peaks} == {pod.metadata.name for pod in await ns.pods("web")}

    async def holds_nothing():
        return await recommender.metric("vpa_recommender_aggregate_container_states_count") == 0

    await eventually(only_live_pods_are_remembered)
    assert not await holds_nothing()
    await ns.delete(kinds.VPA, "web")
    await eventually(holds_nothing)
