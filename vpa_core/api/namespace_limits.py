"""LimitRange and ResourceQuota views."""

from vpa_core.api.meta import Object, View
from vpa_core.api.quantity import NO_AMOUNTS, Amounts, Quantity


class LimitRangeItem(View, frozen=True):
    type: str = ""
    min: Amounts = NO_AMOUNTS
    max: Amounts = NO_AMOUNTS
    default: Amounts = NO_AMOUNTS
    default_request: Amounts = NO_AMOUNTS
    max_limit_request_ratio: dict[str, Quantity] | None = None


class LimitRangeSpec(View, frozen=True):
    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeRequirement(View, frozen=True):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(View, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(View, frozen=True):
    hard: Amounts = NO_AMOUNTS
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(View, frozen=True):
    hard: Amounts = NO_AMOUNTS
    used: Amounts = NO_AMOUNTS


class ResourceQuota(Object, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()
