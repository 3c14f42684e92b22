"""A proxy in front of the API server that injects faults, by rule or at random from a seed."""

import asyncio
import contextlib
import json
import random
import re
import ssl
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

import aiohttp
from aiohttp import web
from kubernetes_asyncio import client, config
from yarl import URL

from podfit.sandbox.credentials import kubeconfig


class Fault(StrEnum):
    NOT_FOUND = "404"  # as for an API that is not installed
    THROTTLE = "429"
    INTERNAL = "500"
    BAD_GATEWAY = "502"  # an HTML page, as a load balancer sends
    UNAVAILABLE = "503"  # with no body
    GONE = "410"  # on a watch, an ERROR event
    HANG = "hang"  # never forwarded, never answered
    DROP = "drop"  # never forwarded; the connection closes
    LOSE_REPLY = "lose-reply"  # carried out, but the connection closes before the answer
    CUT = "cut"  # the body ends in the middle of a line
    SILENT = "silent"  # headers arrive, then nothing


WATCH_FAULTS = (Fault.GONE, Fault.CUT, Fault.SILENT)
PASSING_FAULTS = tuple(fault for fault in Fault if fault != Fault.NOT_FOUND)
HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


@dataclass
class Rule:
    fault: Fault
    verb: str | None
    path: str
    times: float
    chance: float
    hits: int = 0


class FaultProxy:
    """Clients use `kubeconfig`. Verbs are HTTP methods, and WATCH for a GET with watch set."""

    def __init__(self, upstream_kubeconfig, directory, seed=0):
        self.kubeconfig = directory / "proxy-kubeconfig"
        self.requests = []  # (verb, path with query), faulty ones included
        self.injected = Counter()
        self._upstream_kubeconfig = upstream_kubeconfig
        self._random = random.Random(seed)
        self._rules = []
        self._hooks = []
        self._watches = {}
        self._barriers = {}

    def inject(self, fault, *, verb=None, path="", times=float("inf"), chance=1.0):
        """Affects new requests whose path matches the regular expression. Returns the rule, with `hits`."""
        rule = Rule(Fault(fault), verb, path, times, chance)
        self._rules.append(rule)
        return rule

    def before(self, verb, path, action):
        """Awaits `action(path)` before forwarding each such request, so another writer gets in first."""
        self._hooks.append((verb, path, action))

    def inject_at_random(self, chance, faults=PASSING_FAULTS, path=""):
        for fault in faults:
            verb = "WATCH" if fault in WATCH_FAULTS else None
            self.inject(fault, verb=verb, path=path, chance=chance / len(faults))

    def gather(self, count, verb, path):
        """Delays requests for exactly this path until `count` of them wait, so that their senders race."""
        self._barriers[verb, path] = asyncio.Barrier(count)

    def break_watches(self, fault, path=""):
        """Applies GONE, CUT, SILENT or DROP to the watches that are open now. Returns how many."""
        matching = [broken for broken, url in self._watches.items() if re.search(path, url)]
        for broken in matching:
            del self._watches[broken]
            broken.set_result(Fault(fault))
        return len(matching)

    def heal(self):
        """Drops every rule. Requests that already hang go on hanging."""
        self._rules.clear()

    async def __aenter__(self):
        upstream = client.Configuration()
        await config.load_kube_config(
            str(self._upstream_kubeconfig), client_configuration=upstream, persist_config=False
        )
        trust = ssl.create_default_context(cafile=upstream.ssl_ca_cert)
        trust.load_cert_chain(upstream.cert_file, upstream.key_file)
        self._host = upstream.host
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            skip_auto_headers=["Accept-Encoding"],
        )
        app = web.Application(client_max_size=16 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.kubeconfig.write_bytes(kubeconfig({"server": self.url}, {"token": "unused"}))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def _choose(self, verb, path):
        for rule in self._rules:
            applies = rule.verb in (None, verb) and re.search(rule.path, path) and rule.hits < rule.times
            if applies and self._random.random() < rule.chance:
                rule.hits += 1
                self.injected[rule.fault] += 1
                return rule.fault
        return None

    async def _handle(self, request):
        watching = request.query.get("watch", "").lower() in ("1", "true")
        verb = "WATCH" if watching else request.method
        self.requests.append((verb, request.path_qs))
        if barrier := self._barriers.get((verb, request.path)):
            await barrier.wait()
            self._barriers.pop((verb, request.path), None)
        for hook_verb, path, action in self._hooks:
            if hook_verb == verb and re.search(path, request.path):
                await action(request.path)
        fault = self._choose(verb, request.path_qs)
        if fault == Fault.HANG:
            await asyncio.Future()
        if fault == Fault.DROP:
            return _drop(request)
        if fault and fault.isdigit() and not (watching and fault == Fault.GONE):
            return _refusal(fault)
        try:
            return await self._forward(request, watching, fault)
        except (aiohttp.ClientError, ConnectionError):
            return _drop(request)

    async def _forward(self, request, watching, fault):
        dropped = HOP_HEADERS | {"authorization"}
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in dropped]
        url = URL(self._host + request.raw_path, encoded=True)
        body = await request.read()
        async with self._session.request(request.method, url, headers=headers, data=body or None) as answer:
            if fault == Fault.LOSE_REPLY:
                return _drop(request)
            kept = [
                (name, value) for name, value in answer.headers.items() if name.lower() not in HOP_HEADERS
            ]
            if not watching and not fault:
                return web.Response(status=answer.status, headers=kept, body=await answer.read())
            response = web.StreamResponse(status=answer.status, headers=kept)
            await response.prepare(request)
            await _end_stream(request, response, fault or await self._relay(request, answer, response))
            return response

    async def _relay(self, request, answer, response):
        """Copies whole lines until the watch ends or is broken. Returns the fault, if any."""
        broken = asyncio.get_running_loop().create_future()
        self._watches[broken] = request.path_qs
        copying = asyncio.create_task(_copy_lines(answer, response))
        try:
            await asyncio.wait([broken, copying], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watches.pop(broken, None)
            copying.cancel()
        return broken.result() if broken.done() else None


async def _copy_lines(answer, response):
    rest = b""
    with contextlib.suppress(aiohttp.ClientError, ConnectionError):
        async for chunk in answer.content.iter_any():
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            await response.write(lines + newline)


async def _end_stream(request, response, fault):
    if fault == Fault.SILENT:
        await asyncio.Future()
    elif fault == Fault.GONE:
        await response.write(json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
    elif fault == Fault.CUT:
        await response.write(b'{"type":"MODIFIED","object":{"kind":"Po')
    elif fault == Fault.DROP:
        _drop(request)


def _drop(request):
    if request.transport:
        request.transport.abort()
    return web.Response()


def _refusal(fault):
    if fault == Fault.BAD_GATEWAY:
        return web.Response(
            status=502, text="<html><h1>502 Bad Gateway</h1></html>", content_type="text/html"
        )
    if fault == Fault.UNAVAILABLE:
        return web.Response(status=503)
    headers = {"Retry-After": "1"} if fault == Fault.THROTTLE else {}
    return web.json_response(_status(int(fault)), status=int(fault), headers=headers)


def _status(code):
    reason = {404: "NotFound", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"}[code]
    message = "injected by the test proxy"
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason} | {
        "message": message
    }
