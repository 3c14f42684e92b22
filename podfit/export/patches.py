"""From a workload's template and its VPA to a patch, sized as the webhook would size a new pod."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from podfit.survey.rules import hpa_rule, learning_left, rules_behind
from podfit.survey.sizes import moment
from vpa_core.api.levels import Holder
from vpa_core.api.meta import View, api_time
from vpa_core.api.neighbours import Hpa
from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import RESOURCES, Amounts, describe_amount, format_amount
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.kube.kinds import CRON_JOB, Kind
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.constraints.types import Desired
from vpa_core.sizing.create import size_template
from vpa_core.sizing.desired import desired
from vpa_core.sizing.fit.limit_ranges import with_defaults
from vpa_core.sizing.layout import with_resources
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.result import Reason
from vpa_core.state.hints import Hint, read_hints

Json = dict[str, Any]


class _Spec(View, frozen=True):
    template: Pod = Pod()
    job_template: "Templated | None" = None


class Templated(Holder, frozen=True):
    """A workload, or the Job template of a CronJob."""

    spec: _Spec = _Spec()

    @property
    def pod(self) -> Pod:
        return self.spec.job_template.pod if self.spec.job_template else Pod(spec=self.spec.template.spec)


def as_created(workload: Templated, context: SizingContext) -> Pod:
    """The pod that its template makes."""
    return with_defaults(_with_implied_requests(workload.pod), context.limit_ranges)


def patch_for(
    kind: Kind, workload: Templated, start: Pod, vpa: Vpa, context: SizingContext, now: float
) -> tuple[Json | None, list[str]]:
    """A strategic merge patch, and why its values are not the recommended ones.

    It names only the template's containers, so never an injected one.
    """
    wanted = desired(start, vpa, context, SizingOptions(), as_new=start.long_running, is_template=True)
    sizing = size_template(start, vpa, context)
    sized = sizing.pod
    remarks = list(_why_kept(start, vpa, wanted, context.hpas, now))
    remarks += (adjustment.message for adjustment in sizing.adjustments)
    spec: Json = {}
    for field, containers in (("containers", sized.spec.containers), ("initContainers", sized.sidecars)):
        if entries := [entry for container in containers if (entry := _entry(container, vpa, wanted))]:
            spec[field] = entries
    if not spec:
        return None, remarks
    resources = [resource for resource in RESOURCES if any(size.resource == resource for size in wanted)]
    if sized.spec.resources and (written := _written(sized.spec.resources, resources, resources)):
        spec["resources"] = written
    body: Json = {"template": {"spec": spec}}
    if kind is CRON_JOB:
        body = {"jobTemplate": {"spec": body}}
    metadata = {"name": workload.metadata.name}
    patch = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": body}
    return patch, remarks


def _why_kept(
    template: Pod, vpa: Vpa, wanted: Sequence[Desired], hpas: Sequence[Hpa], now: float
) -> Iterator[str]:
    """Why an exported value is not the recommended one."""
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
            own = (s for s in wanted if (s.container.name, s.resource) == (container.name, resource))
            said = [rule for size in own for rule in rules_behind(size, container.resources)]
            yield from (rule.message for rule in hpa_rule(vpa, hpas, container.name, resource, said))


def _entry(container: Container, vpa: Vpa, wanted: Sequence[Desired]) -> Json | None:
    """Also what equals the template, which it does once the last export has been shipped."""
    resources = [size.resource for size in wanted if size.container.name == container.name]
    limited = [r for r in resources if resolve(vpa).moves_limit(vpa.policy_for(container.name), r)]
    written = _written(container.resources, resources, limited)
    return {"name": container.name, "resources": written} if written else None


def _written(sizes: Resources, requested: Sequence[str], limited: Sequence[str]) -> Json:
    sides = {"requests": (sizes.requests, requested), "limits": (sizes.limits, limited)}
    texts = {
        side: {r: format_amount(r, own[r]) for r in names if r in own} for side, (own, names) in sides.items()
    }
    return {side: amounts for side, amounts in texts.items() if amounts}


def _with_implied_requests(pod: Pod) -> Pod:
    """The API server copies a lone limit to the request in a pod, but not in a template."""
    containers = pod.spec.containers + pod.spec.init_containers
    implied = {c.name: Amounts.of({**c.resources.limits, **c.resources.requests}) for c in containers}
    return with_resources(pod, implied, lambda resources, requests: replace(resources, requests=requests))
