"""The settings that sizing obeys."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SizingOptions:
    boost: bool = True
    native_sidecars: bool = True
    max_cpu_boost: int = 0
    """In millicores; 0 for no ceiling."""
    cap_to_nodes: bool = False
