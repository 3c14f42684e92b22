"""The utilization target at which an HPA wastes least, for the same usage per pod."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from vpa_core.api.codec import encode
from vpa_core.api.meta import Annotations
from vpa_core.api.neighbours import UTILIZATION, Hpa, HpaMetric, MetricTarget, ResourceMetric
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.hpa import Scaled, scaled_metrics
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.steady import NewPod, steady_size
from vpa_core.state.hints import read_loads
from vpa_core.state.retarget import TARGETS_ANNOTATION, Retarget

HIGHEST_TARGET: Final = 80
# However wide its tolerance, the HPA scales out before usage passes this share of the request.
_HIGHEST_UTILIZATION = 90
_STEP = 5
# A higher target resizes every pod, so it has to free this much.
_LEAST_GAIN = 1.1
# Requests are rounded up.
_SAME_WITHIN = 1.02


class Pairing(NamedTuple):
    original: int
    target: int
    request: int
    """What a pod gets under `target`."""
    set_point: int
    """The usage at which the HPA holds each pod, under either target."""


def may_retarget(metric: Scaled, hpas: Sequence[Hpa]) -> bool:
    """Not where another metric or HPA reads the same request, or an unknown controller owns the HPA."""
    rivals = (
        other
        for other in metric.hpa.source.resource_metrics
        if other and other.name == metric.resource and metric.container in (other.container, "")
    )
    is_overlapped = len(list(rivals)) > 1 or any(
        other.key != metric.key and other.covers(*metric.key) for other in scaled_metrics(hpas)
    )
    is_owned = (
        metric.hpa.made_from is None and not metric.hpa.is_scaled_object and metric.hpa.metadata.controller
    )
    return len(hpas) == 1 and not is_overlapped and not is_owned


def best_pairing(
    metric: Scaled, new_pod: NewPod, vpa: Vpa, options: SizingOptions, *, may_rise: bool = True
) -> Pairing:
    """The highest target whose request covers the usual bursts, and is one that a new pod really gets."""
    present = pairing_at(metric, metric.target, new_pod, vpa, options)
    load = read_loads(vpa).get(metric.key)
    if not all(c.resources.requests.get(metric.resource) for c in metric.members(new_pod.submitted)):
        highest = 0
    elif load is None:
        # With nothing known, the target stays where a pod can follow it.
        highest = metric.target
    else:
        covers_bursts = 100 * present.set_point // max(load.burst, 1)
        highest = int(
            min(HIGHEST_TARGET, _HIGHEST_UTILIZATION / (1 + metric.hpa.spec.tolerance), covers_bursts)
        )
    for target in range(highest // _STEP * _STEP, present.original, -_STEP):
        if target <= metric.target or (may_rise and target >= metric.target * _LEAST_GAIN):
            pairing = (
                present if target == metric.target else pairing_at(metric, target, new_pod, vpa, options)
            )
            if pairing.request * target <= pairing.set_point * 100 * _SAME_WITHIN:
                return pairing
    return pairing_at(metric, present.original, new_pod, vpa, options)


def pairing_at(metric: Scaled, target: int, new_pod: NewPod, vpa: Vpa, options: SizingOptions) -> Pairing:
    submitted = metric.request_of(new_pod.submitted)
    original = metric.target_for(submitted)

    def request_at(percent: int) -> int:
        context = with_targets(new_pod.context, {metric.key: percent}, new_pod.submitted)
        return metric.request_of(steady_size(replace(new_pod, context=context), vpa, options).pod)

    before = request_at(original)
    request = before if target == original else request_at(target)
    return Pairing(original, target, request, -(-before * original // 100))


def with_targets(
    context: SizingContext, targets: Mapping[tuple[str, str], int], submitted: Pod
) -> SizingContext:
    """As it will be once its one HPA has these targets. Nodes are left out, as their room comes and goes."""
    records, metrics = [], []
    for metric in scaled_metrics(context.hpas):
        request, target = metric.request_of(submitted), targets.get(metric.key, metric.target)
        if (original := metric.target_for(request)) != target:
            records.append(Retarget("", metric.resource, original, target, request, metric.container))
        source = ResourceMetric(metric.resource, metric.container, MetricTarget(UTILIZATION, target))
        metrics.append(HpaMetric(source))
    hpa, annotations = (
        context.hpas[0].source,
        Annotations.kept({TARGETS_ANNOTATION: encode(records).decode()}),
    )
    metadata, spec = replace(hpa.metadata, annotations=annotations), replace(hpa.spec, metrics=tuple(metrics))
    return replace(context, hpas=(replace(hpa, metadata=metadata, spec=spec),), nodes={})
