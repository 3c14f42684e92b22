"""What the recommender has seen of a resource on whose utilization an HPA scales. It is among the hints."""

from typing import Annotated

from msgspec import Meta

from vpa_core.api.meta import View, Whole

_Usage = Annotated[int, Meta(ge=0, le=10**15)]


class Day(View, frozen=True, array_like=True):
    """The peaks of one day."""

    number: Whole
    at_fewest: _Usage
    """What each pod would have used at minReplicas."""
    per_pod: _Usage
    """What the pods used on average."""


class Load(View, frozen=True):
    """Amounts are one pod's usage, in millicores or bytes. An HPA holds that near request times target."""

    resource: str
    container: str = ""
    """Empty for the whole pod."""
    enough: _Usage = 0
    """If the HPA aims at this much, the usual peak needs no more than minReplicas."""
    needed: _Usage = 0
    """It has to aim at this much, as the pods were held there at maxReplicas."""
    burst: _Usage = 0
    """The most that the pods usually reach before the HPA has caught up."""
    mean: _Usage = 0
    """Of the last days, at minReplicas."""
    eased_at: Whole = 0
    """When `needed` last fell."""
    is_daily: bool = False
    """It had to rise again within a day."""
    days: tuple[Day, ...] = ()
    """Oldest first. The recommender starts from these after a restart."""
    gone_at: Whole = 0
    """When the HPA vanished. It may be about to come back."""
