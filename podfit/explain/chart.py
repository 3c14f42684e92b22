"""A histogram as horizontal bars."""

import math

from rich.text import Text

from podfit.kubectl.output import columns, text
from recommender.explain import Calculation
from vpa_core.api.quantity import describe_amount

_MOST_ROWS = 10
_WIDTH = 36


def chart(calculation: Calculation, resource: str) -> list[Text]:
    """Neighbouring buckets share a row. The percentile's bucket ends one, so the row shows its value."""
    buckets = calculation.histogram
    if not buckets:
        return []
    size = math.ceil(len(buckets) / _MOST_ROWS)
    split = sum(bucket.end <= calculation.at_percentile for bucket in buckets)
    starts = range(split % size - size, len(buckets), size)
    groups = [group for start in starts if (group := buckets[max(start, 0) : start + size])]
    shares = [sum(bucket.share for bucket in group) for group in groups]
    rows = []
    for group, share in zip(groups, shares, strict=True):
        edges = "-".join(describe_amount(resource, edge) for edge in (group[0].start, group[-1].end))
        bar = text("█" * math.ceil(share / max(shares) * _WIDTH), "blue")
        mark = f" < p{calculation.percentile * 100:g}" if group[-1].end == calculation.at_percentile else ""
        rows.append([text(f"  {edges}", "dim"), text(f"{share:6.1%}", "dim"), Text.assemble(bar, mark)])
    return columns(rows)
