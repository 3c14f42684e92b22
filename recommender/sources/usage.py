"""What the sources of live samples have in common."""

from typing import Protocol

from vpa_core.usage.metrics_api import Reading, Readings

Sample = Reading
Usage = Readings


class UsageSource(Protocol):
    async def read(self) -> Usage:
        """Reports its own failures, and returns what it could get."""
