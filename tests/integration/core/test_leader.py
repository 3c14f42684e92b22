import asyncio
import re
import signal
import time
from dataclasses import replace

import pytest

from podfit.sandbox import objects
from tests.support.waiting import eventually, stays
from vpa_core.api.meta import Key
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.kube.leader import LeaderElector, LeadershipLost, LeaseTiming
from vpa_core.kube.lease import micro_time

TIMING = LeaseTiming(duration=5, renew_deadline=4, retry_period=0.2)
PATIENT = LeaseTiming(duration=600, renew_deadline=300, retry_period=0.2)
ACTIVE = "podfit_component_active"


class Candidate:
    def __init__(self, client, ns, timing):
        self.elector = LeaderElector(client, Key(ns.name, "lease"), timing)
        self.began = self.ended = None
        self.has_lost = False

    async def run(self):
        try:
            await self.elector.lead(self._work)
        except* LeadershipLost:
            self.has_lost = True

    async def _work(self):
        self.began = time.monotonic()
        try:
            await asyncio.Future()
        finally:
            self.ended = time.monotonic()


@pytest.fixture
async def stand(client, ns, proxy, background):
    """Starts a candidate, behind the proxy or not."""
    async with KubeClient.connect(await load_credentials(str(proxy.kubeconfig))) as proxied:
        tasks = []

        def start(timing, *, behind_proxy=False):
            candidate = Candidate(proxied if behind_proxy else client, ns, timing)
            tasks.append(background(candidate.run()))
            return candidate

        yield start
        # They must end before their client does. `background` still reports a failure.
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@pytest.mark.parametrize("fault", ["hang", "drop", "502", "lose-reply"])
async def test_a_leader_that_cannot_renew_stops_before_another_starts(ns, client, proxy, stand, fault):
    leader = stand(TIMING, behind_proxy=True)
    await eventually(lambda: leader.began)
    rival = stand(PATIENT)
    proxy.inject(fault, verb="PUT")
    await eventually(lambda: rival.began and leader.has_lost)
    assert leader.ended < rival.began
    with pytest.raises(ApiError, match="no longer holds the Lease"):
        await replace(client, may_write=leader.elector.is_leading).delete(kinds.LEASE.path(ns.name, "lease"))


async def test_a_few_failed_renewals_cost_nothing(proxy, stand):
    leader = stand(PATIENT, behind_proxy=True)
    await eventually(lambda: leader.began)
    rules = [proxy.inject(fault, verb="PUT", times=1) for fault in ("502", "429", "lose-reply")]
    await eventually(lambda: all(rule.hits for rule in rules))
    sent = len(proxy.requests)
    await eventually(lambda: len(proxy.requests) > sent + 4)
    assert leader.elector.is_leading()
    assert leader.ended is None
    assert [verb for verb, _ in proxy.requests[-2:]] == ["PUT", "PUT"]


async def test_upstreams_lease_excludes_us_and_ours_would_exclude_upstream(ns, stand):
    # The holder's clock is years behind: as in client-go, only the moment that we saw a change counts.
    spec = {"holderIdentity": "upstream_1", "leaseDurationSeconds": 600, "leaseTransitions": 7}
    lease = objects.manifest(kinds.LEASE.api_version, "Lease", "lease", spec=spec)
    lease["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z"
    lease["metadata"]["labels"] = {"owner": "chart"}
    await ns.create(lease)
    candidate = stand(PATIENT)
    await stays(lambda: candidate.began is None, 1.5)

    last_renewal = time.monotonic()
    await ns.patch(kinds.LEASE, "lease", {"spec": {"renewTime": micro_time(), "leaseDurationSeconds": 2}})
    await eventually(lambda: candidate.began)
    assert candidate.began - last_renewal >= 2

    # client-go stays out while the holder is named, and the record changes within its stated duration.
    taken = await ns.get(kinds.LEASE, "lease")
    assert re.fullmatch(r".+_[0-9a-f-]{36}", taken["spec"]["holderIdentity"])
    assert (taken["spec"]["leaseDurationSeconds"], taken["spec"]["leaseTransitions"]) == (600, 8)
    assert taken["metadata"]["labels"] == {"owner": "chart"}

    async def renewed():
        spec = (await ns.get(kinds.LEASE, "lease"))["spec"]
        return spec if spec["renewTime"] > taken["spec"]["renewTime"] else None

    assert await eventually(renewed) | {"renewTime": ""} == taken["spec"] | {"renewTime": ""}


async def test_a_leader_whose_lease_is_taken_stops_at_its_next_renewal(ns, stand):
    leader = stand(PATIENT)
    await eventually(lambda: leader.began)
    await ns.patch(kinds.LEASE, "lease", {"spec": {"holderIdentity": "another"}})
    await eventually(lambda: leader.has_lost)


@pytest.mark.parametrize(
    ("command", "lease"), [("recommender", "vpa-recommender-lease"), ("updater", "vpa-updater")]
)
async def test_a_leader_that_is_told_to_stop_hands_over_without_waiting_for_expiry(
    ns, podfit, command, lease
):
    flags = ("--leader-elect", "--leader-elect-retry-period=200ms")
    flags += ("--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=5m")
    leader = await podfit.start(command, *flags)
    await eventually(lambda: leader.metric(ACTIVE))
    standby = await podfit.start(command, *flags)
    assert await standby.metric(ACTIVE) == 0
    assert await standby.fetch("/health-check") == "OK"
    await leader.stop()
    await eventually(lambda: standby.metric(ACTIVE))
    assert (await ns.get(kinds.LEASE, lease))["spec"]["leaseTransitions"] == 1


async def test_a_frozen_leader_writes_nothing_when_it_thaws(ns, podfit, proxy):
    flags = ("--leader-elect", "--use-admission-controller-status=false", "--leader-elect-retry-period=200ms")
    brief = ("--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s")
    await ns.deploy("web")
    await ns.create(objects.vpa("web"))
    frozen = await podfit.spawn("updater", *flags, *brief, kubeconfig=proxy.kubeconfig)
    await eventually(lambda: frozen.metric(ACTIVE))
    await eventually(lambda: any(verb == "POST" and "configmaps" in path for verb, path in proxy.requests))
    frozen.process.send_signal(signal.SIGSTOP)
    successor = await podfit.start("updater", *flags)
    await eventually(lambda: successor.metric(ACTIVE))
    await successor.kill()

    # The news waits in the frozen leader's socket, and nobody else will act on it.
    await ns.recommend("web", cpu="300m")
    sent = len(proxy.requests)
    frozen.process.send_signal(signal.SIGCONT)
    assert await frozen.exited() == 1
    assert "lost the Lease" in frozen.log
    assert [request for request in proxy.requests[sent:] if request[0] in ("PATCH", "POST")] == []
