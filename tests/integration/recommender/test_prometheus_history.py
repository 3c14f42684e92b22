"""--storage=prometheus, against a real Prometheus."""

import asyncio
import itertools
import re
import time
from dataclasses import replace

import pytest

from podfit.sandbox.objects import container, deployment, vpa
from podfit.sandbox.processes import free_port
from recommender.sources.cadvisor import SeriesNames, discover, read_usage
from tests.support.cadvisor_history import container_series, prometheus_with, series
from tests.support.namespace import Scratch
from tests.support.recommender import FAST, condition, listed, recommended, upstream_checkpoint
from tests.support.waiting import eventually
from vpa_core.api.scope import Scope
from vpa_core.kube import kinds
from vpa_core.prometheus import PrometheusClient, PrometheusError

MIB = 2**20
GIB = 2**30
HALF_A_CORE = {"cpu": 587, "memory": 628694953}


def cadvisor(namespace, pod, container="app"):
    return {"job": "kubelet", "namespace": namespace, "pod": pod, "container": container, "name": "3f9c2a"}


async def test_history_loads_with_todays_labels_and_default_flags(ns, podfit):
    await ns.create(
        vpa("web"), vpa("renamed"), upstream_checkpoint("orphan"), upstream_checkpoint("web", cpu=9000)
    )
    (live,) = await ns.deploy("web", replicas=1)
    await ns.create(labelled_deployment("renamed"))
    pod_labels = {
        "job": "kubernetes-pods",
        "kubernetes_namespace": ns.name,
        "kubernetes_pod_name": "some-old-name",
        "pod_label_app_kubernetes_io_name": "renamed",
    }
    lines = [
        *container_series(cadvisor(ns.name, live.metadata.name), 0.5, 100 * MIB, (24, 0)),
        *container_series(cadvisor(ns.name, "web-7d4b9c6f8d-x2x9z"), 0.5, 512 * MIB, (48, 24)),
        *container_series(cadvisor(ns.name, "some-old-name"), 0.5, 512 * MIB),
        *series("up", pod_labels, lambda _: 1, (48, 1)),
        *container_series(cadvisor(ns.name, "db-0"), 0.5, 512 * MIB),
        # None of these is the Deployment's container.
        *container_series(cadvisor(ns.name, "web-api-7d4b9c6f8d-x2x9z"), 8, 8 * GIB),
        *container_series(cadvisor("elsewhere", "web-7d4b9c6f8d-x2x9z"), 8, 8 * GIB),
        *container_series(cadvisor(ns.name, live.metadata.name, ""), 8, 8 * GIB),
        *container_series(cadvisor(ns.name, live.metadata.name, "POD"), 8, 8 * GIB),
        *container_series(cadvisor(ns.name, "web-7d4b9c6f8d-nnnnn"), float("nan"), float("nan")),
    ]
    async with prometheus_with(lines) as url:
        flags = ("--storage=prometheus", f"--prometheus-address={url}", "--checkpoints-gc-interval=100ms")
        recommender = await podfit.start("recommender", FAST, *flags)
        entry = await recommended(ns, "web")
        assert dict(entry.target) == HALF_A_CORE
        # Two days of hourly points give two days of confidence.
        assert entry.upper_bound["cpu"] == pytest.approx(587 * 1.5, rel=0.02)
        await listed(ns, "web", "app")
        assert dict((await recommended(ns, "renamed")).target) == HALF_A_CORE

        await ns.create(vpa("db", kind="StatefulSet"))
        assert dict((await recommended(ns, "db")).target) == HALF_A_CORE
        await recommender.stop()

        # Users of upstream have had to put a range on this query.
        await ns.patch(kinds.VPA, "renamed", {"status": None}, "status")
        with_range = '--metric-for-pod-labels=up{job=~"kubernetes-[a-z]+"}[8d]'
        recommender = await podfit.start("recommender", FAST, *flags, with_range)
        assert dict((await recommended(ns, "renamed")).target) == HALF_A_CORE

    assert await recommender.metric("vpa_recommender_prometheus_client_api_requests_duration_seconds_count")
    await recommender.stop()
    assert {item["metadata"]["name"] for item in await ns.items(kinds.CHECKPOINT)} == {
        "orphan-app",
        "web-app",
    }


