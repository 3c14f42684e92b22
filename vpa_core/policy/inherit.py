"""A VPA as it is with what it inherits."""

from msgspec.structs import replace

from vpa_core.api.levels import Level
from vpa_core.api.vpa import Vpa


def inheriting(vpa: Vpa, levels: tuple[Level, ...]) -> Vpa:
    """Takes the place of whatever the VPA inherited before."""
    return replace(vpa, inherited=levels) if levels or vpa.inherited else vpa
