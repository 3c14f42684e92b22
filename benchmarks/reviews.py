"""A load generator for the webhook: prepared requests on bare kept-alive TLS sockets, from one thread."""

import selectors
import socket
import ssl
import statistics
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle

from benchmarks.launch import Launcher
from benchmarks.report import require
from benchmarks.synthetic import managed_fields
from benchmarks.workload import App
from vpa_core.api.codec import encode

_REVIEW_BYTES = 3900


@dataclass(frozen=True)
class Latencies:
    p50_ms: float
    p99_ms: float
    per_second: float
    own_cpu_ms: float
    """What the generator itself spent on each review."""


def send_reviews(
    launcher: Launcher, apps: Sequence[App], *, clients: int, count: int, are_sized: bool = True
) -> Latencies:
    """Each client sends its next review as soon as it has an answer. The apps take turns."""
    requests = cycle([_request(app) for app in apps])
    trust = ssl.create_default_context(cafile=launcher.credentials.ca_file)
    sent_at: dict[ssl.SSLSocket, float] = {}
    latencies: list[float] = []

    def send(connection: ssl.SSLSocket) -> None:
        sent_at[connection] = time.perf_counter()
        connection.sendall(next(requests))

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(clients):
            plain = socket.create_connection(("127.0.0.1", launcher.webhook_port), timeout=30)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = stack.enter_context(trust.wrap_socket(plain, server_hostname="127.0.0.1"))
            selector.register(connection, selectors.EVENT_READ, connection)
            # The first answer comes with TLS session tickets, and is not timed.
            connection.sendall(next(requests))
            _read_answer(connection, are_sized)
        started, cpu_before = time.perf_counter(), time.thread_time()
        for key in selector.get_map().values():
            send(key.data)
        while len(latencies) < count:
            answered = selector.select(30)
            require(answered, "the webhook stopped answering")
            for key, _ in answered:
                _read_answer(key.data, are_sized)
                latencies.append(time.perf_counter() - sent_at[key.data])
                send(key.data)
        seconds, cpu = time.perf_counter() - started, time.thread_time() - cpu_before
    percentiles = statistics.quantiles(latencies, n=100)
    return Latencies(percentiles[49] * 1000, percentiles[98] * 1000, count / seconds, cpu / count * 1000)


def _read_answer(connection: ssl.SSLSocket, is_sized: bool) -> None:
    answer = b""
    while not answer.endswith(b"}}"):
        chunk = connection.recv(65536)
        require(chunk, "the webhook closed a connection")
        answer += chunk
    require((b'"patchType":"JSONPatch"' in answer) == is_sized, "the webhook gave the wrong answer")


def _request(app: App) -> bytes:
    pod = app.new_pod()
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": app.namespace,
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": pod,
        "oldObject": None,
        "dryRun": False,
    }
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    pod["metadata"]["managedFields"] = managed_fields(_REVIEW_BYTES - len(encode(review)))
    body = encode(review)
    head = "POST /?timeout=5s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
