"""Each example does what its comment says."""

from hack.chart import only, parse
from podfit.sandbox.namespace import kind_of
from tests.support.chart import EXAMPLES
from tests.support.namespace import runs_with, sizes
from tests.support.recommender import FAST, condition, upstream_checkpoint
from tests.support.waiting import eventually
from tests.support.webhook import is_reached
from updater.plan.conditions import HPA_CONFLICT

MIB = 2**20


async def apply(ns, example):
    manifests = parse((EXAMPLES / example).read_text())
    for manifest in manifests:
        await ns.client.request(
            "POST", kind_of(manifest).path(ns.name), manifest, params={"fieldValidation": "Strict"}
        )
    return await ns.wait_pods(only(manifests, "VerticalPodAutoscaler")["metadata"]["name"], 2)


async def resized_in_place(ns, app, originals, where):
    pods = await ns.wait_pods(app, 2, where)
    assert {pod.metadata.uid for pod in pods} == {pod.metadata.uid for pod in originals}
    return pods


async def test_examples(ns, podfit):
    await podfit.start("run", FAST, "--shrink-trial-period=0s")
    await eventually(lambda: is_reached(ns))
    orders = await apply(ns, "jvm-boost.yaml")
    cache = await apply(ns, "statefulset-in-place.yaml")
    web = await apply(ns, "memory-beside-hpa.yaml")
    assert len(list(EXAMPLES.iterdir())) == 3
    assert [sizes(pod) for pod in orders] == [(400, 1000)] * 2

    for app in ("cache", "web"):
        await ns.create(upstream_checkpoint(app, cpu=300, memory=512 * MIB))
    await resized_in_place(
        ns, "cache", cache, lambda pod: sizes(pod)[0] > 300 and sizes(pod, "memory")[0] > 512 * MIB
    )
    web = await resized_in_place(ns, "web", web, lambda pod: sizes(pod, "memory")[0] > 512 * MIB)
    assert [sizes(pod) for pod in web] == [(100, None)] * 2
    assert await condition(ns, "web", HPA_CONFLICT) is None
    orders = await resized_in_place(
        ns, "orders", orders, lambda pod: runs_with(pod, cpu="100m") and not pod.is_boosted
    )
    assert [sizes(pod, "memory") for pod in orders] == [(384 * MIB, 384 * MIB)] * 2