@pytest.mark.parametrize("mishap", ["recreated", "unreadable"])
async def test_a_vpa_that_changes_during_its_load_gets_its_history(ns, podfit, proxy, mishap):
    await ns.create(vpa("web"), labelled_deployment("web"))
    pod = {"kubernetes_namespace": ns.name, "kubernetes_pod_name": "web-7d4b9c6f8d-x2x9z"}
    lines = [
        *container_series(cadvisor(ns.name, pod["kubernetes_pod_name"]), 0.5, 512 * MIB),
        *series("up", {"job": "kubernetes-pods", "pod_label_app": "web", **pod}, lambda _: 1, (48, 1)),
    ]
    recreated = []

    async def recreate_once(_):
        if not recreated:
            recreated.append(mishap)
            if mishap == "unreadable":
                policy = {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "1e99999"}}]}
                await ns.patch(kinds.VPA, "web", {"spec": {"resourcePolicy": policy}})
                await eventually(lambda: "Skipping an unreadable object" in podfit.log)
                return
            await ns.delete(kinds.VPA, "web")
            await ns.create(vpa("web"))
            await asyncio.sleep(0.3)  # for the watch; if it is slower, there is no race to lose

    # The load reads the Deployment's selector after it has taken the VPA from the cache.
    proxy.before("GET", "/deployments/web$", recreate_once)
    async with prometheus_with(lines) as url:
        flags = ("--storage=prometheus", f"--prometheus-address={url}")
        await podfit.start("recommender", FAST, *flags, kubeconfig=proxy.kubeconfig)
        assert recreated
        await ns.patch(kinds.VPA, "web", {"spec": {"resourcePolicy": None}})
        assert dict((await recommended(ns, "web")).target) == HALF_A_CORE


async def test_an_oom_floor_survives_a_restart(ns, podfit):
    leaking = {"usage": "memory=100Gi", "backoff_seconds": 3600}
    await ns.create(vpa("web"))
    async with prometheus_with(container_series(cadvisor(ns.name, "web-7d4b9c6f8d-x2x9z"), 0.5, MIB)) as url:
        flags = ("--storage=prometheus", f"--prometheus-address={url}", "--recommender-interval=1h")
        recommender = await podfit.start("recommender", *flags)
        await ns.create(deployment("web", container(memory="100Mi/1Gi"), replicas=1, behaviour=leaking))
        await recommended(ns, "web", lambda entry: entry.target["memory"] > GIB)
        await recommender.stop()

        recommender = await podfit.start("recommender", *flags, "--round-cpu-millicores=1000")
        entry = await recommended(ns, "web", lambda entry: entry.target["cpu"] == 1000)
        assert entry.target["memory"] == 1481763716
        assert await recommender.metric("podfit_recommender_oom_kills_total") == 0


async def test_history_is_of_one_cluster_and_workload(ns, podfit):
    long = "a-name-that-kubernetes-cuts-" * 2 + "for-"
    await ns.create(vpa("job", kind="CronJob"), vpa("long", target=f"{long}web"), vpa("cut", target="b" * 55))
    (other,) = await ns.deploy(f"{long}api", replicas=1)
    prod, staging = {"cluster": "prod"}, {"cluster": "staging"}
    lines = [
        *container_series(cadvisor(ns.name, "job-29453760-x2x9z") | prod, 0.5, 512 * MIB, (1.6, 1.5), 30),
        *container_series(cadvisor(ns.name, "job-29453760-k7k2b") | staging, 8, 8 * GIB),
        *container_series(cadvisor(ns.name, "b" * 55 + "-7dx2x9z") | prod, 0.5, 512 * MIB),
        *container_series(cadvisor(ns.name, other.metadata.name) | prod, 8, 8 * GIB),
        *container_series(cadvisor(ns.name, long[:58] + "x2x9z") | prod, 8, 8 * GIB),
    ]
    async with prometheus_with(lines) as url:
        flags = (
            "--storage=prometheus",
            f"--prometheus-address={url}",
            '--prometheus-matchers=cluster="prod"',
        )
        await podfit.start("recommender", FAST, *flags)
        for name in ("job", "cut"):
            assert dict((await recommended(ns, name)).target) == HALF_A_CORE
        assert (await eventually(lambda: condition(ns, "long", "RecommendationProvided"))).status == "False"

        async with PrometheusClient(url) as client:
            for matchers in ("", 'region!="eu"'):
                with pytest.raises(PrometheusError, match="holds the clusters prod, staging"):
                    await discover(client, SeriesNames(matchers=matchers), time.time() - 7200, time.time())


