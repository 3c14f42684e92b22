"""The status Lease, which tells an updater, ours or upstream's, that a webhook is running."""

import asyncio
import math
import socket

from vpa_core.api.meta import Key
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.kube.lease import Lease, micro_time
from vpa_core.log import get_logger

log = get_logger(__name__)


async def keep_renewing(client: KubeClient, lease: Key, interval: float) -> None:
    failures = FailureLog(log, "get, create and update on leases")
    while True:
        with failures.catching(f"Cannot renew the status Lease {lease}.", ApiError):
            await _renew(client, lease, interval)
        await asyncio.sleep(interval)


async def _renew(client: KubeClient, key: Key, interval: float) -> None:
    spec = {
        "holderIdentity": socket.gethostname(),
        "leaseDurationSeconds": math.ceil(interval),
        "renewTime": micro_time(),
    }
    if lease := await client.find(kinds.LEASE.path(*key), Lease):
        # A PUT, because upstream's role grants update and not patch.
        metadata = {"name": key.name, "resourceVersion": lease.metadata.resource_version}
        await client.update(kinds.LEASE.path(*key), {"metadata": metadata, "spec": spec}, Lease)
    else:
        body = {"metadata": {"name": key.name}, "spec": spec}
        await client.create(kinds.LEASE.path(key.namespace), body, Lease)
