"""From usage to a VPA's status and metrics."""

import time

from podfit.sandbox.objects import container, deployment, manifest, vpa, workload
from tests.support.recommender import FAST, condition, listed, recommended, rounds, upstream_checkpoint
from tests.support.waiting import eventually
from tests.support.webhook import owned
from vpa_core.kube import kinds

MIB = 2**20
USAGE = {"usage": "cpu=500m,memory=512Mi"}


async def test_usage_becomes_upstreams_recommendation_and_metrics(ns, podfit):
    await ns.create(vpa("web", "Off"))
    await ns.deploy("web", behaviour=USAGE)
    recommender = await podfit.spawn("recommender", FAST, "--container-metrics", "--memory-saver")

    entry = await recommended(ns, "web")
    assert entry.target.as_written() == {"cpu": "587m", "memory": "628694953"}
    assert entry.uncapped_target == entry.target
    status = (await ns.vpa("web")).status
    assert [(c.type, c.status) for c in status.conditions] == [
        ("LowConfidence", "True"),
        ("RecommendationProvided", "True"),
        ("SizingHints", "True"),
    ]

    await rounds(recommender, 4)
    served = {"update_mode": "Off", "has_recommendation": "true", "matches_pods": "true", "api": "v1"}
    assert await recommender.metric("vpa_recommender_vpa_objects_count", **served) == 1
    assert await recommender.metric("vpa_recommender_vpa_objects_count") == 1
    assert await recommender.metric("vpa_recommender_aggregate_container_states_count") == 1
    assert await recommender.metric("vpa_recommender_recommendation_latency_seconds_count") >= 1
    for gauge, cores in (("request", 0.1), ("target", 0.587), ("usage", 0.5)):
        assert await recommender.metric(f"podfit_recommender_container_{gauge}", resource="cpu") == cores
    await eventually(
        lambda: recommender.metric("vpa_quality_cpu_recommendation_over_usage_diffs_cores_count")
    )
    text = await recommender.fetch("/metrics")
    assert "# TYPE vpa_recommender_metric_server_responses counter" in text
    assert (
        'vpa_recommender_metric_server_responses{client_name="default-metrics-client",is_error="false"}'
        in text
    )
    assert recommender.log.count("--memory-saver") == 1
    assert await recommender.stop() == 0


async def test_container_policies(ns, podfit):
    policies = [
        {"containerName": "low", "minAllowed": {"cpu": "2", "memory": "1G"}},
        {"containerName": "high", "maxAllowed": {"cpu": "200m"}, "controlledResources": ["cpu"]},
        {"containerName": "off", "mode": "Off"},
    ]
    whole = {"vpa-post-processor.kubernetes.io/whole_integerCPU": "true"}
    await ns.create(vpa("web", policies=policies, annotations=whole))
    names = ("low", "high", "off", "whole")
    await ns.deploy("web", *map(container, names), replicas=1, behaviour=USAGE)
    flags = ("--cpu-integer-post-processor-enabled", "--container-recommendation-max-allowed-memory=2Gi")
    await podfit.start("recommender", "--recommender-interval=500ms", *flags)

    await listed(ns, "web", "high", "low", "whole")
    high, low, whole = (await ns.vpa("web")).status.recommendation.container_recommendations
    assert (dict(high.target), dict(high.uncapped_target)) == ({"cpu": 200}, {"cpu": 587})
    assert low.target.as_written() == {"cpu": "2", "memory": "1G"}
    assert dict(low.uncapped_target) == {"cpu": 587, "memory": 628694953}
    assert (whole.target["cpu"], whole.upper_bound["memory"]) == (1000, 2048 * MIB)
    await eventually(lambda: ns.find(kinds.CHECKPOINT, "web-off"))