async def test_a_namespace_that_is_too_large_holds_up_no_other(ns, podfit):
    # A shard that holds these two keeps the recommender out of other tests' namespaces.
    index = next(index for index in range(5000) if ns.name in Scope("", frozenset(), index, 5000))
    names, large = (f"{ns.name}-{number}" for number in itertools.count()), Scratch(ns.client)
    large.name = next(name for name in names if name in Scope("", frozenset(), index, 5000))
    async with large:
        for namespace in (ns, large):
            await namespace.create(vpa("db", kind="StatefulSet"))
        # These fit the limit in parts, and the others do not at all.
        lines = [line for n in range(4) for line in container_series(cadvisor(ns.name, f"db-{n}"), 0.5, MIB)]
        for number in range(120):
            lines += container_series(cadvisor(large.name, f"db-{number}"), 1, GIB, (1, 0))
        async with prometheus_with(lines, flags=["--query.max-samples=100"]) as url:
            flags = ("--storage=prometheus", f"--prometheus-address={url}", "--vpa-object-namespace=")
            await podfit.start(
                "recommender", "--dry-run", "--shard-count=5000", f"--shard-index={index}", *flags
            )
            await eventually(lambda: re.search(f"New target vpa={ns.name}/db .*cpu=587m", podfit.log))
            assert re.search(f"Cannot load history.*namespace={large.name} .*too many samples", podfit.log)


async def test_short_runs_long_ranges_and_partial_answers():
    pod = cadvisor("shop", "job")
    lines = [
        *container_series(pod | {"id": "/first"}, 1, GIB, (2.9, 2.8), 30),
        *container_series(pod | {"id": "/restarted"}, 1, GIB, (2.4, 2.2), 30),
        *container_series(cadvisor("shop", "web"), 0.5, GIB, (200, 0), 1800),
    ]
    # Prometheus asks its long-term store only about this job.
    dead_store = {"url": f"http://127.0.0.1:{free_port()}", "required_matchers": {"job": "archived"}}
    async with (
        prometheus_with(lines, remote_read=[dead_store | {"read_recent": True}]) as url,
        PrometheusClient(url) as client,
    ):
        end = time.time()
        names = await discover(client, SeriesNames(), end - 8 * 86400, end)
        usage = await read_usage(client, names, "shop", end - 4 * 3600, end, 3600)
        ((moment, millicores),) = usage["job", "app"].cpu
        assert millicores == pytest.approx(1000, abs=1)
        assert usage["job", "app"].shares[moment] == pytest.approx(0.3, abs=0.03)

        query = 'max_over_time(container_memory_working_set_bytes{pod="web"}[1h])'
        (web,) = await client.query_range(query, end - 8 * 86400, end, 60)
        assert [round(end - at) for at, _ in web.points] == list(range(8 * 86400, -1, -60))
        with pytest.raises(PrometheusError, match="more than 100,000 steps"):
            await client.query_range(query, end - 8 * 86400, end, 1)

        with pytest.raises(PrometheusError, match=r"only a partial answer: .*refused"):
            await read_usage(client, replace(names, job="archived"), "shop", end - 3600, end, 3600)


def labelled_deployment(name):
    labels = {"app.kubernetes.io/name": name}
    manifest = deployment(name, replicas=0, metadata={"labels": labels})
    manifest["spec"]["selector"] = {"matchLabels": labels}
    return manifest


async def test_a_prometheus_that_is_down_is_waited_out_and_old_labels_work(ns, podfit):
    await ns.create(vpa("web"))
    (live,) = await ns.deploy("web", replicas=1, behaviour={"usage": "cpu=100m,memory=100Mi"})
    port = free_port()
    address = f"--prometheus-address=http://reader:hunter2@127.0.0.1:{port}"
    await podfit.start("recommender", "--recommender-interval=200ms", "--storage=prometheus", address)
    assert (await recommended(ns, "web")).target["cpu"] == 126
    assert "Cannot load history" in podfit.log
    assert "hunter2" not in podfit.log

    labels = {
        "job": "kubernetes-cadvisor",
        "namespace": ns.name,
        "pod_name": live.metadata.name,
        "name": "app",
    }
    async with prometheus_with(container_series(labels, 0.5, 512 * MIB), port) as url:
        await recommended(ns, "web", lambda entry: dict(entry.target) == HALF_A_CORE)

        async with PrometheusClient(url) as client:
            start, end = time.time() - 7200, time.time()
            names = await discover(client, SeriesNames(), start, end)
            assert await read_usage(client, names, ns.name, start, end, 3600)
            assert await read_usage(client, names, 'odd"} or {a="\\\n', start, end, 3600) == {}
            with pytest.raises(PrometheusError, match=r'no series like .*job="say \\"no\\""'):
                await discover(client, SeriesNames(job='say "no"'), start, end)
            with pytest.raises(PrometheusError, match=r"answered 400: .*parse error"):
                await client.query_range("up{", start, end, 60)
