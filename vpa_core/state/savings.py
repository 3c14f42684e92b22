"""What each namespace has saved over time, and the harm beside it, as the updater stores it."""

from collections.abc import Mapping
from typing import Annotated, Final

from msgspec import Meta, field

from vpa_core.api.codec import decode_or_none, encode
from vpa_core.api.meta import View, Whole

SAVINGS_MAP: Final = "podfit-savings"
"""The ConfigMap's name. Each shard appends its number."""
KEPT_SECONDS: Final = 90 * 86400
"""How long an account outlives its namespace's last VPA."""

_Hours = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Account(View, frozen=True):
    since: Whole
    until: Whole
    """When the namespace last had a VPA."""
    saved: Mapping[str, _Hours] = field(default_factory=dict)
    """By resource, in millicore-hours or byte-hours. Growth counts against it."""
    saved_while_learning: Mapping[str, _Hours] = field(default_factory=dict)
    """The part of `saved` that is left out of sums of money."""
    kills: Whole = 0
    rescues: Whole = 0
    undone_shrinks: Whole = 0

    def plus(self, other: "Account | None") -> "Account":
        if other is None:
            return self
        return Account(
            since=min(self.since, other.since),
            until=max(self.until, other.until),
            saved=_sum(self.saved, other.saved),
            saved_while_learning=_sum(self.saved_while_learning, other.saved_while_learning),
            kills=self.kills + other.kills,
            rescues=self.rescues + other.rescues,
            undone_shrinks=self.undone_shrinks + other.undone_shrinks,
        )


def read_accounts(data: Mapping[str, str] | None) -> dict[str, Account]:
    """By namespace, from the ConfigMap's data. An entry that does not decode counts as absent."""
    decoded = {namespace: decode_or_none(text, Account) for namespace, text in (data or {}).items()}
    return {namespace: account for namespace, account in decoded.items() if account}


def format_accounts(accounts: Mapping[str, Account]) -> dict[str, str]:
    return {namespace: encode(account).decode() for namespace, account in accounts.items()}


def _sum(one: Mapping[str, float], other: Mapping[str, float]) -> dict[str, float]:
    return {name: round(one.get(name, 0) + other.get(name, 0), 3) for name in {**one, **other}}