async def test_a_new_or_edited_vpa_is_answered_without_waiting_for_a_round(ns, podfit):
    await podfit.start("recommender", "--recommender-interval=1h")
    await ns.create(vpa("web"), vpa("other", recommenders=[{"name": "someone-else"}]))

    async def is_observed(generation):
        return (await ns.vpa("web")).status.observed_generation == generation

    await eventually(lambda: is_observed(1))
    status = (await ns.get(kinds.VPA, "web"))["status"]
    assert status["recommendation"] == {}
    assert [(c["type"], c["status"], c.get("reason")) for c in status["conditions"]] == [
        ("ConfigUnsupported", "True", None),
        ("NoPodsMatched", "True", "NoPodsMatched"),
        ("RecommendationProvided", "False", "NoPodsMatched"),
    ]

    foreign = {"type": "SomeoneElses", "status": "True", "message": "kept"}
    await ns.patch(kinds.VPA, "web", {"status": {"conditions": [*status["conditions"], foreign]}}, "status")
    await ns.deploy("web", replicas=1)
    await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"updateMode": "Off"}}})

    async def has_pods_but_no_samples():
        conditions = (await ns.vpa("web")).status.conditions
        return [(c.type, c.status) for c in conditions] == [
            ("RecommendationProvided", "False"),
            ("SomeoneElses", "True"),
        ]

    await eventually(lambda: is_observed(2))
    await eventually(has_pods_but_no_samples)
    assert "status" not in await ns.get(kinds.VPA, "other")


async def test_a_named_recommender_serves_only_its_own_vpas_in_its_own_namespace(ns, podfit):
    elsewhere = f"{ns.name}-out"
    outside = vpa("web", recommenders=[{"name": ns.name}])
    outside["metadata"]["namespace"] = elsewhere
    await ns.create(manifest("v1", "Namespace", elsewhere), outside)
    await ns.create(vpa("unnamed"), vpa("named", recommenders=[{"name": ns.name}]))
    scopes = ("--vpa-object-namespace=", f"--ignored-vpa-object-namespaces={elsewhere}")
    for scope in ((), scopes):
        recommender = await podfit.start("recommender", FAST, f"--recommender-name={ns.name}", *scope)
        await eventually(lambda: condition(ns, "named", "RecommendationProvided"))
        await rounds(recommender)
        await recommender.stop()
    assert "status" not in await ns.get(kinds.VPA, "unnamed")
    assert "status" not in await ns.client.get(kinds.VPA.path(elsewhere, "web"), dict)


async def test_cronjobs_with_equal_labels_get_separate_targets(ns, podfit):
    expected = {"small": ("100m", 126), "large": ("500m", 587), "bare": ("1", 1168)}
    for name, (cpu, _) in expected.items():
        cronjob = workload("CronJob", name, replicas=1, behaviour={"usage": f"cpu={cpu},memory=100Mi"})
        cronjob["spec"]["suspend"] = True
        template = cronjob["spec"]["jobTemplate"]["spec"]
        template["template"]["metadata"]["labels"] = {} if name == "bare" else {"app": "same"}
        owner = await ns.create(vpa(name, kind="CronJob"), cronjob)
        await ns.create(owned(manifest("batch/v1", "Job", f"{name}-1", spec=template), owner))
    await podfit.start("recommender", FAST)
    for name, (_, target) in expected.items():
        assert (await recommended(ns, name)).target["cpu"] == target


async def test_a_renamed_container_leaves_the_status_and_the_pod_minimum(ns, podfit):
    await ns.create(vpa("web"))
    await ns.deploy("web", container("a"), replicas=1, behaviour={"usage": "cpu=1m,memory=1Mi"})
    await podfit.start("recommender", FAST)
    await listed(ns, "web", "a")
    await ns.patch(
        kinds.DEPLOYMENT, "web", {"spec": {"template": {"spec": {"containers": [container("b")]}}}}
    )
    await listed(ns, "web", "b")
    assert dict((await recommended(ns, "web", container="b")).target) == {"cpu": 25, "memory": 250 * MIB}


