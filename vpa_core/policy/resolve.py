"""The settings in force for one workload."""

from collections.abc import Mapping
from typing import Final

from msgspec import Struct, field
from msgspec.structs import replace

from vpa_core.api.runtimes import Runtime
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import FIELDS


class EffectivePolicy(Struct, frozen=True, kw_only=True):
    """`fields.py` says what each setting means."""

    learning_period: float = 86400.0
    runtimes: Mapping[str, Runtime] = field(default_factory=dict)
    growth: str = "no-preemption"
    hpa_conflict: str = "cooperate"
    algorithm: str = "classic"
    static_cpu_manager: bool | None = None
    disruption_windows: str = ""
    shrink_guard: str = ""
    problems: Mapping[str, str] = field(default_factory=dict)
    """By annotation, why it could not be read."""


DEFAULTS: Final = EffectivePolicy()


def resolve(vpa: Vpa, flags: EffectivePolicy = DEFAULTS) -> EffectivePolicy:
    """The webhook refuses an invalid annotation, but it may have been down. The flag stands then."""
    values, problems = {}, {}
    for annotation in FIELDS.keys() & vpa.metadata.annotations:
        setting = FIELDS[annotation]
        try:
            values[setting.name] = setting.read(vpa.metadata.annotations[annotation])
        except ValueError as error:
            problems[annotation] = str(error)
    return replace(flags, **values, problems=problems) if values or problems else flags
