"""A fleet's whole life under the chart: attached by a label, shrunk, paused, restored and left."""

import pytest

from podfit.sandbox import objects
from tests.support.busybox import REPORT_QUOTA, busybox, cgroup_millicores
from tests.support.commands import Commands
from tests.support.installation import Installation
from tests.support.namespace import runs_with, sizes
from tests.support.updater import condition, uids
from tests.support.waiting import eventually
from tests.support.webhook import admitted
from vpa_core.kube import kinds

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(600)]

VALUES = {
    "attachByLabel": True,
    "admission": {"replicas": 1},
    "recommender": {"replicas": 1, "extraArgs": ["--recommender-interval=3s", "--learning-period=0s"]},
    "updater": {"replicas": 1, "extraArgs": ["--in-recommendation-bounds-eviction-lifetime-threshold=0s"]},
}
WEB = busybox(REPORT_QUOTA, cpu="300m/600m", memory="400Mi/500Mi")
VPA = "podfit-deployment-web"


async def test_shrink_pause_restore_and_uninstall_during_a_boost(client, kubeconfig, ns, capsys):
    commands = Commands(ns, kubeconfig, capsys)
    async with Installation(client, kubeconfig) as installation:
        await installation.install(VALUES)
        deployment = await ns.create(objects.deployment("web", WEB, terminationGracePeriodSeconds=1))
        before = await ns.wait_pods("web", 2)
        await ns.patch(kinds.NAMESPACE, ns.name, {"metadata": {"labels": {"podfit/mode": "InPlace"}}})
        await ns.wait_pods(
            "web", 2, lambda pod: sizes(pod)[0] < 300 and runs_with(pod, cpu=f"{sizes(pod)[0]}m"), 180
        )

        assert (await commands.data("status"))["saved"]["cpu"] > 0

        assert (await commands("pause", "-A", "--reason=a drill")).status == 0
        assert (await condition(ns, "Paused", vpa=VPA)).message == "The cluster is paused: a drill"
        restored = await commands("restore", "--apply")
        assert (restored.status, restored.out.count("restored")) == (0, 2), restored
        assert (await commands.data("status"))["saved"]["cpu"] == 0
        after = await ns.pods("web")
        assert uids(after) == uids(before)
        for pod, original in zip(
            *(sorted(pods, key=lambda p: p.key) for pods in (after, before)), strict=True
        ):
            status = pod.status_of("app")
            assert (status.resources, status.restart_count) == (original.spec.containers[0].resources, 0)

        await ns.patch(kinds.VPA, VPA, {"spec": {"startupBoost": objects.boost(2, seconds=3600)}})

        async def new_pods_are_boosted():
            return (await admitted(ns, deployment, WEB)).is_boosted

        await eventually(new_pods_are_boosted)
        await ns.delete(kinds.POD, after[0].metadata.name)
        boosted = (await ns.wait_pods("web", 2))[-1]
        assert sizes(boosted) == (600, 1200)
        await installation.assert_healthy()
        saved = (
            (await ns.find(kinds.CHECKPOINT, f"{VPA}-app") or {})
            .get("status", {})
            .get("totalSamplesCount", 0)
        )
        taken = await installation.cpu_samples_taken()

        async def has_unsaved_history():
            return await installation.cpu_samples_taken() > taken

        await eventually(has_unsaved_history)

        await installation.release.uninstall(hooks=True)
        assert await installation.denied_requests() == 0
        assert not await installation.home.items(kinds.JOB)
        assert (await ns.get(kinds.CHECKPOINT, f"{VPA}-app"))["status"]["totalSamplesCount"] > saved
        await ns.wait_pods("web", 2, lambda pod: runs_with(pod, cpu="300m") and not pod.is_boosted)

        async def cgroup_follows():
            return await cgroup_millicores(ns, await ns.pod(boosted.metadata.name)) == 600

        await eventually(cgroup_follows)
