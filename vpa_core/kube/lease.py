"""The Lease view, shared by leader election and the webhook's status Lease."""

from datetime import UTC, datetime

from vpa_core.api.meta import Metadata, Object, View


class LeaseSpec(View, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: datetime | None = None
    renew_time: datetime | None = None
    lease_transitions: int | None = None


class Lease(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: LeaseSpec = LeaseSpec()


def micro_time(moment: datetime | None = None) -> str:
    """The moment, or now, with the exactly six decimals that a Lease's times must have."""
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
