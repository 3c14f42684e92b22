"""One table, run against a real kubelet and a simulated one: both must give the answers written here."""

import asyncio
from dataclasses import dataclass, field

import pytest

from podfit.sandbox import objects
from tests.support import shared_sandbox
from tests.support.busybox import IDLE, busybox, hold_memory, pod_on
from tests.support.namespace import Scratch
from tests.support.waiting import eventually, stays
from vpa_core.api.codec import convert
from vpa_core.api.footprint import reserved
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import parse_amount
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials

WHOLE_NODE = "the node's allocatable CPU"
START = {"cpu": "100m/200m", "memory": "100Mi/100Mi"}


@dataclass(frozen=True)
class Answer:
    """Sizes are (CPU request, memory limit) in force, and (CPU request, memory request) allocated."""

    actual: tuple = ("100m", "100Mi")
    allocated: tuple = ("100m", "100Mi")
    pending: str | None = None
    in_progress: str | None = None
    restarts: int = 0
    last_exit: tuple | None = None


def applied(cpu="100m", memory="100Mi", **rest):
    return Answer((cpu, memory), (cpu, memory), **rest)


@dataclass(frozen=True)
class Case:
    steps: list
    container: dict = field(default_factory=dict)
    uses_mebibytes: int = 0
    sidecar: bool = False


CASES = {
    "fits": Case(
        [
            ({"cpu": "150m/300m"}, applied(cpu="150m")),
            ({"memory": "200Mi/200Mi"}, applied("150m", "200Mi")),
            ({"cpu": "50m/100m", "memory": "64Mi/64Mi"}, applied("50m", "64Mi")),
        ]
    ),
    "deferred, infeasible, taken back": Case(
        [
            ({"cpu": WHOLE_NODE}, Answer(pending="Deferred")),
            ({"cpu": "1000/1001"}, Answer(pending="Infeasible")),
            ({"cpu": START["cpu"]}, Answer()),
        ]
    ),
    "memory limit below use, taken back": Case(
        [
            ({"memory": "32Mi/32Mi"}, Answer(allocated=("100m", "32Mi"), in_progress="Error")),
            ({"memory": START["memory"]}, Answer()),
        ],
        uses_mebibytes=64,
    ),
    "restart policy": Case(
        [
            ({"cpu": "150m/300m"}, applied(cpu="150m")),
            ({"memory": "200Mi/200Mi"}, applied("150m", "200Mi", restarts=1, last_exit=(137, "Error"))),
        ],
        container={"restart_for": ["memory"]},
    ),
    "adding a CPU limit": Case([({"cpu": "150m/300m"}, applied(cpu="150m"))], container={"cpu": "100m"}),
    "native sidecar": Case(
        [({"cpu": "150m/300m"}, applied(cpu="150m"))], container={"restartPolicy": "Always"}, sidecar=True
    ),
}


@pytest.fixture(params=["real", "simulated"])
async def place(request, ns, node):
    """A namespace, and a node on which another pod takes some CPU."""
    if request.param == "real":
        yield await with_neighbour(ns, node)
        return
    credentials = await load_credentials(str(shared_sandbox.kubeconfig()))
    async with KubeClient.connect(credentials) as client, Scratch(client) as simulated:
        yield await with_neighbour(simulated, await simulated.node())


async def with_neighbour(ns, node):
    await ns.create(pod_on(node, "neighbour", busybox(cpu="10m", memory="16Mi")))
    return ns, node


async def start_subject(ns, node, case):
    script = hold_memory(case.uses_mebibytes) if case.uses_mebibytes else IDLE
    subject = busybox(script, **START | case.container)
    behaviour = {"usage": f"memory={case.uses_mebibytes}Mi"}
    if case.sidecar:
        await ns.create(pod_on(node, "subject", busybox(name="main"), initContainers=[subject]))
    else:
        await ns.create(pod_on(node, "subject", subject, behaviour=behaviour))
    await ns.wait_pods(None, 2, timeout=120)


async def answer(ns):
    pod = await ns.get(kinds.POD, "subject")
    status = pod["status"]
    assert status["observedGeneration"] == pod["metadata"]["generation"]
    conditions = {condition["type"]: condition for condition in status["conditions"]}
    for kind in conditions.keys() & {"PodResizePending", "PodResizeInProgress"}:
        assert conditions[kind]["observedGeneration"] == pod["metadata"]["generation"]
    app = (status.get("initContainerStatuses") or status["containerStatuses"])[0]
    ended = app["lastState"].get("terminated")
    return Answer(
        actual=(app["resources"]["requests"]["cpu"], app["resources"]["limits"]["memory"]),
        allocated=(app["allocatedResources"]["cpu"], app["allocatedResources"]["memory"]),
        pending=conditions.get("PodResizePending", {}).get("reason"),
        in_progress=conditions.get("PodResizeInProgress", {"reason": None}).get("reason", ""),
        restarts=app["restartCount"],
        last_exit=ended and (ended["exitCode"], ended["reason"]),
    )


async def expect(ns, expected):
    async def answers_as_expected():
        assert await answer(ns) == expected
        return True

    await eventually(answers_as_expected, timeout=120)
    await stays(answers_as_expected, seconds=0.5)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_answer_to_a_resize(place, case):
    ns, node = place
    await start_subject(ns, node, case)
    if case.uses_mebibytes:
        await asyncio.sleep(2)  # Ready comes before the memory is filled
    for size, expected in case.steps:
        if size.get("cpu") == WHOLE_NODE:
            size = {"cpu": f"{node['status']['allocatable']['cpu']}/1000"}
        await ns.resize("subject", sidecar=case.sidecar, **size)
        await expect(ns, expected)


async def test_deferred_keeps_its_clock_and_ends_when_room_is_made(place):
    ns, node = place
    await start_subject(ns, node, Case([], container={"cpu": "100m"}))
    pods = (await ns.client.get(kinds.POD.path(), objects.Json))["items"]
    free = free_millicores(node, pods) + 100

    await ns.resize("subject", cpu=f"{free + 2}m")
    await expect(ns, Answer(pending="Deferred"))
    since = (await ns.pod("subject")).condition("PodResizePending").since
    await asyncio.sleep(1)  # the clock counts whole seconds
    await ns.resize("subject", cpu=f"{free + 1}m")
    await expect(ns, Answer(pending="Deferred"))
    assert (await ns.pod("subject")).condition("PodResizePending").since == since

    await ns.delete(kinds.POD, "neighbour")
    await expect(ns, applied(cpu=f"{free + 1}m"))


def free_millicores(node, pods):
    views = [convert(pod, Pod) for pod in pods if pod["spec"].get("nodeName") == node["metadata"]["name"]]
    taken = sum(reserved(pod, "cpu") for pod in views if not pod.is_finished)
    return parse_amount("cpu", node["status"]["allocatable"]["cpu"]) - taken
