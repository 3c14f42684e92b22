"""Many kubelets in a process of their own, each on a loopback port, with answers of a real one's size."""

import asyncio
import json
import random
import resource
import ssl
import struct
import sys
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from aiohttp import web

from podfit.sandbox import cadvisor
from vpa_core.api.meta import Key
from vpa_core.patches import set_tls_buffer_size

PODS_PER_NODE = 30
LIMIT = 2**30
HUNG_NODE = 0
_AT_RISK, _JUMPING = 0.02, 0.1
_JUMPS_BETWEEN = (135, 165)
# A real page has this many lines for each cgroup before, between and after the series that podfit reads.
_OTHER_LINES = (0, 9, 40)
_CGROUPS_PER_POD = 3


def uid_of(number: int) -> str:
    return str(uuid.UUID(int=number))


@dataclass(frozen=True)
class Script:
    """What one pod does. Times are seconds into the run."""

    number: int
    is_at_risk: bool
    jumps_after: float | None

    def sample_times(self) -> Iterator[float]:
        """As cAdvisor's: every 10 to 20 seconds."""
        chance, moment = random.Random(self.number), -80.0
        while True:
            yield (moment := moment + chance.uniform(10, 20))

    @property
    def telling_time(self) -> float | None:
        after = self.jumps_after
        return next(moment for moment in self.sample_times() if moment > after) if after else None

    def memory(self, moment: float) -> float:
        """As a share of the limit. A pod at risk is within three minutes of 90%, but needs no resize yet."""
        if self.jumps_after:
            return 0.75 + 0.0012 * min(moment - self.jumps_after, 0) + 0.12 * (moment > self.jumps_after)
        return 0.85 + 0.0003 * moment if self.is_at_risk else 0.38 + hash((self.number, moment)) % 100 / 1e4


def scripts(nodes: int) -> list[Script]:
    """The pods at risk are spread at random, which leaves the fewest nodes calm."""
    chance, pods = random.Random(0), nodes * PODS_PER_NODE
    at_risk = chance.sample(range(PODS_PER_NODE, pods), round(pods * _AT_RISK))
    jumps = {number: chance.uniform(*_JUMPS_BETWEEN) for number in at_risk[: round(len(at_risk) * _JUMPING)]}
    risky = set(at_risk)
    return [Script(number, number in risky, jumps.get(number)) for number in range(pods)]


class _Pod:
    def __init__(self, script: Script, zero: float, started: float) -> None:
        self._script, self._zero = script, zero
        times = script.sample_times()
        self._times = [next(times) for _ in range(40)][::-1]
        name = Key("team-00", f"service-{script.number}-7d4b9c6f8d-00000")
        self.sample = cadvisor.Measured(
            name, uid_of(script.number), "app", started, 0, 200, has_cpu_limit=True
        )
        self.stats = b""

    def advance(self, now: float) -> None:
        if self._zero + self._times[-1] > now:
            return
        while self._zero + self._times[-1] <= now:
            moment = self._times.pop()
        taken, rss = self._zero + moment, int(self._script.memory(moment) * LIMIT)
        cpu_seconds = 0.2 * (taken - self.sample.started)
        self.sample = sample = replace(self.sample, taken=taken, rss=rss, cpu_seconds=cpu_seconds)
        (stats,) = cadvisor.summary("", [sample])["pods"]
        self.stats = _template() % {
            b"uid": sample.uid.encode(),
            b"time": stats["cpu"]["time"].encode(),
            b"started": stats["startTime"].encode(),
            b"cpu": stats["cpu"]["usageCoreNanoSeconds"],
            b"memory": rss,
        }


