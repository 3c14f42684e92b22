"""The values of the flags that the commands for a cluster share."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    kubeconfig: str = ""
    context: str = ""
    namespace: str = ""
    all_namespaces: bool = False
    selector: str = ""
    names: Sequence[str] = ()
    output: str | None = None
    podfit_namespace: str = ""
