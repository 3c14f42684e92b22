"""Kubernetes Events, sent in the background and never twice in a row."""

import asyncio
import time
import uuid
from typing import Literal

from vpa_core.api.meta import Object, api_time
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient, retry_transient
from vpa_core.kube.errors import ApiError, suppress_status
from vpa_core.kube.failures import FailureLog
from vpa_core.kube.kinds import Kind
from vpa_core.log import get_logger

log = get_logger(__name__)

_REPEAT_AFTER = 30 * 60
_BACKLOG = 5000
_SENDERS = 4
_LONGEST_MESSAGE = 1024


class EventRecorder:
    def __init__(self, client: KubeClient, source: str, *, dry_run: bool = False) -> None:
        self._client = client
        self._source = source
        self._dry_run = dry_run
        self._backlog: asyncio.Queue[tuple[str, object]] = asyncio.Queue(_BACKLOG)
        self._sent_at: dict[tuple[str, str, str], float] = {}
        self._failures = FailureLog(log, "create on events")

    def record(
        self,
        kind: Kind,
        subject: Object,
        reason: str,
        message: str,
        severity: Literal["Normal", "Warning"] = "Normal",
        *,
        topic: str = "",
    ) -> bool:
        """Returns False for a repeat: the same subject, reason and `topic` (by default, the message)."""
        now = time.monotonic()
        self._forget_before(now - _REPEAT_AFTER)
        identity = (subject.metadata.uid, reason, topic or message)
        if identity in self._sent_at:
            return False
        self._sent_at[identity] = now
        if not self._dry_run and not self._backlog.full():
            what = {"type": severity, "reason": reason, "message": message[:_LONGEST_MESSAGE]}
            self._backlog.put_nowait((subject.metadata.namespace, self._event(kind, subject) | what))
        return True

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_SENDERS):
                tasks.create_task(self._send_backlog())

    async def flush(self) -> None:
        await self._backlog.join()

    def _event(self, kind: Kind, subject: Object) -> dict[str, object]:
        metadata = subject.metadata
        now = api_time(time.time())
        return {
            "metadata": {"name": f"{metadata.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}".lstrip(".")},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": metadata.namespace,
                "name": metadata.name,
                "uid": metadata.uid,
            },
            "source": {"component": self._source},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }

    def _forget_before(self, moment: float) -> None:
        while self._sent_at:
            oldest = next(iter(self._sent_at))
            if self._sent_at[oldest] >= moment:
                return
            del self._sent_at[oldest]

    @retry_transient
    async def _send(self, namespace: str, event: object) -> None:
        """It has a name of its own, so a conflict means that an earlier attempt arrived."""
        with suppress_status(409):
            await self._client.request("POST", kinds.EVENT.path(namespace), event)

    async def _send_backlog(self) -> None:
        while True:
            namespace, event = await self._backlog.get()
            with self._failures.catching("Cannot record Events.", ApiError):
                await self._send(namespace, event)
            self._backlog.task_done()
