"""A command's connection to the cluster."""

import asyncio
from argparse import Namespace as Options
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from vpa_core.api.meta import Object
from vpa_core.failure import Fatal
from vpa_core.kube.client import KubeClient, Params
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer
from vpa_core.kube.kinds import Kind
from vpa_core.kube.store import Store

T = TypeVar("T", bound=Object)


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


def run_in_session(options: Options, work: Callable[[Session], Awaitable[int]]) -> int:
    return asyncio.run(_in_session(options, work))


async def _in_session(options: Options, work: Callable[[Session], Awaitable[int]]) -> int:
    credentials = await load_credentials(options.kubeconfig, options.context)
    async with KubeClient.connect(credentials) as client:
        try:
            status = await work(Session(client, options))
        except* ApiError as errors:
            raise Fatal(str(errors.exceptions[0])) from None
    return status