async def test_native_sidecars_are_recommended_unless_the_gate_is_off(ns, podfit):
    init = [container("setup"), container("proxy", cpu="10m", restartPolicy="Always")]
    await ns.create(vpa("web"))
    await ns.deploy("web", replicas=1, initContainers=init, behaviour={"usage": "cpu=200m,memory=10Mi"})
    recommender = await podfit.start("recommender", FAST)
    await listed(ns, "web", "app", "proxy")
    assert (await recommended(ns, "web", container="proxy")).target["cpu"] == 247
    await recommender.stop()
    await podfit.start("recommender", FAST, "--feature-gates=NativeSidecar=false")
    await listed(ns, "web", "app")


async def test_cpu_used_during_a_boost_is_left_out(ns, podfit):
    boosted = {"annotations": {"vpaCpuStartupBoost/app": '{"requests":{"cpu":"100m"}}'}}
    await ns.create(vpa("web"))
    await ns.deploy("web", replicas=1, metadata=boosted, behaviour={"usage": "cpu=3,memory=512Mi"})
    recommender = await podfit.start("recommender", FAST)
    assert list((await recommended(ns, "web")).target) == ["memory"]

    assert await recommender.metric("podfit_recommender_skipped_samples_total", reason="Boosted")

    (pod,) = await ns.pods("web")
    await ns.patch(
        kinds.POD, pod.metadata.name, {"metadata": {"annotations": {"vpaCpuStartupBoost/app": None}}}
    )
    unboosted_at = time.monotonic()
    await rounds(recommender, 3)
    target = (await recommended(ns, "web")).target
    # The simulator's samples reach 15 seconds back, so until then they overlap the boost.
    assert "cpu" not in target or time.monotonic() - unboosted_at > 14


async def test_an_outage_and_a_bad_vpa_are_reported_once_and_survived(ns, podfit, proxy):
    unreadable = vpa("bad", target="web", policies=[{"containerName": "*", "maxAllowed": {"cpu": "1e99999"}}])
    await ns.create(vpa("web"), unreadable, upstream_checkpoint("bad"), deployment("web", behaviour=USAGE))
    proxy.inject("503", path="metrics.k8s.io", times=10**6)
    recommender = await podfit.start(
        "recommender", FAST, "--checkpoints-gc-interval=200ms", kubeconfig=proxy.kubeconfig
    )
    await rounds(recommender)
    assert (await eventually(lambda: condition(ns, "web", "RecommendationProvided"))).status == "False"
    assert podfit.log.count("Install metrics-server") == 1
    assert "Skipping an unreadable object" in podfit.log

    proxy.heal()
    await recommended(ns, "web")
    assert await ns.find(kinds.CHECKPOINT, "bad-app")


async def test_a_dry_run_writes_nothing(ns, podfit, proxy):
    await ns.create(vpa("web"), upstream_checkpoint("orphan"))
    await ns.deploy("web", replicas=1, behaviour=USAGE)
    flags = (FAST, "--dry-run", "--checkpoints-gc-interval=100ms")
    recommender = await podfit.start("recommender", *flags, kubeconfig=proxy.kubeconfig)
    await eventually(lambda: recommender.metric("podfit_recommender_writes_total", object="status"))
    await rounds(recommender)
    await recommender.stop()
    assert podfit.log.count("New target") == 1
    assert "status" not in await ns.get(kinds.VPA, "web")
    assert [item["metadata"]["name"] for item in await ns.items(kinds.CHECKPOINT)] == ["orphan-app"]


async def test_external_metrics_replace_the_metrics_api(ns, podfit, proxy):
    await ns.create(vpa("web"))
    await ns.deploy("web", behaviour=USAGE)
    proxy.inject("503", path="/apis/metrics.k8s.io", times=10**6)
    flags = (
        "--external-metrics-cpu-metric=container_cpu",
        "--external-metrics-memory-metric=container_memory",
    )
    await podfit.start("recommender", FAST, "--use-external-metrics", *flags, kubeconfig=proxy.kubeconfig)
    assert dict((await recommended(ns, "web")).target) == {"cpu": 587, "memory": 628694953}
