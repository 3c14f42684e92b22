"""The replay's model of an HPA gives the answers of the real controller."""

import asyncio

from benchmarks.hpa_model import HpaModel
from podfit.sandbox.objects import container
from tests.support.hpas import hpa, metric
from tests.support.waiting import eventually
from vpa_core.kube import kinds

# Replicas, request, usage of each, and the target.
CASES = [
    (2, 1000, 559, 50),
    (2, 1000, 560, 50),
    (10, 1000, 450, 50),
    (10, 1000, 449, 50),
    (4, 1000, 370, 50),
    (3, 100, 500, 50),
    (3, 1000, 10, 80),
    (2, 100, 430, "400m"),
    (2, 100, 450, "400m"),
    (4, 5000, 230, "400m"),
]


async def test_the_first_answer_is_the_same(ns):
    node = await ns.node(cpu="200", memory="100Gi")

    async def real_answer(name, replicas, request, usage, target):
        behaviour = {"usage": f"cpu={usage}m", "window_seconds": 0}
        await ns.deploy(name, container(cpu=f"{request}m"), replicas=replicas, behaviour=behaviour, on=node)
        scaler = hpa(metric(target=target), name=name)
        del scaler["spec"]["behavior"]["scaleUp"]
        await ns.create(scaler)

        async def first_answer():
            status = (await ns.get(kinds.HPA, name))["status"]
            if not status["currentMetrics"]:
                return None
            if (
                (await ns.get(kinds.DEPLOYMENT, name))["spec"]["replicas"]
                == replicas
                == status["desiredReplicas"]
            ):
                return replicas
            first = min(
                await ns.events("SuccessfulRescale", name) or [{}], key=lambda e: e["metadata"]["name"]
            )
            return int(first["message"].removeprefix("New size: ").partition(";")[0])

        return await eventually(first_answer)

    real = await asyncio.gather(*(real_answer(f"case-{n}", *case) for n, case in enumerate(CASES)))
    modelled = []
    for replicas, request, usage, target in CASES:
        value = int(target.removesuffix("m")) if isinstance(target, str) else 0
        model = HpaModel(2, 10, 0 if value else target, value, stabilization_seconds=0)
        modelled.append(model.sync(replicas, usage * replicas, request * replicas, now=0))
    assert modelled == real
    assert len(set(real)) >= 5


async def test_scaling_in_waits_for_the_highest_answer_of_the_window(ns):
    await ns.behave(usage="cpu=50m", window_seconds=0)
    await ns.deploy("web", replicas=4)
    scaler = hpa()
    scaler["spec"]["behavior"]["scaleDown"] = {"stabilizationWindowSeconds": 300}
    await ns.create(scaler)
    await ns.use(cpu="5m")

    async def is_held():
        conditions = (await ns.get(kinds.HPA, "web"))["status"]["conditions"]
        return any(condition["reason"] == "ScaleDownStabilized" for condition in conditions)

    await eventually(is_held)
    model = HpaModel(2, 10, 50)
    answers = [model.sync(4, usage, 400, now) for now, usage in ((0, 200), (15, 20), (300, 20), (315, 20))]
    assert answers == [len(await ns.pods()), 4, 4, 2]
