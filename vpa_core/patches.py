"""Every change that podfit makes to a library's internals. Check each when that library is upgraded."""

import importlib.util
import sys
from asyncio.sslproto import SSLProtocol


def skip_generated_kubernetes_code() -> None:
    """Call before importing kubernetes-asyncio, whose `__init__` files import every generated model and API.

    podfit uses none of them, and they cost each process 60 MiB and most of its start-up time.
    """
    root = "kubernetes_asyncio"
    if root in sys.modules:
        return
    for name in (root, f"{root}.client", f"{root}.client.models"):
        spec = importlib.util.find_spec(name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}")
        sys.modules[name] = importlib.util.module_from_spec(spec)
    # The kubeconfig loader takes these two from the package.
    for module, name in (("configuration", "Configuration"), ("api_client", "ApiClient")):
        exported = getattr(importlib.import_module(f"{root}.client.{module}"), name)
        setattr(sys.modules[f"{root}.client"], name, exported)


def set_tls_buffer_size(size: int) -> None:
    """Each TLS connection has a read buffer, of 256 KiB by default, and asyncio has no option for it."""
    SSLProtocol.max_size = size