@cache
def _template() -> bytes:
    """Indented, as a kubelet writes it, which Python's encoder is too slow to do for every sample."""
    stalls = {"total": 0, "avg10": 0, "avg60": 0, "avg300": 0}
    psi = {"full": stalls, "some": stalls}
    sizes = dict.fromkeys(("availableBytes", "usageBytes", "workingSetBytes", "rssBytes"), "<%(memory)d>")
    stats = {
        "startTime": "%(started)s",
        "cpu": {
            "time": "%(time)s",
            "usageNanoCores": 2 * 10**8,
            "usageCoreNanoSeconds": "<%(cpu)d>",
            "psi": psi,
        },
        "memory": {"time": "%(time)s", **sizes, "pageFaults": 448367, "majorPageFaults": 0, "psi": psi},
        "swap": {"time": "%(time)s", "swapAvailableBytes": 0, "swapUsageBytes": 0},
    }
    reference = {"name": "service-0000-7d4b9c6f8d-00000", "namespace": "team-00", "uid": "%(uid)s"}
    text = json.dumps({"podRef": reference, "containers": [{"name": "app", **stats}], **stats}, indent=1)
    return text.replace("\n", "\n  ").replace('"<', "").replace('>"', "").encode()


def _deflated(text: bytes) -> tuple[bytes, bytes]:
    """In a form that can be joined to others."""
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return text, packer.compress(text) + packer.flush(zlib.Z_FULL_FLUSH)


@cache
def _other_series(count: int) -> tuple[bytes, bytes]:
    cgroups = range(PODS_PER_NODE * _CGROUPS_PER_POD)
    labels = [
        cadvisor.page_labels(cadvisor.Measured(Key("team", "web"), uid_of(n), "x", 0, 0)) for n in cgroups
    ]
    lines = (
        f"# TYPE container_other_{n} gauge\n"
        + "".join(f"container_other_{n}{{{one}}} {n} 1\n" for one in labels)
        for n in range(count)
    )
    return _deflated("".join(lines).encode())


def _page(pods: list[_Pod]) -> bytes:
    cpu, header, memory = (
        cadvisor.page(pod.sample for pod in pods).encode().partition(b"# HELP container_memory")
    )
    before, between, after = map(_other_series, _OTHER_LINES)
    checksum = size = 0
    parts = (before, _deflated(cpu), between, _deflated(header + memory), after)
    for text, _ in parts:
        checksum, size = zlib.crc32(text, checksum), size + len(text)
    end = b"\x03\x00" + struct.pack("<II", checksum, size)
    return b"".join((b"\x1f\x8b\x08\0\0\0\0\0\0\xff", *(packed for _, packed in parts), end))


async def _answer(node: int, pods: list[_Pod], asked: Counter[str], request: web.BaseRequest) -> web.Response:
    if request.path == "/asked":
        return web.json_response(asked)
    if node == HUNG_NODE:
        asked["hung"] += 1
        await asyncio.Event().wait()
    asked[request.path] += 1
    now = time.time()
    for pod in pods:
        pod.advance(now)
    if request.path == "/metrics/cadvisor":
        return web.Response(body=_page(pods), headers={"Content-Encoding": "gzip"})
    body = b'{"node": {"cpu": {"psi": {"some": {"total": 1}}}}, "pods": [%s]}' % b",".join(
        p.stats for p in pods
    )
    return web.Response(body=body, content_type="application/json")


async def _serve(directory: Path, nodes: int, zero: float, started: float) -> None:
    """Writes the ports to a file once all are open."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    set_tls_buffer_size(2**14)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(directory / "serving.crt", directory / "serving.key")
    pods, asked, ports = [_Pod(script, zero, started) for script in scripts(nodes)], Counter[str](), []
    for node in range(nodes):
        answer = partial(_answer, node, pods[node * PODS_PER_NODE : (node + 1) * PODS_PER_NODE], asked)
        runner = web.ServerRunner(web.Server(answer, access_log=None, handler_cancellation=True))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        ports.append(runner.addresses[0][1])
    (directory / "ports.part").write_text(json.dumps(ports))
    (directory / "ports.part").rename(directory / "ports")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4])))
