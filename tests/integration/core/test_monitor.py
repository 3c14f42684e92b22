"""The usage monitor against the sandbox's kubelets and metrics API."""

import contextlib
import itertools
import logging

import pytest
from aiohttp import web

from podfit.sandbox import objects
from podfit.sandbox.behaviour import KUBELET_LABEL
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.kubelet_server import node_status
from tests.support.signals import KUBELET_RIGHTS, monitoring, quicken, token_kubeconfig
from tests.support.waiting import eventually, stays
from vpa_core.kube import kinds

MI = 2**20
LIMITED = objects.container(cpu="100m/200m", memory="100Mi/200Mi")
READ = ("kubelet", True, True, "")


@pytest.fixture(autouse=True)
def quick(monkeypatch, caplog):
    quicken(monkeypatch)
    caplog.set_level(logging.INFO)


async def node_in(ns, mode):
    """With a pool of its own."""
    name = f"{ns.name}-{mode}"
    node = objects.node(name, pool=name)
    node["metadata"]["labels"][KUBELET_LABEL] = mode
    return await ns.create(node)


def name_of(node):
    return node["metadata"]["name"]


async def run(ns, name, node, usage="cpu=50m,memory=60Mi", **behaviour):
    await ns.create(objects.vpa(name))
    (pod,) = await ns.deploy(name, LIMITED, replicas=1, on=node, behaviour={"usage": usage, **behaviour})
    return pod


def said(caplog):
    return [r.getMessage() for r in caplog.records if r.name.startswith("vpa_core.usage")]


@contextlib.asynccontextmanager
async def own_kubelet(ns, node, credentials, answer):
    """Serves `answer` as the node's kubelet, and yields the requests that arrive."""
    requests = []

    async def handle(request):
        requests.append(request)
        return answer(request)

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=credentials.server_context()).start()
        await ns.patch(kinds.NODE, name_of(node), {"status": node_status(runner.addresses[0][1])}, "status")
        yield requests
    finally:
        await runner.cleanup()


async def test_it_reads_every_signal_with_two_rights_and_tells_only_of_pods_at_risk(ns, kubeconfig, tmp_path):
    node, plain = await node_in(ns, "real"), await node_in(ns, "no-psi")
    calm = await run(ns, "calm", plain, "cpu=50m,memory=190Mi", sample_seconds=2)
    files = await run(ns, "files", node, cache="1Gi", shared="20Mi")
    await run(ns, "growing", node, growth="1Mi")
    await run(ns, "stalling", node, stall=0.5)
    await run(ns, "throttled", node, throttling=0.5)
    async with monitoring(ns, await token_kubeconfig(ns, kubeconfig, tmp_path, KUBELET_RIGHTS)) as seen:
        await eventually(lambda: {"growing", "stalling", "throttled"} <= dict(seen.told).keys())
        await eventually(lambda: seen.last(files).unreclaimable == 60 * MI)
        await eventually(lambda: len(seen.signals(calm).samples) > 2)
        assert seen.last(files).working_set == 200 * MI
        await eventually(lambda: 0.3 < dict(seen.told)["throttled"].throttling[-1].share < 0.7)
        assert dict(seen.told).keys() == {"growing", "stalling", "throttled"}

        samples = seen.signals(calm).samples
        assert {(s.working_set, s.memory_stall) for s in samples} == {(190 * MI, None)}
        assert all(25 <= sample.cpu <= 100 for sample in samples)  # stamps are whole seconds
        # It was asked every second, and sampled every two.
        assert all(later.at - earlier.at > 1 for earlier, later in itertools.pairwise(samples))
        await eventually(
            lambda: seen.coverage() == {name_of(node): READ, name_of(plain): (*READ[:2], False, "")}
        )
        labels = {"source": "kubelet", "throttling": "true", "stalls": "true", "problem": ""}
        assert seen.registry.get_sample_value("podfit_updater_signal_nodes", labels) == 1

        seen.monitor.watch(calm, 600)
        await eventually(lambda: dict(seen.told)["calm"].throttling[-1].share == 0)


