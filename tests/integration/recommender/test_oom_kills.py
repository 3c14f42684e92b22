"""OOM kills. Rounds are an hour apart here, so whatever happens is driven by events."""

from podfit.sandbox.objects import container, deployment, manifest, vpa, workload
from tests.support.recommender import condition, recommended, upstream_checkpoint
from tests.support.waiting import eventually
from tests.support.webhook import owned
from vpa_core.kube import kinds

MIB = 2**20
GIB = 2**30
SLOW = "--recommender-interval=1h"
LEAKING = {"usage": "memory=100Gi", "backoff_seconds": 0.2}
AT_ONE_GIB = container(memory="100Mi/1Gi")


async def counted(recommender, least):
    async def enough():
        return await recommender.metric("podfit_recommender_oom_kills_total") >= least

    await eventually(enough)


async def test_a_kill_before_any_sample_gives_a_memory_target_above_the_limit(ns, podfit):
    await ns.create(
        vpa("web"), vpa("triple", target="web", policies=[{"containerName": "*", "oomBumpUpRatio": 3}])
    )
    await podfit.start("recommender", SLOW)
    await ns.create(deployment("web", AT_ONE_GIB, replicas=1, behaviour=LEAKING))

    entry = await recommended(ns, "web")
    assert list(entry.target) == ["memory"]
    assert 1400 * MIB < entry.lower_bound["memory"] <= entry.target["memory"] < 1500 * MIB
    assert (await recommended(ns, "triple")).target["memory"] >= 3 * GIB
    (event,) = await eventually(lambda: ns.events("OOMBump", about="web"))
    assert "was OOM-killed; that counts as needing 1229Mi" in event["message"]


async def test_kills_at_the_old_limit_do_not_multiply_the_target_even_across_a_restart(ns, podfit):
    await ns.create(vpa("web"))
    recommender = await podfit.start("recommender", SLOW)
    await ns.create(deployment("web", AT_ONE_GIB, replicas=1, behaviour=LEAKING))
    target = (await recommended(ns, "web")).target["memory"]
    await recommender.kill()

    (pod,) = await ns.pods("web")
    await ns.resize(pod.metadata.name, memory=f"{target}/{target}")
    await ns.wait_pods("web", 1, lambda pod: pod.status_of("app").resources.limits["memory"] == target)
    recommender = await podfit.start("recommender", SLOW)
    await counted(recommender, 2)
    assert (await recommended(ns, "web")).target["memory"] == target

    bigger = {"containers": [container(memory=f"{target}/{target}")]}
    await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"template": {"spec": bigger}}})
    await recommended(ns, "web", lambda entry: entry.target["memory"] > 1.3 * target)


async def test_a_kill_while_the_recommender_is_down_counts_once(ns, podfit):
    await ns.create(vpa("web"))
    await ns.create(deployment("web", AT_ONE_GIB, replicas=1, behaviour=LEAKING | {"backoff_seconds": 3600}))
    await ns.wait_pods("web", 1, lambda pod: pod.status_of("app") and pod.status_of("app").oom_kill)
    for expected in (1, 0):
        recommender = await podfit.start("recommender", SLOW)
        assert (await recommended(ns, "web")).target["memory"] > GIB
        assert await recommender.metric("podfit_recommender_oom_kills_total") == expected
        await recommender.stop()


async def test_a_job_that_is_killed_and_deleted_at_once_raises_its_cronjobs_target(ns, podfit):
    cronjob = workload("CronJob", "nightly", AT_ONE_GIB, replicas=1, behaviour=LEAKING)
    cronjob["spec"]["suspend"] = True
    owner = await ns.create(vpa("nightly", kind="CronJob"), cronjob)
    recommender = await podfit.start("recommender", SLOW)
    spec = cronjob["spec"]["jobTemplate"]["spec"] | {"backoffLimit": 0, "ttlSecondsAfterFinished": 0}
    await ns.create(owned(manifest("batch/v1", "Job", "nightly-1", spec=spec), owner))
    await recommended(ns, "nightly")
    await ns.delete(kinds.CRON_JOB, "nightly")
    await eventually(lambda: condition(ns, "nightly", "NoPodsMatched"))
    await recommender.kill()

    await ns.patch(kinds.VPA, "nightly", {"status": None}, "status")
    await podfit.start("recommender", SLOW)
    assert (await recommended(ns, "nightly")).lower_bound["memory"] > GIB


