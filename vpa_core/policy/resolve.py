"""The settings in force for one workload."""

from collections.abc import Mapping
from typing import Final

from msgspec import Struct, field
from msgspec.structs import replace

from vpa_core.api.quantity import CPU, Amount
from vpa_core.api.runtimes import Runtime
from vpa_core.api.vpa import ContainerPolicy, Vpa
from vpa_core.policy.fields import FIELDS, WORKLOAD_SCOPE, LimitRule
from vpa_core.policy.settings import settings_of

_RULES = {"RequestsOnly": LimitRule.KEEP, "RequestsAndLimits": LimitRule.RATIO}


class EffectivePolicy(Struct, frozen=True, kw_only=True):
    """`fields.py` says what each setting means."""

    learning_period: float = 86400.0
    runtimes: Mapping[str, Runtime] = field(default_factory=dict)
    growth: str = "no-preemption"
    hpa_conflict: str = "cooperate"
    algorithm: str = "classic"
    scope: str = WORKLOAD_SCOPE
    static_cpu_manager: bool | None = None
    disruption_windows: str = ""
    shrink_guard: str = ""
    cpu_limit: str = LimitRule.AUTO
    memory_limit: str = LimitRule.AUTO
    max_cpu_limit: int = 0
    max_memory_limit: int = 0
    cpu_percentile: float = 0.0
    memory_percentile: float = 0.0
    problems: Mapping[str, str] = field(default_factory=dict)
    """By annotation, why it could not be read."""

    def limit_rule(self, policy: ContainerPolicy, resource: str) -> str:
        """`controlledValues` is about one container, and so is narrower than any annotation."""
        if policy.controlled_values:
            return _RULES.get(policy.controlled_values, LimitRule.AUTO)
        return self.cpu_limit if resource == CPU else self.memory_limit

    def moves_limit(self, policy: ContainerPolicy, resource: str) -> bool:
        return self.limit_rule(policy, resource) != LimitRule.KEEP

    def limit_ceiling(self, resource: str, submitted: Amount | None) -> Amount | None:
        """It stops growth, and never takes away what a container was submitted with."""
        ceiling = self.max_cpu_limit if resource == CPU else self.max_memory_limit
        return max(ceiling, submitted) if ceiling and submitted else None


DEFAULTS: Final = EffectivePolicy()


def resolve(vpa: Vpa, flags: EffectivePolicy = DEFAULTS) -> EffectivePolicy:
    """The narrowest level wins, and the flags stand where none has a valid value."""
    chosen, problems = settings_of(vpa)
    if not (chosen or problems):
        return flags
    values = {name: setting.value for key, setting in chosen.items() if (name := FIELDS[key].name)}
    return replace(flags, **values, problems=problems)
