"""A dry run beside a real install."""

from tests.support.updater import all_at, counted, left_alone, manage
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds


async def test_a_dry_run_stands_beside_a_real_pair(ns, proxy, podfit, commands):
    pods = await ns.deploy("web")
    await manage(ns)
    dry = {"kubeconfig": proxy.kubeconfig}
    dry_updater = await podfit.start("updater", "--dry-run", "--leader-elect", **dry)
    dry_webhook = await podfit.start("admission", "--dry-run", **dry)
    try:
        await counted(dry_updater, "vpa_updater_in_place_updated_pods_total")
        await left_alone(ns, pods)
        assert any("dry run" in note for note in (await commands.data("status"))["notes"])

        await start_webhook(podfit, ns)
        await podfit.start("updater", "--leader-elect")
        await all_at(ns, 2, cpu="200m")
        await ns.patch(kinds.DEPLOYMENT, "web", {"spec": {"replicas": 3}})
        await all_at(ns, 3, cpu="200m")
        await counted(dry_webhook, "vpa_admission_controller_admission_pods_total")

        leases = {lease["metadata"]["name"] for lease in await ns.items(kinds.LEASE)}
        assert leases == {
            f"vpa-{name}{end}" for name in ("updater", "admission-controller") for end in ("", "-dry-run")
        }
        written = {path for verb, path in proxy.requests if verb not in ("GET", "WATCH")}
        assert written
        assert [path for path in written if "/pods" in path or "verticalpodautoscaler" in path] == []
        assert not any("dry run" in note for note in (await commands.data("status"))["notes"])
        checks = (await commands.data("doctor", f"--podfit-namespace={ns.name}"))["items"]
        assert [check for check in checks if check["status"] == "failed"] == []
    finally:
        await dry_webhook.kill()
        await ns.delete(kinds.WEBHOOK_CONFIGURATION, f"{ns.name}-dry-run")
