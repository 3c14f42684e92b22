"""Runs a component beside a timer that prints how late it fired, whenever the event loop held it up."""

import asyncio
import sys
import time

from benchmarks.report import Report
from podfit.components import settings_class_of, specs_of
from podfit.sandbox.component import Component
from vpa_core.runtime.flags import read_flags
from vpa_core.runtime.process import run_until_signalled

_TICK_SECONDS = 0.01
_MARK = "stall:"


class TimedComponent(Component):
    def start(self) -> None:
        self._command[self._command.index("-m") + 1] = __name__
        super().start()

    def report_stalls(self, report: Report, at_most_ms: float | None = 200) -> None:
        """CPU time leaves out what other processes took from it."""
        stalls = [line.split()[1:] for line in self.log.splitlines() if line.startswith(_MARK)]
        wall, cpu = (1000 * max((float(stall[n]) for stall in stalls), default=0) for n in (0, 1))
        report.figure("Longest stall of the event loop", wall, "ms", at_most=at_most_ms)
        report.figure("The same in CPU time", cpu, "ms")


async def _tick() -> None:
    while True:
        due, cpu = time.monotonic() + _TICK_SECONDS, time.process_time()
        await asyncio.sleep(_TICK_SECONDS)
        if (late := time.monotonic() - due) > _TICK_SECONDS:
            print(_MARK, f"{late:.4f} {time.process_time() - cpu:.4f}", flush=True)


async def _run(command: str, *flags: str) -> int:
    settings, specs = read_flags(settings_class_of(command), flags), specs_of(command)
    async with asyncio.TaskGroup() as tasks:
        ticking = tasks.create_task(_tick())
        status = await run_until_signalled(settings, specs)
        ticking.cancel()
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(_run(*sys.argv[1:])))
