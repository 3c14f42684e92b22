"""How a simulated pod behaves, read from annotations on the pod or, as defaults, on its namespace."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from vpa_core.api.quantity import MEMORY, Amounts, parse_amount

PREFIX = "sandbox.podfit/"
SIMULATED_LABEL = PREFIX + "simulated"
KUBELET_LABEL = PREFIX + "kubelet"
EVERY_CONTAINER = ""


class ResizeAnswer(StrEnum):
    """`REAL` decides as a kubelet does. The others force one answer until the annotation goes."""

    REAL = "real"
    INFEASIBLE = "infeasible"
    DEFERRED = "deferred"
    IN_PROGRESS = "in-progress"
    ERROR = "error"
    IGNORE = "ignore"


@dataclass(frozen=True)
class Behaviour:
    usage: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    growth: int = 0
    """Bytes of memory a second, on top of `usage`."""
    shared: int = 0
    """The part of its memory that is in tmpfs."""
    cache: int = 0
    """Active page cache, as far as its limit leaves room."""
    stall: float = 0
    throttling: float = 0
    """A container that wants more CPU than its limit is throttled all the time, whatever this says."""
    sample_seconds: float = 1
    window_seconds: float = 15
    resize: ResizeAnswer = ResizeAnswer.REAL
    resize_seconds: float = 0
    ready_seconds: float = 0
    flap_seconds: float = 0
    run_seconds: float = float("inf")
    stop_seconds: float = 0
    backoff_seconds: float = 2
    stale_cgroup: bool = True
    frozen: bool = False

    def usage_of(self, container: str) -> Mapping[str, int]:
        return {**self.usage.get(EVERY_CONTAINER, {}), **self.usage.get(container, {})}


def annotations(**settings: object) -> dict[str, str | None]:
    """Annotations for fields of Behaviour, such as `ready_seconds="never"`. None removes a setting."""
    result = {
        PREFIX + name.replace("_", "-"): None if value is None else str(value)
        for name, value in settings.items()
    }
    read_behaviour({key: value for key, value in result.items() if value is not None})
    return result


def read_behaviour(found: Mapping[str, str]) -> Behaviour:
    """Raises ValueError, naming the annotation, for one that is unknown or malformed."""
    usage: dict[str, Mapping[str, int]] = {}
    settings: dict[str, object] = {}
    for key, text in found.items():
        if not key.startswith(PREFIX):
            continue
        name, _, container = key.removeprefix(PREFIX).partition(".")
        try:
            if name == "usage":
                usage[container] = Amounts.parse(dict(_assignment(part) for part in text.split(",")))
            elif name in ("growth", "shared", "cache"):
                settings[name] = max(parse_amount(MEMORY, text), 0)
            else:
                settings[name.replace("-", "_")] = _setting(name.replace("-", "_"), text.lower())
        except ValueError as error:
            raise ValueError(f"annotation {key}: {error}") from error
    return Behaviour(usage, **settings)  # type: ignore[arg-type]


def _assignment(text: str) -> tuple[str, str]:
    resource, equals, quantity = text.partition("=")
    if not equals or resource.strip() not in ("cpu", "memory"):
        raise ValueError(f"expected cpu=QUANTITY or memory=QUANTITY, not {text!r}")
    return resource.strip(), quantity.strip()


def _setting(name: str, text: str) -> object:
    if name not in Behaviour.__dataclass_fields__:
        raise ValueError("no such setting")
    if name == "resize":
        return ResizeAnswer(text)
    if name in ("stall", "throttling"):
        if not 0 <= float(text) <= 1:
            raise ValueError(f"expected a share from 0 to 1, not {text!r}")
        return float(text)
    if name.endswith("_seconds"):
        seconds = float("inf") if text == "never" else float(text)
        if not seconds >= 0:
            raise ValueError(f"expected a number of seconds or 'never', not {text!r}")
        return seconds
    if text not in ("true", "false"):
        raise ValueError(f"expected true or false, not {text!r}")
    return text == "true"
