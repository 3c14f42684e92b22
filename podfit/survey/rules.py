"""Why a desired size is not the recommended one, for people."""

from collections.abc import Sequence
from datetime import datetime

from podfit.kubectl.output import Data, time_between
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Resources
from vpa_core.api.vpa import Vpa
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.hpa import REPORT, shared_metrics
from vpa_core.sizing.layout import size_in
from vpa_core.sizing.result import HPA_REASONS, Reason


class Remark(Data, frozen=True):
    reason: str
    message: str


def rules_behind(size: Desired, submitted: Resources) -> list[Remark]:
    """Those that make a difference. Most limits have a floor that their ratio to the request clears."""
    request, limit = size_in(submitted, size.resource)
    in_ratio = limit * size.target // request if request and limit else limit or 0
    reasons = [size.reason, size.limit_reason if size.lowest_limit > in_ratio else None]
    return [Remark(reason=str(why.reason), message=why.message) for why in reasons if why]


def hpa_rule(
    vpa: Vpa, hpas: Sequence[Hpa], container: str, resource: str, said: Sequence[Remark]
) -> list[Remark]:
    """Names the HPA, unless one of the rules in `said` has."""
    metrics = [metric for metric in shared_metrics(vpa, hpas) if metric.covers(container, resource)]
    is_shared = resource in vpa.policy_for(container).controlled and resolve(vpa).hpa_conflict != REPORT
    if not (metrics and is_shared) or any(rule.reason in HPA_REASONS for rule in said):
        return []
    message = f"{container} does not follow the {resource} recommendation: {metrics[0]}"
    return [Remark(reason=str(Reason.LEFT_TO_HPA), message=message)]


def learning_left(until: datetime, now: datetime) -> str:
    """The end is an estimate, which passes if samples stop coming."""
    return f"{time_between(now, until)} left" if until > now else "awaiting samples"
