"""Savings and harm, from the updater's count to the metrics and `status`."""

from podfit.sandbox import objects
from tests.support.updater import WITHOUT_WEBHOOK, all_at, counted, manage
from vpa_core.kube import kinds
from vpa_core.state.savings import SAVINGS_MAP, Account, format_accounts

CPU = {"resource": "cpu", "learning": "false"}


async def test_savings_rise_with_a_shrink_and_add_to_those_of_an_earlier_updater(ns, podfit, commands):
    earlier = Account(since=1_700_000_000, until=1_700_003_600, saved={"cpu": 7000}, rescues=3)
    await ns.create(
        objects.manifest("v1", "ConfigMap", SAVINGS_MAP, data=format_accounts({ns.name: earlier}))
    )
    pod, _ = await ns.deploy("web", objects.container(cpu="1", memory="100Mi/200Mi"))
    await manage(ns, mode="Off", cpu="250m", memory="100Mi")
    updater = await podfit.start("updater", WITHOUT_WEBHOOK)
    await counted(updater, "podfit_updater_savable_requests", 1.5, **CPU)
    assert await updater.metric("podfit_updater_saved_requests") == 0

    await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"updateMode": "InPlace"}}})
    await all_at(ns, 2, cpu="250m")
    await counted(updater, "podfit_updater_saved_requests", 1.5, **CPU)
    assert await updater.metric("podfit_updater_savable_requests") == 0
    await counted(updater, "podfit_updater_freed_request_seconds_total", 0.1, **CPU)
    assert (await commands.data("status"))["saved"] == {"cpu": 1500, "memory": 0}

    await ns.use(pod.metadata.name, memory="1Gi")
    await counted(updater, "podfit_updater_harm_total", kind="oom_kill")
    await updater.stop()
    (rollup,) = (await commands.data("status"))["namespaces"]
    past = rollup["past"]
    assert 7000 < past["saved"]["cpu"] < 7300
    assert (past["since"], past["oomKills"] > 0, past["rescues"] >= 3) == ("2023-11-14T22:13:20Z", True, True)
    assert (await commands.data("status", "web"))["past"] is None
