"""The settings that the webhook and the updater must share to agree on a size."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SizingOptions:
    boost: bool = True
    native_sidecars: bool = True
    max_cpu_boost: int = 0
    """The highest boosted request, in millicores; 0 for no bound."""
    cap_to_nodes: bool = False
