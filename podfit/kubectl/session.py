"""A command's connection to the cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from podfit.kubectl.output import remark
from vpa_core.api.meta import Object
from vpa_core.failure import Fatal, first_of
from vpa_core.kube.client import KubeClient, Params
from vpa_core.kube.credentials import context_names, load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import NAMESPACE, VPA, Kind
from vpa_core.kube.store import Store

T = TypeVar("T", bound=Object)
R = TypeVar("R")

_COMPLETION_SECONDS = 3


@dataclass(frozen=True)
class Options:
    """The values of the flags that the commands for a cluster share."""

    kubeconfig: str = ""
    context: str = ""
    namespace: str = ""
    all_namespaces: bool = False
    selector: str = ""
    names: Sequence[str] = ()
    output: str | None = None
    podfit_namespace: str = ""


@dataclass(frozen=True)
class Session:
    client: KubeClient
    options: Options

    @property
    def namespace(self) -> str:
        """Empty for all of them."""
        if self.options.all_namespaces:
            return ""
        return self.options.namespace or self.client.credentials.namespace

    @property
    def place(self) -> str:
        return f"namespace {self.namespace}" if self.namespace else "any namespace"

    async def read_all(
        self, kind: Kind, model: type[T], namespace: str, params: Params | None = None
    ) -> Store[T]:
        store = Store[T]()
        await Informer(self.client, kind, model, store, namespace=namespace, params=params).list()
        return store


class _Remarks(logging.Handler):
    """Shows what the code shared with the components logs, with the fields that name the object."""

    def emit(self, record: logging.LogRecord) -> None:
        fields = getattr(record, "fields", {})
        # The commands name unreadable VPAs themselves.
        if record.exc_info or fields.get("kind") != VPA.name:
            details = [*map(str, fields.values()), *([repr(record.exc_info[1])] if record.exc_info else [])]
            remark(": ".join([record.getMessage(), *details]))


def run_in_session(options: Options, work: Callable[[Session], Awaitable[int]]) -> int:
    logging.basicConfig(handlers=[_Remarks()])
    return asyncio.run(_in_session(options, work))


async def _in_session(options: Options, work: Callable[[Session], Awaitable[R]]) -> R:
    credentials = await load_credentials(options.kubeconfig, options.context)
    async with KubeClient.connect(credentials) as client:
        try:
            result = await work(Session(client, options))
        except* ApiError as errors:
            raise Fatal(str(first_of(errors))) from None
    return result


def look_up(what: str, options: Options) -> list[str]:
    """Names for completion. Empty on any failure: there is nowhere to report it while a command is typed."""

    async def names(session: Session) -> list[str]:
        items = await session.read_all(VPA if what == "vpa" else NAMESPACE, Object, session.namespace)
        return sorted({item.metadata.name for item in items})

    if what == "context":
        return context_names(options.kubeconfig)
    try:
        return asyncio.run(asyncio.wait_for(_in_session(options, names), _COMPLETION_SECONDS))
    except* (Fatal, TimeoutError):
        pass
    return []
