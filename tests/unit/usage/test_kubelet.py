"""Reading a kubelet's pages, from a server of the test's own."""

import gzip
import time

import pytest
from aiohttp import web

from podfit.sandbox.credentials import Credentials
from vpa_core.failure import Fatal
from vpa_core.kube.credentials import load_credentials
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage import cadvisor, kubelet
from vpa_core.usage.skew import Skew

UID = "7f326baf-096e-495e-ad42-48246120b84b"
SLICE = f"/kubepods.slice/kubepods-burstable-pod{UID.replace('-', '_')}.slice"
SERIES = cadvisor.THROTTLING_SERIES | cadvisor.MEMORY_SERIES


def family(name, value):
    """As a real kubelet writes it: the pod's cgroup, the container, and the container's last run."""
    rows = [
        ("", SLICE, 9, 3000),
        ("app", f"{SLICE}/cri-new.scope", value, 2500),
        ("app", f"{SLICE}/old", 9, 1000),
    ]
    labels = 'image="a#b",name="c",namespace="shop",pod="web"'
    lines = "".join(f'{name}{{container="{c}",id="{path}",{labels}}} {v} {at}\n' for c, path, v, at in rows)
    return f"# HELP {name} About it.\n# TYPE {name} gauge\n{lines}"


PAGE = "".join(
    family(f"container_{name}", value)
    for name, value in {
        "cpu_cfs_periods_total": 505,
        "cpu_cfs_throttled_periods_total": 500,
        "cpu_cfs_throttled_seconds_total": 31.5,
        "memory_cache": "6.2943232e+07",
        "memory_total_active_file_bytes": 28672,
        "memory_total_inactive_file_bytes": 0,
        "threads": 1,
    }.items()
).encode()


@pytest.mark.parametrize("size", [1, 7, 100, 1000, len(PAGE)])
def test_a_page_reads_the_same_however_it_is_cut(size):
    parser = cadvisor.PageParser(SERIES)
    wanted_more = [parser.feed(PAGE[start : start + size]) for start in range(0, len(PAGE), size)]
    _, present = parser.cgroups
    assert (present.pod_uid, present.container, present.stamp) == (UID, "app", 2.5)
    assert (present.values[cadvisor.THROTTLED], present.shared_memory) == (500, 60 * 2**20)
    assert not wanted_more[-1]


@pytest.fixture
async def read(tmp_path):
    """`read(what, **response)` asks a kubelet that gives this response."""
    files, responses = Credentials(tmp_path), []

    async def answer(request):
        return web.Response(**responses.pop())

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=files.server_context()).start()
    address = runner.addresses[0]
    credentials = await load_credentials(str(files.admin_kubeconfig(f"https://127.0.0.1:{address[1]}")))
    async with kubelet.KubeletClient.connect(credentials, KubeletSettings(), time.time) as client:

        async def read(what, skew=None, **response):
            responses.append(response)
            if what == "page":
                return await client.page(address, Skew(), SERIES)
            return await client.summary(address, skew or Skew())

        yield read
    await runner.cleanup()


async def test_a_packed_page_reads_as_a_plain_one(read):
    long = family("container_blkio", 1).encode() * 2000 + PAGE
    packed = await read("page", body=gzip.compress(long), headers={"Content-Encoding": "gzip"})
    assert len(packed) == 2
    assert packed == await read("page", body=PAGE)


async def test_the_date_of_an_answer_shows_the_skew_of_its_node(read):
    skew, before = Skew(), time.time()
    await read("summary", skew, text='{"node": {}}', headers={"Date": "Thu, 01 Jan 1970 00:16:40 GMT"})
    assert before - 1001 <= skew.offset <= time.time() - 1000


@pytest.mark.parametrize(
    ("what", "response", "complaint"),
    [
        ("summary", {"text": "<html>"}, "cannot read"),
        ("summary", {"text": "{}"}, "node"),
        ("summary", {"status": 500}, "answered 500"),
        ("summary", {"body": b" " * (2**20 + 1)}, "larger than 1 MiB"),
        ("page", {"body": b"x" * 2**17}, "too long"),
        ("page", {"body": b"plain", "headers": {"Content-Encoding": "gzip"}}, "cannot read"),
        ("page", {"body": gzip.compress(b"x\n" * 2**20), "headers": {"Content-Encoding": "gzip"}}, "larger"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_answer_is_a_failing_kubelet(read, monkeypatch, what, response, complaint):
    monkeypatch.setattr(kubelet, "LARGEST_SUMMARY", 2**20)
    monkeypatch.setattr(kubelet, "LARGEST_PAGE", 2**20)
    with pytest.raises(kubelet.KubeletError, match=complaint) as raised:
        await read(what, **response)
    assert raised.value.problem == "Failing"


def test_bad_flags_are_refused(tmp_path):
    authority = f"--kubelet-certificate-authority={Credentials(tmp_path).ca_file}"
    with pytest.raises(Fatal, match="exclude each other"):
        read_flags(KubeletSettings, [authority, "--kubelet-insecure-tls"])
    with pytest.raises(Fatal, match="cannot read certificates"):
        read_flags(KubeletSettings, [f"{authority}.absent"])
