"""One HTML page that plots usage against each algorithm's requests, and needs no other file."""

import base64
import io
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Final

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from podfit.backtest.replay import Requests
from podfit.backtest.scores import CURRENT, DAY, MEASURES, Results, Score, comparison, scope
from podfit.backtest.usage import Workload
from podfit.html_page import render_page
from recommender.replay import ADAPTIVE, CLASSIC

_COLOURS: Final = {CURRENT: "#333333", CLASSIC: "#d55e00", ADAPTIVE: "#0072b2"}
_USAGE_COLOUR: Final = "#a0a7b0"
_PANELS: Final = (("cpu", "CPU (millicores)", 1), ("memory", "Memory (MiB)", 2**20))
_TITLES: Final = {
    "cpu_reserved": "CPU reserved per core used",
    "cpu_slack": "Reserved CPU left idle",
    "cpu_samples_short": "Time above the CPU request",
    "memory_reserved": "Memory reserved per GiB used",
    "memory_slack": "Reserved memory left idle",
    "memory_days_short": "Days above the memory request",
    "memory_limit_reserved": "Memory limit per GiB used",
    "memory_days_killed": "Days with a kill at the limit",
    "resizes_per_day": "Resizes a day",
    "most_resizes_in_a_day": "Most resizes in 24 hours",
}
# Earlier times are taken to count from the start of a recording.
_EARLIEST_DATE: Final = 10**9


def render(
    source: str,
    workloads: Sequence[Workload],
    replays: Sequence[dict[str, Requests]],
    results: Results,
    plots: int,
) -> str:
    """Plots the `plots` workloads that use the most CPU, and lists them all."""
    largest = sorted(zip(workloads, replays, strict=True), key=lambda pair: -pair[0].cpu.mean())[:plots]
    return render_page(
        "backtest.html",
        source=source,
        scope=scope(results),
        headlines=headlines(results.by_workload),
        comparison=list(comparison(results.algorithms)),
        plots={
            workload.name: base64.b64encode(_plot(workload, replay, results.warm_up_seconds)).decode()
            for workload, replay in largest
        },
        algorithms=results.algorithms,
        titles=[_TITLES[measure.field] for measure in MEASURES],
        measures=MEASURES[:-1],
        by_workload=results.by_workload,
    )


def headlines(by_workload: dict[str, dict[str, Score]]) -> list[str]:
    """How each algorithm compares with the real requests, over the workloads that have those."""
    known = [scores for scores in by_workload.values() if CURRENT in scores]
    lines = []
    for name in (name for name in (CLASSIC, ADAPTIVE) if known and name in known[0]):
        changes = []
        for resource, field in (("CPU", "cpu_reserved"), ("memory", "memory_reserved")):
            pairs = ((getattr(scores[CURRENT], field), getattr(scores[name], field)) for scores in known)
            if ratios := [after / before for before, after in pairs if before and after]:
                change = geometric_mean(ratios) - 1
                changes.append(f"{abs(change):.0%} {'more' if change > 0 else 'less'} {resource}")
        if changes:
            lines.append(f"For a typical workload, {name} reserves {' and '.join(changes)} than current.")
    return lines


def _plot(workload: Workload, replay: dict[str, Requests], warm_up: int) -> bytes:
    """The busiest replica's use, as SVG."""
    times, starts = np.unique(workload.times, return_index=True)
    is_dated = times[0] >= _EARLIEST_DATE
    # Matplotlib counts dates in days from 1970.
    days = (times if is_dated else times - times[0]) / DAY
    spacing = np.diff(times, prepend=times[0] - 1)
    gaps = np.flatnonzero(spacing > 3 * np.median(spacing))

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    panels = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    for axes, (resource, label, unit) in zip(panels, _PANELS, strict=True):
        used = np.maximum.reduceat(getattr(workload, resource), starts) / unit
        broken = np.insert(days, gaps, np.nan), np.insert(used, gaps, np.nan)
        axes.plot(*broken, color=_USAGE_COLOUR, linewidth=0.7, label="usage")
        for name, requests in replay.items():
            requested = np.maximum.reduceat(getattr(requests, resource), starts) / unit
            axes.step(days, requested, where="post", color=_COLOURS[name], linewidth=1.1, label=name)
        if warm_up:
            axes.axvspan(days[0], days[0] + warm_up / DAY, color="#f1f3f5", zorder=0, label="not scored")
        axes.set(ylabel=label, ylim=(0, None), xmargin=0)
        axes.spines[["top", "right"]].set_visible(False)
    if is_dated:
        panels[1].xaxis_date()
        dates = ConciseDateFormatter(panels[1].xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        panels[1].xaxis.set_major_formatter(dates)
    panels[1].set_xlabel("UTC" if is_dated else "Days")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=5, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
