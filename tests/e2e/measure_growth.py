"""Measures the fastest growth of memory that a rescue keeps up with. It runs only if it is named."""

import asyncio

import pytest

from podfit.sandbox import objects
from tests.support.busybox import busybox
from tests.support.stage import METRICS_API_ONLY, WITH_KUBELETS, Stage, second_stage
from vpa_core.kube import kinds

pytestmark = [pytest.mark.usefixtures("metrics_api"), pytest.mark.timeout(900)]

PERCENT_A_MINUTE = (30, 45, 60, 90, 120, 180)
REPLICAS = 4


def growing_by(percent, survivors):
    """Half of a 60Mi limit for 100 seconds, and then growth to one and a half times the limit."""
    step, seconds = 2**20 * percent // 100, 6000 // percent
    script = (
        f"{{ head -c {30 * 2**20} /dev/zero; sleep 100; for i in $(seq {seconds}); do"
        f" head -c {step} /dev/zero & sleep 1; done; wait; }}"
        " | dd of=/dev/null bs=100M count=1 iflag=fullblock"
    )

    async def case(stage):
        async def survives(app):
            await stage.ns.create(objects.vpa(app))
            await stage.deploy(app, busybox(script, cpu="10m", memory="60Mi/60Mi"))
            await stage.pod(app, lambda _: stage.log.deaths(app))
            await stage.ns.delete(kinds.DEPLOYMENT, app)
            return stage.log.deaths(app) == {"Completed (0)"}

        apps = [f"grow-{percent}-{number}" for number in range(REPLICAS)]
        survivors[percent] = sum(await asyncio.gather(*map(survives, apps)))

    return case


async def test_the_fastest_growth_that_is_survived(ns, podfit, kubeconfig, caplog, host):
    survivors = {WITH_KUBELETS: {}, METRICS_API_ONLY: {}}
    async with second_stage(ns, kubeconfig, caplog, host) as second:
        faults = await asyncio.gather(
            *(
                stage.run(flag, *(growing_by(percent, survivors[flag]) for percent in PERCENT_A_MINUTE))
                for flag, stage in zip(survivors, (Stage(ns, kubeconfig, podfit), second), strict=True)
            )
        )
    for flag, counts in survivors.items():
        print(
            flag,
            *(f"{percent}%: {counts.get(percent)} of {REPLICAS}" for percent in PERCENT_A_MINUTE),
            sep="; ",
        )
    assert faults == [[], []]
    assert all(counts[PERCENT_A_MINUTE[0]] == REPLICAS for counts in survivors.values())
