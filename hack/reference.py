"""Rewrites the generated part of the reference pages. Run it with `make docs`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import yaml

from hack import REPOSITORY
from hack.metrics import metrics_of
from podfit.commands.group import podfit
from podfit.components import COMPONENTS, settings_class_of
from vpa_core.policy.fields import FIELDS
from vpa_core.runtime.flags import FlagDescription, describe_flags

NOTICE = "<!-- The rest is generated from the code by `make docs`. Do not edit it. -->"

Schema = dict[str, Any]


def pages() -> dict[Path, str]:
    """Each page keeps what is written above the notice."""
    generated = {
        "api": _api_sections(),
        "cli": _option_sections(),
        "flags": _flag_sections(),
        "metrics": _metric_sections(),
    }
    result = {}
    for name, sections in generated.items():
        path = REPOSITORY / f"docs/reference/{name}.md"
        result[path] = path.read_text().partition(NOTICE)[0] + "\n\n".join([NOTICE, *sections]) + "\n"
    return result


def _api_sections() -> Iterator[str]:
    crd = yaml.safe_load((REPOSITORY / "deploy/crds/verticalpodautoscalers.yaml").read_text())
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    parts = version["schema"]["openAPIV3Schema"]["properties"]
    for name in ("spec", "status"):
        yield from _object_sections(name, parts[name])
    rows = [(f"`{f.annotation}`", _code(f.choices), f.default, f.meaning) for f in FIELDS.values()]
    yield _section("Annotations", ("Annotation", "Choices", "Default", "Meaning"), rows)


def _object_sections(path: str, schema: Schema) -> Iterator[str]:
    """A table for the object, and one for each list of objects in it."""
    fields = dict(_fields(schema))
    rows = [(f"`{name}`", _type(field), field["description"]) for name, field in fields.items()]
    yield _section(f"`{path}`", ("Field", "Type", "Meaning"), rows)
    for name, field in fields.items():
        if "properties" in field.get("items", {}):
            yield from _object_sections(f"{path}.{name}[]", field["items"])


def _fields(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema]]:
    for name, field in schema.get("properties", {}).items():
        yield prefix + name, field
        yield from _fields(field, f"{prefix}{name}.")


def _type(field: Schema) -> str:
    if "enum" in field:
        return _code(field["enum"])
    if "additionalProperties" in field:
        return "quantities by resource"
    return str(field.get("type", "quantity"))


def _option_sections() -> Iterator[str]:
    context = click.Context(podfit)
    takers: dict[tuple[str, str], list[str]] = {}
    for name in podfit.list_commands(context):
        command = podfit.get_command(context, name)
        if command and name not in (*COMPONENTS, "run"):
            options = (param for param in command.params if isinstance(param, click.Option))
            for record in filter(None, (option.get_help_record(context) for option in options)):
                takers.setdefault(record, []).append(name)
    rows = [(f"`{usage}`", _code(names), meaning) for (usage, meaning), names in takers.items()]
    yield _section("Options", ("Option", "Commands", "Meaning"), rows)


def _flag_sections() -> Iterator[str]:
    takers: dict[FlagDescription, list[str]] = {}
    for component in COMPONENTS:
        for flag in describe_flags(settings_class_of(component)):
            takers.setdefault(flag, []).append(component)
    for group in sorted({tuple(group) for group in takers.values()}, key=_reading_order):
        flags = [flag for flag in takers if tuple(takers[flag]) == group and not flag.is_inert]
        rows = [
            (f"`{flag.name}`" + " †" * flag.is_ours, flag.syntax, _code([flag.default]), flag.description)
            for flag in flags
        ]
        yield _section(f"Flags of {_name(group)}", ("Flag", "Type", "Default", "Meaning"), rows)
    inert: dict[tuple[str, str], list[str]] = {}
    for flag, components in takers.items():
        if flag.is_inert:
            inert.setdefault((_name(components), flag.description), []).append(flag.name)
    reasons = [(_code(names), *why) for why, names in inert.items()]
    yield _section("Flags that are accepted and have no effect", ("Flag", "Taken by", "Why"), reasons)


def _metric_sections() -> Iterator[str]:
    served = {(component,): set(metrics_of(component).values()) for component in COMPONENTS}
    shared = set.intersection(*served.values())
    groups = {COMPONENTS: shared} | {group: metrics - shared for group, metrics in served.items()}
    for group, metrics in groups.items():
        rows = [(f"`{name}`", kind, _code(labels), text) for name, kind, labels, text in sorted(metrics)]
        yield _section(f"Metrics of {_name(group)}", ("Metric", "Type", "Labels", "Meaning"), rows)


def _reading_order(group: Sequence[str]) -> tuple[int, int]:
    return -len(group), COMPONENTS.index(group[0])


def _name(group: Sequence[str]) -> str:
    return "all components" if tuple(group) == COMPONENTS else " and ".join(f"`{name}`" for name in group)


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words if word)


def _section(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = [head, ["---"] * len(head), *rows]
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in table)
    return "\n".join([f"## {title}", "", *lines])


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
