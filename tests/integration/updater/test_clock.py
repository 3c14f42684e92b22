"""An updater whose clock disagrees with the webhook's."""

import time

from updater.controller.webhook_health import WebhookMonitor
from vpa_core.api.meta import Key
from vpa_core.kube import kinds
from vpa_core.kube.lease import Lease, micro_time


async def test_a_clock_that_is_ahead_is_told_apart_from_a_webhook_that_has_stopped(ns, client):
    ahead = 300
    monitor = WebhookMonitor(client, Key(ns.name, "status"), 60, None, lambda: time.time() + ahead)
    await client.create(kinds.LEASE.path(ns.name), {"metadata": {"name": "status"}, "spec": {}}, Lease)

    async def problem(*, renewed):
        if renewed:
            await ns.patch(kinds.LEASE, "status", {"spec": {"renewTime": micro_time()}})
        await monitor.check_lease()
        return monitor.state().problem

    assert "stopped renewing" in await problem(renewed=True)
    assert "the updater's clock is at least 1m ahead" in await problem(renewed=True)
    ahead += 60
    assert "stopped renewing" in await problem(renewed=False)
    ahead = 0
    assert await problem(renewed=True) == ""