async def test_one_kill_lifts_the_target_over_a_long_history_of_many_replicas(ns, podfit):
    history = upstream_checkpoint("web", memory=150 * MIB)
    history["status"]["memoryHistogram"]["totalWeight"] *= 20
    await ns.create(vpa("web"), history)
    hot, _ = await ns.deploy("web", container(memory="300Mi/300Mi"))
    await podfit.start("recommender", SLOW)
    assert (await recommended(ns, "web")).target["memory"] == 250 * MIB
    await ns.use(hot.metadata.name, memory="600Mi")
    entry = await recommended(ns, "web", lambda entry: entry.target["memory"] > 300 * MIB)
    assert entry.lower_bound["memory"] == entry.target["memory"] == entry.upper_bound["memory"]
    assert entry.target["cpu"] == 587


async def test_a_cap_that_stops_growth_is_a_condition_an_event_and_a_counter(ns, podfit):
    capped = [{"containerName": "app", "maxAllowed": {"memory": "1Gi"}}]
    await ns.create(vpa("max", target="web", policies=capped), vpa("daily", target="web"))
    recommender = await podfit.start("recommender", SLOW, "--oom-max-daily-growth=1.25")
    await ns.create(deployment("web", AT_ONE_GIB, replicas=1, behaviour=LEAKING))

    for name, reason, target in (("max", "MaxAllowed", GIB), ("daily", "DailyGrowth", 1280 * MIB)):
        entry = await recommended(ns, name)
        assert entry.target["memory"] == target < entry.uncapped_target["memory"]
        assert (await condition(ns, name, "OOMGrowthCapped")).reason == reason
        (event,) = await eventually(lambda name=name: ns.events("OOMGrowthCapped", about=name))
        assert "Container app was OOM-killed at 1Gi" in event["message"]
        assert await recommender.metric("podfit_recommender_oom_growth_capped_total", reason=reason) == 1

    await ns.patch(kinds.VPA, "max", {"spec": {"resourcePolicy": None}})
    await recommended(ns, "max", lambda entry: entry.target["memory"] > GIB)
    assert (await condition(ns, "max", "OOMGrowthCapped")).reason == "DailyGrowth"


async def test_an_eviction_for_memory_counts_once(ns, podfit):
    await ns.create(vpa("web"))
    (pod,) = await ns.deploy("web", container(), container("other"), replicas=1)

    def eviction(name, usage, resource="memory"):
        subject = {"kind": "Pod", "namespace": ns.name, "name": pod.metadata.name}
        event = manifest("v1", "Event", name, reason="Evicted", involvedObject=subject)
        event["metadata"]["annotations"] = {
            "offending_containers": "other,app",
            "offending_containers_usage": usage,
            "starved_resource": resource,
        }
        return event

    recommender = await podfit.start("recommender", SLOW)
    await ns.create(eviction("a-bad-one", "1Gi"), eviction("disk", "9Gi,9Gi", "ephemeral-storage"))
    await ns.create(eviction("first", "1048576Ki,1Gi"))
    for name in ("app", "other"):
        assert (await recommended(ns, "web", container=name)).target["memory"] == 1555165137
    assert "unreadable annotations" in podfit.log
    await recommender.stop()

    recommender = await podfit.start("recommender", SLOW)
    await ns.create(eviction("second", "9Gi,2Gi"))
    await recommended(ns, "web", lambda entry: entry.target["memory"] > 2 * GIB)
    assert await recommender.metric("podfit_recommender_oom_kills_total", cause="Evicted") == 2
