"""Rewrites the settings, flags and metrics in reference.md. Run it with `make docs`."""

from collections.abc import Iterable, Iterator, Sequence

from hack import REPOSITORY
from hack.metrics import metrics_of
from podfit.components import COMPONENTS, settings_class_of
from vpa_core.policy.fields import FIELDS
from vpa_core.runtime.flags import FlagDescription, describe_flags

REFERENCE = REPOSITORY / "docs/reference.md"
NOTICE = "<!-- The rest is generated from the code by `make docs`. Do not edit it. -->"

_FLAGS = """## Flags

Write `--name=value` or `--name value`, and a switch as `--name` or `--name=false`. A `_` in a name equals
`-`. An unknown flag is fatal. Each flag has a variable, which the flag overrides: `--kube-api-qps` is
`PODFIT_KUBE_API_QPS`. Durations look like `1h30m` or `500ms`; `--learning-period`, `--history-length` and
`--history-resolution` also take `8d`.

`podfit run` takes the flags of all three components, and the recommender's `--address`.

A flag marked † is podfit's own. The others have the names and defaults of upstream VPA 1.8, except for the
defaults of `--in-place-skip-disruption-budget` and `--webhook-timeout-seconds`, which are the chart's."""

_METRICS = """## Metrics

`--address` serves these at `/metrics`, beside the usual `process_*` series. `/health-check` answers 500 once
a loop has finished no pass for five intervals and at least a minute. `/ready` answers 503 until the component
can work or stands by for its Lease, and again after SIGTERM. A standby serves only `podfit_component_active`.

The `vpa_*` names, types and labels are upstream's, so some counters lack `_total` and some gauges have it.
`vpa_size_log2` is the base-2 logarithm of the VPA's pod count, rounded down. A VPA's series go when it is
deleted. Each Prometheus is first shown 0 for a new counter series, so that `increase()`
sees its first event."""


def reference() -> str:
    written = REFERENCE.read_text().partition(NOTICE)[0]
    return (
        written
        + "\n\n".join([NOTICE, _settings(), _FLAGS, *_flag_sections(), _METRICS, *_metric_sections()])
        + "\n"
    )


def _settings() -> str:
    rows = [(f"`{f.annotation}`", _code(f.choices), f.default, f.meaning) for f in FIELDS.values()]
    return _section("Settings of a VPA", ("Annotation", "Choices", "Default", "Meaning"), rows).removeprefix(
        "#"
    )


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
    return "\n".join([f"### {title}", "", *lines])


if __name__ == "__main__":
    REFERENCE.write_text(reference())
