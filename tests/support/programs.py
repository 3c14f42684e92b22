"""Real programs, from the image that .ci/build-programs-image makes, and the work that each must bear."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hack.tools import run_tool
from podfit.sandbox import objects
from vpa_core.kube import kinds

IMAGE = os.environ.get("PODFIT_E2E_PROGRAMS_IMAGE", "localhost/podfit-programs:1")
HTTP_PORT = 8080
REDIS_PORT = 6379
# Only a hang may run into this: on a busy machine, touching 400Mi of new memory can take half a minute.
ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Caller:
    """Reaches a pod through the API server, as the pods' own network may be out of reach."""

    ns: object
    kubeconfig: object
    pod: str

    async def get(self, path, query=None):
        proxy = kinds.POD.path(self.ns.name, f"{self.pod}:{HTTP_PORT}", "proxy")
        client = self.ns.client.within(ANSWER_SECONDS)
        return (await client.request("GET", proxy + path, params=query)).decode()

    async def run(self, *command):
        where = ["--kubeconfig", self.kubeconfig, "--namespace", self.ns.name, self.pod]
        async with asyncio.timeout(ANSWER_SECONDS):
            return (await run_tool("kubectl", "exec", *where, "--", *command)).strip()


async def send_bursts(caller):
    async def latency(delay):
        await asyncio.sleep(delay)
        sent = time.monotonic()
        assert await caller.get("/") == "done"
        return time.monotonic() - sent

    latencies = await asyncio.gather(*(latency(second) for second in range(4) for _ in range(8)))
    return f"median {statistics.median(latencies) * 1000:.0f} ms, worst {max(latencies) * 1000:.0f} ms"


async def write_300_megabytes(caller):
    fill = "for key = 1, 300 do redis.call('setrange', key, 999999, 'x') end return redis.call('dbsize')"
    assert await caller.run("redis-cli", "eval", fill, 0) == "300"
    assert await caller.run("redis-cli", "strlen", 1) == "1000000"
    return "holds 300 MB"


async def read_heap(caller):
    return f"heap {await caller.get('/heap')}Mi"


async def fill_heap(caller):
    heap = int(await caller.get("/heap"))
    assert heap > 650, f"the heap is {heap}Mi"  # 700Mi, less the collector's spare space
    assert await caller.get("/hold", {"mebibytes": "400"}) == "400"
    return f"holds 400Mi of {heap}Mi"


@dataclass(frozen=True)
class Program:
    name: str
    command: tuple
    cpu: str
    memory: str
    least_memory_limit: str
    load: Callable
    """Fails unless the program answers well, and returns a line for the test's output."""
    port: int = HTTP_PORT
    startup_seconds: int = 120
    vpa_fields: dict = field(default_factory=dict)

    @property
    def twin(self):
        return f"{self.name}-twin"

    @property
    def is_jvm(self):
        return self.command[0] == "java"

    def container(self):
        listens = {"tcpSocket": {"port": self.port}, "periodSeconds": 1}
        return objects.container(
            image=IMAGE,
            imagePullPolicy="IfNotPresent",
            command=self.command,
            cpu=self.cpu,
            memory=self.memory,
            startupProbe=listens | {"failureThreshold": self.startup_seconds},
        )


def java(*options, startup_cpu_seconds=0):
    return (
        "java",
        *options,
        "-XX:+ExitOnOutOfMemoryError",
        "-cp",
        "/programs",
        "Service",
        str(startup_cpu_seconds),
    )


# The CPU requests are small so that all of these, their twins and a rollout fit a node of two CPUs.
BURSTY_SERVER = Program(
    "bursty-server",
    ("python3", "/programs/bursty_server.py"),
    cpu="100m/400m",
    memory="128Mi/256Mi",
    least_memory_limit="256Mi",
    load=send_bursts,
)
REDIS = Program(
    "redis",
    ("redis-server", "--maxmemory", "400mb", "--save", ""),
    cpu="50m",
    memory="512Mi/512Mi",
    least_memory_limit="512Mi",
    load=write_300_megabytes,
    port=REDIS_PORT,
)
FIXED_HEAP = Program(
    "fixed-heap", java("-Xmx700m"), cpu="50m/1", memory="1Gi/1Gi", least_memory_limit="956Mi", load=fill_heap
)
HEAP_BY_SHARE = Program(
    "heap-by-share",
    java("-XX:MaxRAMPercentage=70"),
    cpu="50m/1",
    memory="1Gi/1Gi",
    least_memory_limit="1Gi",
    load=fill_heap,
)
# It starts in 12 s at 250m. At twice an idle pod's 25m it needs 60 s, which the probe does not allow.
SLOW_STARTER = Program(
    "slow-starter",
    java(startup_cpu_seconds=3),
    cpu="250m/250m",
    memory="512Mi/512Mi",
    least_memory_limit="512Mi",
    load=read_heap,
    startup_seconds=55,
    vpa_fields={"startupBoost": objects.boost(2)},
)
