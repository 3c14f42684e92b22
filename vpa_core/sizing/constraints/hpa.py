"""A request that an HPA divides usage by follows the HPA, and not the recommendation."""

import math

from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.constraints.types import TOLERANCE_PERCENT, Desired, Subject
from vpa_core.sizing.result import Adjustment, Reason

_EXACT_WITHIN_PERCENT = 2


def suit_the_hpa(subject: Subject, size: Desired) -> None:
    wanted, submitted = subject.for_hpa, subject.submitted.request
    if wanted is None or not (target := size.rounded_up(wanted.amount) or subject.present.request):
        return
    size.target = submitted if submitted and math.ceil(submitted) == wanted.amount else target
    slack = size.target * (_EXACT_WITHIN_PERCENT if wanted.is_exact else TOLERANCE_PERCENT) // 100
    size.lower, size.upper = size.target - slack, size.target + slack
    size.in_place_only = size.skips_budget = False
    size.preferred_limit = 0
    what = f"{subject.container.name} gets a {subject.resource} request of {subject.describe(size.target)}"
    size.reason = Adjustment(wanted.reason, f"{what}: {wanted.why}")
    if subject.resource == MEMORY:
        _outgrow_the_limit(subject, size)


def _outgrow_the_limit(subject: Subject, size: Desired) -> None:
    """More replicas do not help a container that runs out of memory."""
    needed = size.rounded_up((subject.hint.enough if subject.hint else 0) or size.recommended)
    if not subject.submitted.limit or needed <= subject.submitted.limit:
        return
    why = "it needs more than its submitted limit, whatever the HPA does"
    size.keep_limit(needed, Reason.PEAK_USE, why, TOLERANCE_PERCENT)
    # A limit alone is raised only in place, and never by a restart.
    if not subject.facts.mode.resizes or subject.container.restarts_on(MEMORY):
        size.keep_request(needed, Reason.PEAK_USE, why, TOLERANCE_PERCENT)