async def test_unreadable_nodes_fall_back_one_by_one_and_return(ns, kubeconfig, caplog, monkeypatch):
    quicken(monkeypatch, SUMMARY_TIMEOUT=600)
    nodes = {mode: await node_in(ns, mode) for mode in ("hang", "real", "refuse", "untrusted", "none")}
    pods = {mode: await run(ns, mode, node) for mode, node in nodes.items()}
    async with monitoring(ns, kubeconfig) as seen:
        await eventually(lambda: len(seen.signals(pods["real"]).samples) > 2)
        assert seen.last(pods["real"]).unreclaimable == 60 * MI
        assert name_of(nodes["hang"]) not in seen.coverage()  # its first request is still open
        for mode, problem in (("refuse", "Refused"), ("untrusted", "Unverified"), ("none", "NoAddress")):
            expected = ("metrics-api", False, False, problem)
            await eventually(lambda m=mode, e=expected: seen.coverage()[name_of(nodes[m])] == e)
            last = await eventually(lambda mode=mode: seen.last(pods[mode]))
            assert (last.working_set, last.cpu, last.unreclaimable) == (60 * MI, 50, None)
            assert seen.signals(pods[mode]).lag > 35

        await ns.patch(kinds.NODE, name_of(nodes["refuse"]), {"metadata": {"labels": {KUBELET_LABEL: None}}})
        await eventually(lambda: seen.last(pods["refuse"]).unreclaimable)
    for advice in ("Grant get on nodes/stats", "--kubelet-insecure-tls"):
        assert sum(advice in line for line in said(caplog)) == 1


async def test_a_hung_kubelet_times_out_and_its_pods_fall_back(ns, kubeconfig, monkeypatch):
    quicken(monkeypatch, SUMMARY_TIMEOUT=0.2)
    node = await node_in(ns, "hang")
    pod = await run(ns, "web", node)
    async with monitoring(ns, kubeconfig) as seen:
        await eventually(lambda: seen.last(pod))
        assert seen.coverage() == {name_of(node): ("metrics-api", False, False, "Unreachable")}


async def test_the_token_goes_only_to_a_kubelet_that_is_verified_or_waived(ns, kubeconfig, tmp_path):
    node, credentials = await node_in(ns, "none"), Credentials(tmp_path)
    await run(ns, "web", node)
    reader = await token_kubeconfig(ns, kubeconfig, tmp_path, KUBELET_RIGHTS)

    def redirect(request):
        return web.Response(status=302, headers={"Location": "/elsewhere"})

    async with own_kubelet(ns, node, credentials, redirect) as requests:
        for flags, problem in (
            ([], "Unverified"),
            (["--read-kubelets=false", "--kubelet-insecure-tls"], "Disabled"),
            (["--kubelet-insecure-tls"], "Failing"),
            ([f"--kubelet-certificate-authority={credentials.ca_file}"], "Failing"),
        ):
            requests.clear()
            async with monitoring(ns, reader, *flags) as seen:
                # This account may not read the metrics API either.
                await eventually(
                    lambda p=problem: seen.coverage()[name_of(node)] == ("none", False, False, p)
                )
            sent = {(request.path, request.headers["Authorization"][:7]) for request in requests}
            assert sent == ({("/stats/summary", "Bearer ")} if problem == "Failing" else set())


async def test_it_follows_a_pod_only_while_wanted_and_starts_afresh_at_a_restart(ns, kubeconfig):
    pod = await run(ns, "web", await node_in(ns, "real"), backoff_seconds=0.2)
    async with monitoring(ns, kubeconfig) as seen:
        await eventually(lambda: seen.last(pod))
        await ns.behave(pod.metadata.name, run_seconds=1, usage="memory=60Mi")
        await ns.wait_pods("web", 1, lambda pod: pod.status_of("app").restart_count)
        await ns.behave(pod.metadata.name, run_seconds=None)
        await eventually(lambda: {sample.cpu or 0 for sample in seen.signals(pod).samples} == {0})

        await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"updateMode": "Off"}}})
        await eventually(lambda: seen.coverage() == {})
        await stays(lambda: seen.monitor.signals(pod) == {}, 0.5)
        await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"updateMode": "InPlaceOrRecreate"}}})
        await eventually(lambda: seen.last(pod))
