"""Names from the cluster and the kubeconfig, for completion."""

import asyncio

from podfit.kubectl.options import Options
from podfit.kubectl.session import Session
from vpa_core.api.meta import Object
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import context_names, load_credentials
from vpa_core.kube.errors import ApiError

_TIMEOUT_SECONDS = 3


def look_up(what: str, options: Options) -> list[str]:
    """Empty on any failure: there is nowhere to report it while a command is being typed."""
    try:
        return context_names(options.kubeconfig) if what == "context" else asyncio.run(_list(what, options))
    except (Fatal, ApiError, TimeoutError):
        return []


async def _list(what: str, options: Options) -> list[str]:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        credentials = await load_credentials(options.kubeconfig, options.context)
        async with KubeClient.connect(credentials) as client:
            session = Session(client, options)
            kind = kinds.VPA if what == "vpa" else kinds.NAMESPACE
            items = await session.read_all(kind, Object, session.namespace)
            return sorted({item.metadata.name for item in items})
