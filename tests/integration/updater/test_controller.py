"""The controller itself: its writes to a VPA, its workers and its health check."""

import asyncio
import itertools
import time
from types import SimpleNamespace

import aiohttp
import pytest

from tests.support.updater import WITHOUT_WEBHOOK, all_at, counted, manage, start_both, uids
from tests.support.waiting import eventually
from updater.controller.expectations import Expectations
from updater.controller.records import RecordWriter
from vpa_core.api.scope import Scope
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError

RECORD = "podfit/last-eviction"
THE_VPA = "/verticalpodautoscalers/web$"


async def test_a_record_does_not_overwrite_one_that_the_plan_has_not_seen(ns, client):
    await manage(ns)
    planned = await ns.vpa("web")
    await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {RECORD: "theirs"}}})
    writer = RecordWriter(client, Expectations(Cluster(client, Scope()), time.time))
    with pytest.raises(ApiError, match="409"):
        await writer.write(planned, {RECORD: "ours"})
    assert (await ns.vpa("web")).metadata.annotations[RECORD] == "theirs"


async def test_a_vpa_that_is_turned_off_just_before_an_eviction_evicts_nothing(ns, podfit, proxy):
    before = await ns.deploy("web")
    off = {"spec": {"updatePolicy": {"updateMode": "Off"}}}
    proxy.before("PATCH", THE_VPA, lambda _: ns.patch(kinds.VPA, "web", off))
    await manage(ns, mode="Recreate")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK, kubeconfig=proxy.kubeconfig)
    await counted(updater, "podfit_updater_pods", 2, state="settled")
    assert (await ns.vpa("web")).mode == "Off"
    assert "/eviction" not in str(proxy.requests)
    assert uids(await ns.pods("web")) == uids(before)


async def test_status_writes_that_keep_getting_in_first_do_not_stop_evictions(ns, podfit, proxy):
    await ns.deploy("web")
    attempts = itertools.count(1)

    async def write_status_before_three_in_four(_):
        if (attempt := next(attempts)) % 4:
            status = {
                "conditions": [{"type": "RecommendationProvided", "status": "True", "message": str(attempt)}]
            }
            await ns.patch(kinds.VPA, "web", {"status": status}, "status")

    proxy.before("PATCH", THE_VPA, write_status_before_three_in_four)
    await start_both(podfit, kubeconfig=proxy.kubeconfig)
    await manage(ns, mode="Recreate")
    await all_at(ns, 2, cpu="200m")
    assert next(attempts) > 8


async def test_the_health_check_fails_while_a_worker_is_stuck(ns, podfit, proxy, monkeypatch):
    await ns.deploy("web", replicas=1)
    flags = (WITHOUT_WEBHOOK, "--updater-interval=100ms")
    # The minute for which the heartbeat may pause now passes in two seconds.
    fast = SimpleNamespace(monotonic=lambda: time.monotonic() * 30)
    monkeypatch.setattr("vpa_core.runtime.component.time", fast)
    monkeypatch.setattr("updater.component.OVERDUE_SECONDS", 0.5)
    updater = await podfit.start("updater", *flags, kubeconfig=proxy.kubeconfig)
    is_stuck = asyncio.Event()
    is_released = asyncio.Event()

    async def hang(_):
        is_stuck.set()
        await is_released.wait()

    async def health():
        try:
            return await updater.fetch("/health-check")
        except aiohttp.ClientResponseError as error:
            return error.status

    async def says(expected):
        return await health() == expected

    proxy.before("PATCH", "/resize$", hang)
    await manage(ns)
    await eventually(is_stuck.is_set)
    await eventually(lambda: says(500))
    assert "A worker is stuck" in podfit.log
    is_released.set()
    await eventually(lambda: says("OK"))
