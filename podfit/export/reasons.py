"""Why an exported value is not the recommended one."""

from collections.abc import Iterator, Sequence

from podfit.survey.rules import hpa_rule, learning_left, rules_behind
from podfit.survey.sizes import moment
from vpa_core.api.meta import api_time
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import RESOURCES, describe_amount
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.result import Reason
from vpa_core.state.hints import Hint, read_hints


def why_kept(
    template: Pod, vpa: Vpa, wanted: Sequence[Desired], hpas: Sequence[Hpa], now: float
) -> Iterator[str]:
    hints = read_hints(vpa)
    for size in wanted:
        until = moment(hints.get(size.container.name, {}).get(size.resource, Hint()).learning_until)
        for rule in rules_behind(size, size.container.resources):
            details = []
            if until and rule.reason == Reason.LEARNING:
                details.append(learning_left(until, api_time(now)))
            if size.reason:
                recommended = describe_amount(size.resource, size.recommended)
                details.append(f"the recommended request is {recommended}")
            yield f"{rule.message} ({'; '.join(details)})" if details else rule.message
    for container in template.long_running:
        for resource in RESOURCES:
            yield from (rule.message for rule in hpa_rule(vpa, hpas, container.name, resource))
