"""Why a desired size is not the recommended one, for people."""

from collections.abc import Sequence
from datetime import datetime
from typing import Final

from podfit.kubectl.output import Data, time_between
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Resources
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.hpa import ALL_CONTAINERS, yielded
from vpa_core.sizing.layout import size_in

LEFT_TO_HPA: Final = "LeftToHPA"


class Remark(Data, frozen=True):
    reason: str
    message: str


def rules_behind(size: Desired, submitted: Resources) -> list[Remark]:
    """Those that make a difference. Most limits have a floor that their ratio to the request clears."""
    request, limit = size_in(submitted, size.resource)
    in_ratio = limit * size.target // request if request and limit else limit or 0
    reasons = [size.reason, size.limit_reason if size.lowest_limit > in_ratio else None]
    return [Remark(reason=str(why.reason), message=why.message) for why in reasons if why]


def hpa_rule(vpa: Vpa, hpas: Sequence[Hpa], container: str, resource: str) -> list[Remark]:
    """At most one."""
    ours = {(container, resource), (ALL_CONTAINERS, resource)}
    names = [hpa.metadata.name for hpa in hpas if yielded(vpa, [hpa]) & ours]
    if not names or resource not in vpa.policy_for(container).controlled:
        return []
    why = f"HorizontalPodAutoscaler {names[0]} scales on {resource} utilization"
    return [Remark(reason=LEFT_TO_HPA, message=f"{container} keeps its {resource}: {why}")]


def learning_left(until: datetime, now: datetime) -> str:
    """The end is an estimate, which passes if samples stop coming."""
    return f"{time_between(now, until)} left" if until > now else "awaiting samples"
