"""Every setting that a VPA takes or inherits. This table drives resolving, validation and the reference."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Final

from vpa_core.api.duration import parse_prometheus_duration
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES, parse_amount
from vpa_core.api.runtimes import RUNTIMES, Runtime
from vpa_core.policy import parsers
from vpa_core.policy.windows import parse_windows

ALGORITHMS: Final = ("classic", "adaptive")
ANY_CONTAINER: Final = "*"
WORKLOAD_SCOPE: Final = "workload"
POD_SCOPE: Final = "pod"
DEFAULT_RESIZE_BUDGET: Final = 24
LONGEST_LEARNING_PERIOD: Final = 365 * 86400.0

_LONGEST_VALUE = 1000
_LABEL_KEY = re.compile(
    r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
)


class LimitRule(StrEnum):
    AUTO = "auto"
    RAISE_ONLY = "raise-only"
    RATIO = "ratio"
    KEEP = "keep"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Field:
    annotation: str
    name: str
    """Its attribute in `EffectivePolicy`. Empty for one that `inherit.py` puts in the spec."""
    meaning: str
    default: str
    choices: tuple[str, ...] = ()
    parse: Callable[[str], object] = str

    def read(self, text: str) -> object:
        """Raises ValueError with a message for the user."""
        if len(text) > _LONGEST_VALUE:
            raise ValueError(f"may be at most {_LONGEST_VALUE} characters long")
        if not self.choices:
            return self.parse(text.strip())
        if (choice := text.strip().lower()) not in self.choices:
            raise ValueError(f"must be one of {', '.join(self.choices)}, not {text[:64]!r}")
        return self.parse(choice)


def _learning_period(text: str) -> float:
    seconds = parse_prometheus_duration(text)
    if not 0 <= seconds <= LONGEST_LEARNING_PERIOD:
        raise ValueError(f"{text!r} is not between 0s and 365d")
    return seconds


def _runtimes(text: str) -> dict[str, Runtime]:
    runtimes = {}
    for entry in text.split(","):
        container, _, declared = entry.rpartition("=")
        name, _, heap = (part.strip() for part in declared.partition(":"))
        if name.lower() not in RUNTIMES:
            raise ValueError(f"{name[:64]!r} is not one of {', '.join(RUNTIMES)}")
        size = parse_amount(MEMORY, heap) if heap else 0
        if heap and size < 2**20:
            raise ValueError(f"a heap of {heap} is less than 1Mi; is a unit such as Mi missing?")
        runtimes[container.strip() or ANY_CONTAINER] = Runtime(name.lower(), size)
    return runtimes


def _scope(text: str) -> str:
    if text.lower() in (WORKLOAD_SCOPE, POD_SCOPE):
        return text.lower()
    if not _LABEL_KEY.fullmatch(text):
        raise ValueError(
            f"must be {WORKLOAD_SCOPE}, {POD_SCOPE} or the key of a node label, not {text[:64]!r}"
        )
    return text


LEARNING_PERIOD: Final = Field(
    "podfit/learning-period",
    "learning_period",
    "How much history a container needs before anything of it is lowered, such as `12h` or `7d`.",
    "`--learning-period`",
    parse=_learning_period,
)
RUNTIME: Final = Field(
    "podfit/runtime",
    "runtimes",
    "The runtime, and optionally its heap or cache, where the pod does not show them: `jvm`, `jvm:700Mi` or "
    f"`app=jvm,cache=redis:400Mi`. The names are {', '.join(f'`{name}`' for name in RUNTIMES)}.",
    "Read from the pod",
    parse=_runtimes,
)
GROWTH: Final = Field(
    "podfit/growth",
    "growth",
    "Whose room a pod may grow into. `free-room` also keeps a resize from being Deferred, and `any` lets a "
    "larger pod displace pods of lower priority.",
    "`no-preemption`, or `--grow-into-free-room-only`",
    ("no-preemption", "free-room", "any"),
)
HPA_CONFLICT: Final = Field(
    "podfit/hpa-conflict",
    "hpa_conflict",
    "What to do about a resource on whose utilization [an HPA](../guides/with-an-hpa.md) scales.",
    "`cooperate`",
    ("cooperate", "retarget", "yield", "report"),
)
ALGORITHM: Final = Field(
    "podfit/algorithm", "algorithm", "How targets are worked out.", "`--default-algorithm`", ALGORITHMS
)
SCOPE: Final = Field(
    "podfit/scope",
    "scope",
    "What gets [a size of its own](../guides/pod-sizes.md): the `workload`, each `pod`, or the pods on nodes "
    "with the same value of the label that it names.",
    "`workload`",
    parse=_scope,
)
STATIC_CPU_MANAGER: Final = Field(
    "podfit/static-cpu-manager",
    "static_cpu_manager",
    "Whether the pods' nodes run the static CPU manager, which cannot take a boost back.",
    "Guessed",
    ("true", "false"),
    parse=lambda text: text == "true",
)
DISRUPTION_WINDOWS: Final = Field(
    "podfit/disruption-windows",
    "disruption_windows",
    "When evictions and restarts may happen, such as `Mon-Fri 22:00-06:00 Europe/Berlin`.",
    "`--disruption-windows`",
    parse=lambda text: text if parse_windows(text) else "",
)

SHRINK_GUARD: Final = Field(
    "podfit/shrink-guard",
    "shrink_guard",
    "A PromQL expression that gives 1 while the workload is healthy. Otherwise nothing shrinks, and a 0 also "
    "undoes recent shrinks.",
    "None",
)

_BOUND = {CPU: parsers.cpu_bound, MEMORY: parsers.memory_bound}
_SAID = {CPU: "CPU", MEMORY: "memory"}

MIN_REQUEST: Final = {
    r: Field(
        f"podfit/min-{r}",
        "",
        f"`minAllowed` of {_SAID[r]} for each container, or `none`.",
        "`none`",
        parse=_BOUND[r],
    )
    for r in RESOURCES
}
MAX_REQUEST: Final = {
    r: Field(
        f"podfit/max-{r}",
        "",
        f"`maxAllowed` of {_SAID[r]} for each container, or `none`.",
        "`none`",
        parse=_BOUND[r],
    )
    for r in RESOURCES
}
CONTROLLED_RESOURCES: Final = Field(
    "podfit/controlled-resources",
    "",
    "`controlledResources` for each container: `cpu`, `memory` or `cpu,memory`.",
    "`cpu,memory`",
    parse=parsers.resources,
)
STARTUP_BOOST: Final = Field(
    "podfit/startup-boost",
    "",
    "A `startupBoost`, such as `3x`, `+500m` or `3x for 30s`, or `none`.",
    "`none`",
    parse=parsers.boost,
)
LIMIT_RULE: Final = {
    r: Field(
        f"podfit/{r}-limit",
        f"{r}_limit",
        f"How a {_SAID[r]} limit [follows its request](../concepts/sizing.md#limit-rules).",
        "`auto`",
        tuple(rule.value for rule in LimitRule if r == CPU or rule != LimitRule.NONE),
    )
    for r in RESOURCES
}
LIMIT_CEILING: Final = {
    r: Field(
        f"podfit/max-{r}-limit",
        f"max_{r}_limit",
        f"The highest {_SAID[r]} limit that podfit gives a container, or `none`.",
        "`none`",
        parse=_BOUND[r],
    )
    for r in RESOURCES
}
PERCENTILE: Final = {
    r: Field(
        f"podfit/{r}-percentile",
        f"{r}_percentile",
        f"The percentile that gives the classic {_SAID[r]} target, such as `p99` or `0.99`.",
        f"`--target-{r}-percentile`",
        parse=parsers.percentile,
    )
    for r in RESOURCES
}

FIELDS: Final = {
    field.annotation: field
    for field in (
        LEARNING_PERIOD,
        RUNTIME,
        GROWTH,
        HPA_CONFLICT,
        ALGORITHM,
        SCOPE,
        STATIC_CPU_MANAGER,
        DISRUPTION_WINDOWS,
        SHRINK_GUARD,
        *MIN_REQUEST.values(),
        *MAX_REQUEST.values(),
        CONTROLLED_RESOURCES,
        STARTUP_BOOST,
        *LIMIT_RULE.values(),
        *LIMIT_CEILING.values(),
        *PERCENTILE.values(),
    )
}
