"""The image and the chart: podfit's own pods do the work, each with only its own rights."""

import asyncio
import base64
import sys
from datetime import timedelta

import pytest

from hack import REPOSITORY
from hack.tools import ToolError, run_tool
from podfit.sandbox import objects
from podfit.sandbox.processes import ProcessGroup
from tests.support.busybox import REPORT_QUOTA, busybox, cgroup_millicores
from tests.support.dashboard import OF_RARE_EVENTS
from tests.support.installation import Installation
from tests.support.namespace import runs_with, sizes
from tests.support.prometheus import Prometheus, alert_rules, dashboard_queries, selectors_in
from tests.support.waiting import eventually, stays
from tests.support.webhook import dry_run, is_reached
from vpa_core import pki
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(1200)]

COMPONENTS = ("recommender", "updater", "admission")
QUICK = {"recommender": {"extraArgs": ["--recommender-interval=3s"]}}
TIMEOUT = 180
SUCCESS_RATE = "In-place success rate by VPA: {{vpa_namespace}}/{{vpa_name}}"
ONLY_AFTER_HARM = {
    'podfit_updater_crash_looping_pods{job="podfit"}',
    'podfit_updater_leak_seconds_left{job="podfit"}',
    'podfit_updater_undone_shrinks_total{job="podfit"}',
}


def replicas(count):
    return {component: {"replicas": count} for component in COMPONENTS}


@pytest.fixture
async def installation(client, kubeconfig):
    async with Installation(client, kubeconfig) as installation:
        yield installation


async def deploy(ns, name, **size):
    await ns.create(
        objects.deployment(name, busybox(REPORT_QUOTA, **size), replicas=1, terminationGracePeriodSeconds=1)
    )
    return await the_pod(ns, name)


async def the_pod(ns, name, where=lambda pod: True):
    (pod,) = await ns.wait_pods(name, 1, lambda pod: pod.is_ready and where(pod), TIMEOUT)
    return pod


def pinned_vpa(name, mode, cpu):
    """The recommender has to measure the pod, and whatever it finds gives this target."""
    policy = {
        "containerName": "*",
        "controlledResources": ["cpu"],
        "minAllowed": {"cpu": cpu},
        "maxAllowed": {"cpu": cpu},
    }
    return objects.vpa(name, mode, policies=[policy], update={"minReplicas": 1})


async def assert_resized_in_place(ns, original, request, limit):
    async def in_force():
        pod = await ns.pod(original.metadata.name)
        assert runs_with(pod, cpu=f"{request}m"), pod.status
        assert not pod.is_boosted
        assert await cgroup_millicores(ns, pod) == limit
        return pod

    assert (await eventually(in_force, TIMEOUT)).status_of("app").restart_count == 0


async def boost_and_unboost(ns):
    await eventually(lambda: is_reached(ns))
    await ns.create(objects.vpa("jvm", "Off", startupBoost=objects.boost(3, seconds=3600)))
    boosted = await deploy(ns, "jvm", cpu="50m/100m")
    assert sizes(boosted) == (150, 300)
    # Shortened only now, so that the boost cannot end before it has been seen.
    await ns.patch(kinds.VPA, "jvm", {"spec": {"startupBoost": objects.boost(3, seconds=10)}})
    await assert_resized_in_place(ns, boosted, 50, 100)


async def start_workloads(ns):
    """They run before their VPAs exist, so that the updater has to change them."""
    pods = {
        "web": await deploy(ns, "web", cpu="50m/100m"),
        "best-effort": await deploy(ns, "best-effort", cpu=None, memory=None),
        "giant": await deploy(ns, "giant", cpu="10m"),
    }
    await ns.create(
        pinned_vpa("web", "InPlaceOrRecreate", "100m"),
        pinned_vpa("best-effort", "InPlaceOrRecreate", "30m"),
        pinned_vpa("giant", "InPlace", "1000"),
    )
    return pods


