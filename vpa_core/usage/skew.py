"""Translates a node's time stamps to our clock."""

from dataclasses import dataclass


@dataclass(slots=True)
class Skew:
    offset: float = 0.0
    """Our time less the node's. It moves only as far as it is shown to be wrong."""

    def confine(self, least: float, most: float) -> None:
        self.offset = min(max(self.offset, least), most)

    def translate(self, stamp: float, now: float) -> float:
        return min(stamp + self.offset, now)
