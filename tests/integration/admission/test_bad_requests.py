"""What no API server would send, straight to the webhook's port."""

import asyncio
import contextlib
import gzip
import io
import json

import aiohttp
import pytest

from admission.server import handler, listener, reviewer
from podfit.sandbox import objects
from tests.support.waiting import eventually
from tests.support.webhook import ca_bundle, is_reached, owned, pod_review, start_webhook, trusting
from vpa_core.sizing import bulk

ERRORS = "podfit_admission_errors_total"


class Direct:
    def __init__(self, webhook, context, session, pod):
        self.webhook, self.pod = webhook, pod
        self._context, self._session = context, session
        self.writers = []

    async def post(self, body, **headers):
        url = f"https://127.0.0.1:{self.webhook.https_port}/any/path"
        headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        async with self._session.post(
            url, data=io.BytesIO(body), headers=headers, ssl=self._context
        ) as answer:
            return answer.status, await answer.read()

    async def answer(self, body, **headers):
        status, text = await self.post(body, **headers)
        assert status == 200
        return json.loads(text)["response"]

    async def connect(self):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self.webhook.https_port, ssl=self._context
        )
        self.writers.append(writer)
        return reader, writer

    async def begin(self, header, body=b"", query=""):
        """Sends the start of a request and no more. Returns the reader."""
        reader, writer = await self.connect()
        head = f"POST /{query} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n{header}\r\n\r\n"
        writer.write(head.encode() + body)
        return reader


async def status_of(reader):
    return int((await reader.readline()).split()[1])


@pytest.fixture
async def direct(ns, podfit):
    owner = await ns.create(objects.workload("ReplicaSet", "web", replicas=0))
    await ns.create(objects.vpa("web", kind="ReplicaSet", startupBoost=objects.boost(2)))
    webhook = await start_webhook(podfit, ns)
    async with aiohttp.ClientSession() as session:
        direct = Direct(webhook, trusting(await ca_bundle(ns)), session, owned(objects.pod("web"), owner))
        yield direct
        for writer in direct.writers:
            writer.transport.abort()


async def test_a_malformed_review_is_allowed_with_no_patch(ns, direct, podfit):
    good = pod_review(ns.name, direct.pod)
    nested = b"[" * 500_000 + b"]" * 500_000
    without_uid = [
        b"",
        b"{",
        b"null",
        b"[]",
        b"{}",
        b"\xff\xfe",
        nested,
        good[:-9],
        good.replace(b'"busybox:1.37"', nested),
    ]
    with_uid = [
        good.replace(b'"100m"', b'"lots"'),
        good.replace(b'"100m"', b'{"a": 1}'),
        good.replace(b'{"app": "web"}', b'{"app": 7}'),
        pod_review(ns.name, None),
        pod_review(ns.name, direct.pod | {"spec": {"containers": "none"}}),
    ]

    for uid, bodies in (("", without_uid), ("the-uid", with_uid)):
        for body in bodies:
            assert await direct.answer(body) == {"uid": uid, "allowed": True}, body[:80]
    assert await direct.answer(gzip.compress(good), Content_Encoding="gzip") == {"uid": "", "allowed": True}

    assert await direct.webhook.metric(ERRORS, reason="Malformed") == len(without_uid) + len(with_uid) + 1
    assert await direct.post(good, Content_Type="text/plain") == (200, b"")
    assert await direct.answer(good.replace(b'"pods"', b'"secrets"')) == {"uid": "the-uid", "allowed": True}
    assert await status_of(await direct.begin("not a header")) == 400
    assert "patch" in await direct.answer(good)
    assert "Traceback" not in podfit.log


async def test_a_pod_past_the_limits_is_admitted_unsized(ns, direct):
    crowd = [objects.container(f"c{number}") for number in range(bulk.MOST_CONTAINERS + 1)]
    tolerant = direct.pod["spec"] | {"tolerations": [{"key": "spot"}] * (bulk.MOST_NODE_RULES + 1)}
    # These are counted before they are parsed, or the reason would be Malformed.
    hoard = [{"name": "app", "resources": {"limits": {f"r{n}": "?" for n in range(bulk.MOST_AMOUNTS + 1)}}}]

    for spec in ({"containers": crowd}, tolerant, {"containers": hoard}):
        review = pod_review(ns.name, direct.pod | {"spec": spec})
        assert await direct.answer(review) == {"uid": "the-uid", "allowed": True}
    assert await direct.webhook.metric(ERRORS, reason="TooLarge") == 3

    # The updater cannot see a pod's length, so any that the API server takes is sized.
    long = {"containers": [objects.container(args=["x" * 3 * 2**20])]}
    assert "patch" in await direct.answer(pod_review(ns.name, direct.pod | {"spec": long}))


async def test_a_bug_in_sizing_denies_no_pod(ns, direct, monkeypatch):
    monkeypatch.setattr(reviewer, "size_new_pod", lambda *_: 1 / 0)

    assert await direct.answer(pod_review(ns.name, direct.pod)) == {"uid": "the-uid", "allowed": True}
    assert await direct.webhook.metric(ERRORS, reason="Internal") == 1


async def test_oversized_and_slow_bodies_are_refused(ns, direct):
    too_much = handler.LARGEST_BODY + 1
    endless = b"%x\r\n" % too_much + b" " * too_much

    assert await status_of(await direct.begin(f"Content-Length: {too_much}")) == 413
    assert await status_of(await direct.begin("Transfer-Encoding: chunked", endless)) == 413
    assert await status_of(await direct.begin("Content-Length: 10", b"{", "?timeout=1s")) == 408
    assert "patch" in await direct.answer(pod_review(ns.name, direct.pod).ljust(handler.LARGEST_BODY))


async def test_large_bodies_share_a_budget_and_do_not_crowd_out_ordinary_ones(ns, direct, monkeypatch):
    monkeypatch.setattr(handler, "SLOWEST_BODY", 60)
    places = handler.LARGE_BODIES_BUDGET // handler.LARGEST_BODY
    for _ in range(places + 2):
        await direct.begin(f"Content-Length: {handler.LARGEST_BODY}")

    async def counted(reason, count):
        return await direct.webhook.metric(ERRORS, reason=reason) == count

    await eventually(lambda: counted("Overloaded", 2))
    assert await is_reached(ns)

    for writer in direct.writers:
        writer.transport.abort()
    await eventually(lambda: counted("Malformed", places))
    assert "patch" in await direct.answer(pod_review(ns.name, direct.pod).ljust(handler.LARGEST_BODY))


async def test_idle_connections_cannot_keep_the_api_server_out(ns, direct, monkeypatch):
    monkeypatch.setattr(listener, "MOST_CONNECTIONS", 5)
    readers = [(await direct.connect())[0] for _ in range(10)]

    assert "patch" in await direct.answer(pod_review(ns.name, direct.pod))
    with contextlib.suppress(ConnectionResetError):
        assert await readers[0].read() == b""
