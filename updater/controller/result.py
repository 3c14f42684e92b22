"""What came of a step. The log, Events and metrics are all written from this."""

from dataclasses import dataclass
from typing import NamedTuple

from updater.plan.actions import Action, Evict, Unboost
from updater.plan.reasons import Reason
from vpa_core.api.vpa import Vpa
from vpa_core.kube.errors import ApiError


class Workload(NamedTuple):
    """A VPA, and how many pods it has."""

    vpa: Vpa
    pods: int


class ResizeFailure(NamedTuple):
    reason: Reason
    message: str


@dataclass(slots=True)
class Result:
    """A step can take several requests, so it can be done, or find a failure, and still end in an error."""

    workload: Workload | None
    """None for a boosted pod whose VPA has gone."""
    step: Action | Unboost
    is_done: bool = False
    """The pod was changed, or in a dry run would have been."""
    failure: ResizeFailure | None = None
    """A failed resize that no earlier result has reported."""
    error: ApiError | None = None
    is_dry_run: bool = False

    @property
    def reportable_error(self) -> ApiError | None:
        """A conflict or a missing pod only means that the cache was a moment behind."""
        error = self.error
        return None if error is None or error.is_conflict or error.is_not_found else error


def done(workload: Workload | None, step: Action | Unboost, *, is_dry_run: bool = False) -> Result:
    is_new_failure = isinstance(step, Evict) and step.is_new_failure
    failure = ResizeFailure(step.reason, step.message) if is_new_failure else None
    return Result(workload, step, is_done=True, failure=failure, is_dry_run=is_dry_run)
