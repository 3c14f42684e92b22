import asyncio

from podfit import cli
from podfit.sandbox import objects


async def test_names_of_vpas_and_namespaces_come_from_the_cluster(ns, kubeconfig, capsys):
    async def offered(*words):
        capsys.readouterr()
        await asyncio.to_thread(cli.complete, [f"--kubeconfig={kubeconfig}", *words])
        return capsys.readouterr().out.split()

    await ns.create(objects.vpa("web"), objects.vpa("db"))
    assert await offered("-n", ns.name, "explain", "") == ["db", "web", ":4"]
    assert await offered("status", f"--namespace={ns.name}", "db", "w") == ["web", ":4"]
    assert await offered("status", "-n", ns.name) == [ns.name, ":4"]
