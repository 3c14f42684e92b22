"""Amounts as `status` and `explain` print them."""

from vpa_core.api.quantity import describe_amount


def amount(resource: str, value: int | None) -> str:
    return "-" if value is None else describe_amount(resource, value)


def request_and_limit(resource: str, request: int | None, limit: int | None) -> str:
    """`100m/500m`, or `100m` with no limit."""
    return amount(resource, request) + ("" if limit is None else f"/{amount(resource, limit)}")
