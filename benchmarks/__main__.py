"""Runs the benchmarks, and exits with 1 if a figure misses its target."""

import argparse
import asyncio
import sys

from benchmarks import (
    bystanders,
    churn,
    cost,
    large_workload,
    pod_sizes,
    reactions,
    scale,
    signals,
    storm,
    webhook,
)
from benchmarks.report import Report
from podfit.sandbox.processes import cancel_on_signals

BENCHMARKS = {
    "cost": cost.run,
    "webhook": webhook.run,
    "reactions": reactions.run,
    "storm": storm.run,
    "scale": scale.run,
    "signals": signals.run,
    "bystanders": bystanders.run,
    "churn": churn.run,
    "large-workload": large_workload.run,
    "pod-sizes": pod_sizes.run,
}


async def run(names: list[str], fraction: float) -> int:
    cancel_on_signals()
    report = Report()
    for name in names:
        await BENCHMARKS[name](report, fraction)
    print(f"\nMissed: {'; '.join(report.missed)}" if report.missed else "\nNo target was missed.")
    return 1 if report.missed else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all")
    parser.add_argument(
        "--fraction", type=float, default=1.0, help="of the usual cluster sizes; the targets stay the same"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")
    if not 0.01 <= arguments.fraction <= 10:
        parser.error("--fraction must be between 0.01 and 10")
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")
    try:
        return asyncio.run(run(arguments.names or list(BENCHMARKS), arguments.fraction))
    except asyncio.CancelledError:
        return 130


if __name__ == "__main__":
    sys.exit(main())