async def assert_monitored(prometheus, ns):
    async def every_query_has_data():
        queries = dashboard_queries()
        queries |= {selector: selector for rule in alert_rules() for selector in selectors_in(rule["expr"])}
        empty = {name for name, query in queries.items() if not await prometheus.query(query)}
        assert empty == ONLY_AFTER_HARM | OF_RARE_EVENTS
        return True

    await eventually(every_query_has_data, TIMEOUT)

    # This workload's one fallback gave its series their first value, and increase() must see it.
    async def only_the_fallback_alerts():
        alerts = [
            alert["labels"]
            for alert in (await prometheus.api("alerts"))["alerts"]
            if alert["state"] == "firing"
        ]
        found = [
            (labels["alertname"], labels.get("vpa_namespace"), labels.get("vpa_name")) for labels in alerts
        ]
        assert found == [("PodfitFellBackToEviction", ns.name, "best-effort")]
        return True

    await eventually(only_the_fallback_alerts)
    assert await prometheus.query(
        'increase(vpa_updater_failed_in_place_update_attempts_total{vpa_name="best-effort"}[1h]) > 0'
    )

    async def success_rates_are_true():
        rates = await prometheus.query(dashboard_queries()[SUCCESS_RATE])
        by_vpa = {labels["vpa_name"]: rate for labels, rate in rates}
        assert by_vpa == {"web": 1, "jvm": 1, "best-effort": 0, "giant": 0}
        return True

    await eventually(success_rates_are_true)
    (group,) = (await prometheus.api("rules"))["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(alert_rules())
    working = await prometheus.query("sum by (component) (podfit_component_active)")
    assert {labels["component"]: count for labels, count in working} == {
        "recommender": 1,
        "updater": 1,
        "admission": 2,
    }


async def print_cost(prometheus):
    memory = {labels["pod"]: size for labels, size in await prometheus.query("process_resident_memory_bytes")}
    for labels, cores in await prometheus.query("rate(process_cpu_seconds_total[30s])"):
        print(f"{labels['pod']}: {cores * 1000:.0f} millicores, {memory[labels['pod']] / 2**20:.0f} MiB")


async def test_install_work_upgrade_fail_and_uninstall(installation, ns, kubeconfig, background):
    await installation.install(QUICK | {"monitoring": {"containerMetrics": True}})
    with ProcessGroup() as processes:
        prometheus = await Prometheus.scraping_chart(processes, kubeconfig)

        async def all_scraped():
            return [up for _, up in await prometheus.query("up")] == [1] * 6

        await eventually(all_scraped)
        pods = await start_workloads(ns)
        await boost_and_unboost(ns)
        await assert_resized_in_place(ns, pods["web"], 100, 200)
        # No resize may change a pod's QoS class, so this one has to be replaced.
        replacement = await the_pod(ns, "best-effort", lambda pod: runs_with(pod, cpu="30m"))
        assert replacement.key != pods["best-effort"].key
        await assert_monitored(prometheus, ns)
        await print_cost(prometheus)
    await installation.assert_healthy()

    # An upgrade replaces every pod, and the webhook answers every request meanwhile.
    answering = background(stays(lambda: is_reached(ns), seconds=3600))
    await installation.upgrade({"logFormat": "json"})
    assert not answering.done(), answering.exception()
    answering.cancel()
    await ns.patch(kinds.VPA, "web", {"spec": pinned_vpa("web", "InPlaceOrRecreate", "150m")["spec"]})
    await assert_resized_in_place(ns, pods["web"], 150, 300)
    await installation.assert_healthy()

    await installation.upgrade(replicas(0))
    await dry_run(ns, objects.pod("while-podfit-is-down"))
    await installation.upgrade({"webhook": {"failurePolicy": "Fail"}})

    async def others_are_refused():
        try:
            await dry_run(ns, objects.pod("while-podfit-is-down"))
        except ApiError as error:
            return "failed calling webhook" in str(error)

    await eventually(others_are_refused)
    await installation.upgrade({"admission": {"replicas": 1}})
    await installation.assert_healthy()

    # The count of denials does see one.
    with pytest.raises(ToolError, match="Forbidden"):
        await run_tool(
            "kubectl",
            "--kubeconfig",
            kubeconfig,
            "--as=system:serviceaccount:podfit:podfit-updater",
            "get",
            "secrets",
        )
    assert await installation.denied_requests() == 1

    await installation.release.uninstall(hooks=True)
    assert not await ns.items(kinds.WEBHOOK_CONFIGURATION, "app.kubernetes.io/name=podfit")
    assert (await ns.vpa("web")).recommendation_for("app")
    assert await ns.find(kinds.CHECKPOINT, "web-app")


async def test_one_deployment_in_one_namespace_with_a_supplied_certificate(installation, ns):
    ca = pki.make_ca("a user's CA", lifetime=timedelta(days=1))
    pair = pki.issue(ca, "webhook", hosts=["podfit-webhook.podfit.svc"], lifetime=timedelta(days=1))
    data = {
        "tls.crt": base64.b64encode(pair.certificate).decode(),
        "tls.key": base64.b64encode(pair.key).decode(),
    }
    await installation.home.create(objects.manifest("v1", "Secret", "mine", data=data))
    certificate = {"source": "secret", "secretName": "mine", "caBundle": ca.certificate.decode()}
    await installation.install(
        QUICK | {"profile": "single", "watchNamespace": ns.name, "certificate": certificate}
    )

    pods = await start_workloads(ns)
    await boost_and_unboost(ns)
    await assert_resized_in_place(ns, pods["web"], 100, 200)
    await the_pod(ns, "best-effort", lambda pod: runs_with(pod, cpu="30m"))
    await installation.assert_healthy()


async def test_shards_and_attaching_by_label(installation, ns, kubeconfig):
    await installation.install(replicas(1) | {"shards": 2, "attachByLabel": True, "capToNodeSize": True})
    await boost_and_unboost(ns)

    async def each_shard_has_its_own_leader():
        leases = await installation.home.items(kinds.LEASE)
        holders = {lease["metadata"]["name"]: lease["spec"]["holderIdentity"] for lease in leases}
        for shard in (0, 1):
            assert holders[f"vpa-recommender-lease-shard-{shard}"].startswith(f"podfit-recommender-{shard}-")
            assert holders[f"vpa-updater-shard-{shard}"].startswith(f"podfit-updater-{shard}-")
        return True

    await eventually(each_shard_has_its_own_leader)
    await deploy(ns, "web", cpu="10m")
    await ns.patch(kinds.DEPLOYMENT, "web", {"metadata": {"labels": {"podfit/mode": "Off"}}})

    async def has_an_attached_vpa():
        return "web" in [vpa["spec"]["targetRef"]["name"] for vpa in await ns.items(kinds.VPA)]

    await eventually(has_an_attached_vpa)
    doctor = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "podfit", "doctor", "--kubeconfig", kubeconfig
    )
    assert await doctor.wait() == 0
    await installation.assert_healthy()


async def test_a_dry_run_decides_and_changes_nothing(installation, ns, kubeconfig):
    await run_tool("kubectl", "--kubeconfig", kubeconfig, "apply", "-f", REPOSITORY / "deploy/crds")
    await installation.install(QUICK | {"dryRun": True, "profile": "single"})
    await ns.create(objects.vpa("web", update={"minReplicas": 1}, startupBoost=objects.boost(3)))
    original = await deploy(ns, "web", cpu="50m/100m")
    assert sizes(original) == (50, 100)
    await ns.recommend("web", cpu="200m")

    async def decided():
        return original.metadata.name in await installation.logs()

    async def unchanged():
        assert (await ns.vpa("web")).recommendation_for("app").target["cpu"] == 200
        return sizes(await ns.pod(original.metadata.name)) == (50, 100)

    await eventually(decided)
    await stays(unchanged, seconds=5)
    await installation.assert_healthy()
