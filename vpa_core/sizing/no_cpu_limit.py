"""Takes the CPU limits off a new pod, where its settings ask for that. A resize cannot remove one."""

from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU
from vpa_core.api.runtimes import reads_limit
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.policy.fields import LimitRule
from vpa_core.policy.pause import pause_of
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.fit.limit_ranges import with_defaults
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.layout import Size, layout_of, with_sizes
from vpa_core.sizing.result import Adjustment, Reason
from vpa_core.sizing.steady import NewPod


def without_cpu_limits(new_pod: NewPod, sized: Pod, vpa: Vpa, adjustments: list[Adjustment]) -> Pod:
    settings = resolve(vpa)
    if (
        settings.cpu_limit != LimitRule.NONE
        or vpa.mode is UpdateMode.OFF
        or pause_of(vpa, new_pod.context.now)
    ):
        return sized
    layout, freed, why = layout_of(sized, CPU), {}, ""
    for container in new_pod.containers:
        policy, (request, limit) = vpa.policy_for(container.name), layout[container.name]
        if (
            limit
            and request
            and CPU in policy.controlled
            and settings.limit_rule(policy, CPU) == LimitRule.NONE
        ):
            if reads_limit(container.env, CPU):
                why = f"{container.name} reads it from a variable, and would take the whole node for its own"
            else:
                freed[container.name] = Size(request)
    unlimited = with_sizes(sized, {CPU: freed})
    if freed and (obstacle := _obstacle(new_pod, sized, unlimited, list(freed))):
        unlimited, why = sized, obstacle
    if why:
        adjustments.append(Adjustment(Reason.CPU_LIMIT_KEPT, f"a CPU limit is not removed: {why}"))
    return unlimited


def _obstacle(new_pod: NewPod, sized: Pod, unlimited: Pod, names: list[str]) -> str:
    if qos_class(unlimited) != qos_class(sized):
        return "the pod would no longer be Guaranteed"
    stored = layout_of(with_defaults(unlimited, new_pod.context.limit_ranges), CPU)
    if any(stored[name].limit for name in names):
        return "a LimitRange would give it a default one"
    refusal = new_pod.refusal(unlimited)
    return refusal.message if refusal else ""
