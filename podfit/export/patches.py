"""From a workload's template and its VPA to a patch, sized as the webhook would size a new pod."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from vpa_core.api.meta import Object, View
from vpa_core.api.namespace_limits import LimitRange
from vpa_core.api.pod import Container, Pod, PodSpec, Resources
from vpa_core.api.quantity import RESOURCES, Amounts, format_amount
from vpa_core.api.surroundings import Surroundings
from vpa_core.api.vpa import Vpa
from vpa_core.kube.kinds import CRON_JOB, Kind
from vpa_core.sizing.limit_ranges import with_defaults
from vpa_core.sizing.new_pod import size_template
from vpa_core.sizing.result import Note

Json = dict[str, Any]


class _Template(View, frozen=True):
    spec: PodSpec = PodSpec()


class _JobSpec(View, frozen=True):
    template: _Template = _Template()


class _JobTemplate(View, frozen=True):
    spec: _JobSpec = _JobSpec()


class _Spec(_JobSpec, frozen=True):
    job_template: _JobTemplate | None = None


class Templated(Object, frozen=True):
    spec: _Spec = _Spec()

    @property
    def pod(self) -> Pod:
        owner = self.spec.job_template.spec if self.spec.job_template else self.spec
        return Pod(spec=owner.template.spec)


def patch_for(
    kind: Kind, workload: Templated, vpa: Vpa, limit_ranges: Sequence[LimitRange]
) -> tuple[Json | None, tuple[Note, ...]]:
    """A strategic merge patch. It names only the template's containers, so never an injected one."""
    start = with_defaults(_with_implied_requests(workload.pod), limit_ranges)
    surroundings = Surroundings(limit_ranges=limit_ranges)
    sizing = size_template(start, vpa, surroundings)
    sized = sizing.pod
    spec: Json = {}
    for field, containers in (("containers", sized.spec.containers), ("initContainers", sized.sidecars)):
        if entries := [entry for container in containers if (entry := _entry(container, vpa))]:
            spec[field] = entries
    if not spec:
        return None, sizing.notes
    if sized.spec.resources:
        spec["resources"] = _written(sized.spec.resources, RESOURCES, with_limits=True)
    body: Json = {"template": {"spec": spec}}
    if kind is CRON_JOB:
        body = {"jobTemplate": {"spec": body}}
    metadata = {"name": workload.metadata.name}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": metadata,
        "spec": body,
    }, sizing.notes


def _entry(container: Container, vpa: Vpa) -> Json | None:
    """Also what equals the template, which it does once the last export has been shipped."""
    policy, recommended = vpa.policy_for(container.name), vpa.recommendation_for(container.name)
    resources = [resource for resource in policy.controlled if recommended and resource in recommended.target]
    written = _written(container.resources, resources, with_limits=policy.controls_limits)
    return {"name": container.name, "resources": written} if written else None


def _written(sizes: Resources, resources: Sequence[str], *, with_limits: bool) -> Json:
    sides = {"requests": sizes.requests, "limits": sizes.limits if with_limits else {}}
    texts = {
        side: {r: format_amount(r, own[r]) for r in resources if r in own} for side, own in sides.items()
    }
    return {side: amounts for side, amounts in texts.items() if amounts}


def _with_implied_requests(pod: Pod) -> Pod:
    """The API server copies a lone limit to the request in a pod, but not in a template."""

    def completed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(
                c,
                resources=replace(
                    c.resources, requests=Amounts.of({**c.resources.limits, **c.resources.requests})
                ),
            )
            for c in containers
        )

    spec = pod.spec
    return Pod(
        spec=replace(
            spec, containers=completed(spec.containers), init_containers=completed(spec.init_containers)
        )
    )
