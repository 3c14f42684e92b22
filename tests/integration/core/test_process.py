"""Starting, stopping and waiting, as an operator sees them."""

import itertools
import json
import socket
import time
from types import SimpleNamespace

import aiohttp
import pytest

from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace
from tests.support.components import InProcess
from tests.support.recommender import FAST, rounds, upstream_checkpoint
from tests.support.updater import WITHOUT_WEBHOOK, all_at, manage
from tests.support.waiting import eventually
from vpa_core.api.scope import Scope
from vpa_core.failure import Fatal
from vpa_core.kube import kinds


def lines_with(log, text):
    return [line for line in log.splitlines() if text in line]


async def test_it_is_alive_but_not_ready_until_its_caches_are_full(podfit, proxy):
    outage = proxy.inject("503", path="/pods")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig, wait=False)
    await eventually(lambda: outage.hits > 3)
    assert await updater.fetch("/health-check") == "OK"
    with pytest.raises(aiohttp.ClientResponseError, match="503"):
        await updater.fetch("/ready")
    proxy.heal()
    await updater.ready()
    assert await updater.fetch("/ready") == "OK"


async def test_the_health_check_fails_once_a_loop_stops_turning(podfit, monkeypatch):
    recommender = await podfit.start("recommender", FAST)
    await rounds(recommender, 1)
    assert await recommender.fetch("/health-check") == "OK"
    # To the heartbeat, every pass now lies an hour back.
    with monkeypatch.context() as patched:
        hours = itertools.count(time.monotonic() + 3600, 3600)
        patched.setattr("vpa_core.runtime.component.time", SimpleNamespace(monotonic=lambda: next(hours)))
        with pytest.raises(aiohttp.ClientResponseError, match="500"):
            await recommender.fetch("/health-check")
    assert await recommender.fetch("/health-check") == "OK"


async def test_outages_of_the_api_server_are_waited_out_at_start_and_later(ns, podfit, proxy):
    await ns.deploy("web")
    proxy.inject("drop")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig, wait=False)
    await eventually(lambda: "Waiting for the API server" in podfit.log)
    proxy.heal()
    await updater.ready()

    outage = proxy.inject("drop")
    await eventually(lambda: proxy.break_watches("drop", "/pods") or "Cannot read pods" in podfit.log)
    proxy.break_watches("drop")
    await manage(ns, cpu="300m")
    await eventually(lambda: outage.hits > 50 and "Cannot read pods" in podfit.log)
    assert await updater.fetch("/health-check") == "OK"
    proxy.heal()
    await all_at(ns, 2, cpu="300m")
    assert len(lines_with(podfit.log, "Waiting for the API server")) == 1
    assert len(lines_with(podfit.log, "Cannot read pods just now")) == 1


async def test_a_missing_crd_gets_one_line_and_is_picked_up_once_installed(podfit, proxy):
    missing = proxy.inject("404", path="/apis/autoscaling.k8s.io/")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig, wait=False)
    await eventually(lambda: missing.hits >= 3)
    (line,) = lines_with(podfit.log, "ERROR")
    assert "The CRD verticalpodautoscalers.autoscaling.k8s.io is not installed. Run: kubectl apply" in line
    proxy.heal()
    await updater.ready()


async def test_a_missing_metrics_api_gets_one_line(podfit, proxy):
    proxy.inject("404", path="/apis/metrics.k8s.io/")
    await rounds(await podfit.start("recommender", FAST, kubeconfig=proxy.kubeconfig), 3)
    (line,) = lines_with(podfit.log, "ERROR")
    assert "Install metrics-server" in line


async def test_a_port_in_use_is_named(kubeconfig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        updater = InProcess("updater", [f"--kubeconfig={kubeconfig}", f"--address={address}"])
        with pytest.raises(Fatal, match=f"cannot listen on {address}.*--address"):
            await updater.task


async def test_it_stops_cleanly_while_it_still_waits_for_the_api_server(podfit, proxy):
    outage = proxy.inject("hang")
    component = await podfit.start("run", "--leader-elect", kubeconfig=proxy.kubeconfig, wait=False)
    await eventually(lambda: outage.hits)
    await component.stop()
    assert lines_with(podfit.log, "Started") == []


async def test_json_logs_hold_no_secret_and_sigterm_ends_them_cleanly(podfit):
    flags = ("--log-format=json", "--v=9", "--password=hunter2", "--profiling")
    component = await podfit.spawn("run", *flags)
    assert await component.stop() == 0
    records = [json.loads(line) for line in component.log.splitlines()]
    assert [record["flag"] for record in records if "flag" in record] == ["--profiling"]
    assert len([record for record in records if record["message"] == "Started"]) == 3
    assert "Shutting down" in [record["message"] for record in records]
    assert [record for record in records if record["level"] == "error"] == []
    assert "hunter2" not in component.log


async def test_the_reason_for_a_failure_is_json_too(podfit, tmp_path):
    component = await podfit.spawn("updater", "--log-format=json", kubeconfig=tmp_path / "absent", wait=False)
    assert await component.exited() == 1
    assert "cannot read kubeconfig" in json.loads(component.log.splitlines()[-1])["message"]


async def test_two_shards_leave_no_gap_and_do_not_overlap(ns, client, podfit):
    """The two serve only VPAs that name this test's recommender, so they can see the whole cluster."""
    names = [f"{ns.name}-{number}" for number in range(20)]
    by_shard = [[name for name in names if name in Scope("", frozenset(), shard, 2)] for shard in (0, 1)]
    homes = [Namespace(client, name) for name in (by_shard[0][0], *by_shard[1][:2])]
    for home in homes:
        await ns.create(objects.manifest("v1", "Namespace", home.name))
        vpa = objects.vpa("web", "Off", recommenders=[{"name": ns.name}])
        await home.create(vpa, objects.deployment("web", replicas=0), upstream_checkpoint("web", days=1))
    flags = (FAST, "--vpa-object-namespace=", f"--recommender-name={ns.name}", "--shard-count=2")
    flags += ("--leader-elect", "--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=5m")
    shards = [await podfit.start("recommender", *flags, f"--shard-index={index}") for index in (0, 1)]

    async def all_are_served():
        return all([(await home.get(kinds.VPA, "web"))["status"]["recommendation"] for home in homes])

    await eventually(all_are_served)
    for shard in shards:
        await rounds(shard)
    assert [await shard.metric("vpa_recommender_vpa_objects_count") for shard in shards] == [1, 2]
    leases = [lease["metadata"]["name"] for lease in await ns.items(kinds.LEASE)]
    assert leases == ["vpa-recommender-lease-shard-0", "vpa-recommender-lease-shard-1"]


async def test_an_updater_acts_only_in_its_own_shard(ns, podfit):
    own = next(index for index in (0, 1) if ns.name in Scope("", frozenset(), index, 2))
    await ns.deploy("web")
    await manage(ns, cpu="300m")
    other, owner = [
        await podfit.start("updater", WITHOUT_WEBHOOK, "--shard-count=2", f"--shard-index={index}")
        for index in (1 - own, own)
    ]
    await all_at(ns, 2, cpu="300m")
    resizes = [await shard.metric("vpa_updater_in_place_updated_pods_total") for shard in (other, owner)]
    assert resizes == [0, 2]
