"""Reads Go-style flags into a settings class, and describes them."""

import difflib
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings

from vpa_core.api.duration import format_duration, parse_duration, parse_prometheus_duration
from vpa_core.api.quantity import CPU, MEMORY, parse_amount
from vpa_core.failure import Fatal

S = TypeVar("S", bound=BaseSettings)

# Kubernetes sets these in every pod, for each Service whose name starts with podfit.
_SERVICE_LINK = re.compile(r"(.*_)?(service_host|service_port(_.*)?|port_\d+_(tcp|udp|sctp).*)")


@dataclass(frozen=True)
class _Syntax:
    """Marks a type with the name that help and reference give it."""

    name: str


def _from_text(parse: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


Duration = Annotated[float, _from_text(parse_duration), Field(ge=0), _Syntax("duration")]
Interval = Annotated[float, _from_text(parse_duration), Field(gt=0), _Syntax("duration")]
PrometheusDuration = Annotated[float, _from_text(parse_prometheus_duration), Field(gt=0), _Syntax("duration")]
LongDuration = Annotated[float, _from_text(parse_prometheus_duration), Field(ge=0), _Syntax("duration")]
Millicores = Annotated[
    int, _from_text(lambda text: parse_amount(CPU, text or 0)), Field(ge=0), _Syntax("quantity")
]
Bytes = Annotated[
    int, _from_text(lambda text: parse_amount(MEMORY, text or 0)), Field(ge=0), _Syntax("quantity")
]


def flag(default: Any, description: str, *, ours: bool = False, **bounds: Any) -> Any:
    """A setting. `ours` marks one that upstream does not have."""
    return Field(default, description=description, json_schema_extra={"ours": ours}, **bounds)


def inert(default: Any, why: str) -> Any:
    """One of upstream's flags that has no meaning here. It is accepted, and `why` is logged once."""
    return Field(default, description=why, json_schema_extra={"inert": True})


@dataclass(frozen=True)
class FlagDescription:
    name: str
    syntax: str
    default: str
    description: str
    is_ours: bool
    is_inert: bool


def read_flags(settings_class: type[S], arguments: Sequence[str]) -> S:
    """Flags win over `PODFIT_*` variables. Errors never repeat a value that may be a secret."""
    values = _split(settings_class, arguments)
    try:
        return settings_class(**values)
    except ValidationError as error:
        raise Fatal("; ".join(_complaint(problem, values) for problem in error.errors())) from None


def unknown_variables(settings_class: type[BaseSettings]) -> dict[str, str]:
    """The `PODFIT_*` variables that name no flag, each with the one that it may be a slip for, or nothing."""
    unknown, fields = {}, settings_class.model_fields
    for variable, value in os.environ.items():
        name = variable.lower().removeprefix("podfit_")
        is_link = _SERVICE_LINK.fullmatch(name) or (name.endswith("port") and "://" in value)
        if variable.upper().startswith("PODFIT_") and value and name not in fields and not is_link:
            near = difflib.get_close_matches(name, fields, n=1, cutoff=0.85)
            unknown[variable] = f"PODFIT_{near[0].upper()}" if near else ""
    return unknown


def _split(settings_class: type[BaseSettings], arguments: Sequence[str]) -> dict[str, Any]:
    fields = settings_class.model_fields
    values: dict[str, str] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-"):
            raise Fatal("an argument is not a flag; write --name=value, and --name=false for a switch")
        written, equals, value = argument.partition("=")
        name = written.lstrip("-").replace("-", "_")
        if name not in fields:
            near = difflib.get_close_matches(name, fields, n=1)
            raise Fatal(f"unknown flag {written}" + (f"; did you mean {_dashed(near[0])}?" if near else ""))
        given = value if equals else "true" if fields[name].annotation is bool else next(remaining, None)
        if given is None:
            raise Fatal(f"{written} needs a value")
        # As in Go, this one flag adds up when it is repeated.
        values[name] = f"{values[name]},{given}" if name == "feature_gates" and name in values else given
    return values


def _complaint(problem: Any, flags: dict[str, Any]) -> str:
    message = str(problem["msg"]).removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    name = problem["loc"][0]
    return f"{_dashed(name) if name in flags else f'PODFIT_{name.upper()}'}: {message}"


def _dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def describe_flags(settings_class: type[BaseSettings]) -> Iterator[FlagDescription]:
    for name, field in settings_class.model_fields.items():
        marks = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        syntax = _syntax(field)
        yield FlagDescription(
            name=_dashed(name),
            syntax=syntax,
            default=_default_text(field.default, syntax),
            description=field.description or "",
            is_ours=bool(marks.get("ours")),
            is_inert=bool(marks.get("inert")),
        )


def inert_flags_in_use(settings: BaseSettings) -> list[FlagDescription]:
    given = {_dashed(name) for name in settings.model_fields_set}
    return [flag for flag in describe_flags(type(settings)) if flag.is_inert and flag.name in given]


def format_help(settings_class: type[BaseSettings]) -> str:
    flags = sorted(describe_flags(settings_class), key=lambda flag: flag.name)
    lines = ["Each flag can also be set in the environment: --kube-api-qps is PODFIT_KUBE_API_QPS.", ""]
    for flag in flags:
        if not flag.is_inert:
            default = f" (default {flag.default})" if flag.default else ""
            lines.append(f"  {flag.name}{'' if flag.syntax == 'bool' else f'={flag.syntax}'}{default}")
            lines += textwrap.wrap(flag.description, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    accepted = ", ".join(flag.name for flag in flags if flag.is_inert)
    lines += ["", *textwrap.wrap(f"Accepted, with no effect: {accepted}", 100, break_on_hyphens=False)]
    return "\n".join(lines)


def _syntax(field: FieldInfo) -> str:
    marked = (mark.name for mark in field.metadata if isinstance(mark, _Syntax))
    plain: dict[object, str] = {bool: "bool", int: "int", float: "float"}
    return next(marked, plain.get(field.annotation, "string"))


def _default_text(default: object, syntax: str) -> str:
    if default is None or isinstance(default, SecretStr) or (syntax == "quantity" and not default):
        return ""
    if syntax == "duration" and isinstance(default, int | float):
        return format_duration(default)
    return str(default).lower() if syntax == "bool" else str(default).removesuffix(".0")
