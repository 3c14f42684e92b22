"""The Lease view, shared by leader election and the webhook's status Lease."""

from datetime import UTC, datetime

from vpa_core.api.meta import Metadata, Object, View, unix_time

_CLOCK_SKEW_SECONDS = 30


class LeaseSpec(View, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: datetime | None = None
    renew_time: datetime | None = None
    lease_transitions: int | None = None


class Lease(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: LeaseSpec = LeaseSpec()

    def is_held(self, now: float) -> bool:
        """For an onlooker, whose clock may differ from the holder's."""
        ends = unix_time(self.spec.renew_time) + (self.spec.lease_duration_seconds or 0)
        return bool(self.spec.holder_identity) and now < ends + _CLOCK_SKEW_SECONDS


def micro_time(moment: datetime | None = None) -> str:
    """The moment, or now, with the exactly six decimals that a Lease's times must have."""
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
