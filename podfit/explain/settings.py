"""The settings in force for a VPA, and where each came from."""

from podfit.kubectl.output import Data
from vpa_core.api.quantity import RESOURCES
from vpa_core.api.vpa import ContainerPolicy, Vpa
from vpa_core.policy import fields
from vpa_core.policy.inherit import takes_boost
from vpa_core.policy.settings import settings_of


class Origin(Data, frozen=True):
    key: str
    value: str
    level: str
    source: str
    remark: str
    """Where the VPA's spec wins over it."""


def origins(vpa: Vpa) -> list[Origin]:
    written, found = vpa.as_written, []
    for key, setting in sorted(settings_of(vpa).chosen.items()):
        policies = written.spec.resource_policy.container_policies
        names = [policy.container_name for policy in policies if key in _decided_by(policy)]
        remark = f"the VPA's own container policy wins for {', '.join(names)}" if names else ""
        if key == fields.STARTUP_BOOST.annotation and setting.value and not takes_boost(written, setting):
            has_own = written.has_boost or written.spec.startup_boost
            remark = "the VPA's own startupBoost wins" if has_own else "not inherited in mode Off"
        level = setting.level
        found.append(
            Origin(
                key=key,
                value=level.annotations[key],
                level=level.reach.value,
                source=level.holder,
                remark=remark,
            )
        )
    return found


def _decided_by(policy: ContainerPolicy) -> set[str]:
    decided = [fields.CONTROLLED_RESOURCES] if policy.controlled_resources is not None else []
    for resource in RESOURCES:
        decided += [fields.MIN_REQUEST[resource]] if resource in policy.min_allowed else []
        decided += [fields.MAX_REQUEST[resource]] if resource in policy.max_allowed else []
        decided += [fields.LIMIT_RULE[resource]] if policy.controlled_values else []
    return {field.annotation for field in decided}
