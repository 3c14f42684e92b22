"""Prints each figure as it is taken, beside its target."""

import os


class Report:
    def __init__(self) -> None:
        self.missed: list[str] = []
        self._section = ""

    def section(self, title: str) -> None:
        self._section = title
        print(f"\n{title} (load average {os.getloadavg()[0]:.1f})", flush=True)

    def figure(self, name: str, value: float, unit: str = "", *, at_most: float | None = None) -> None:
        number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        verdict = ""
        if at_most is not None:
            verdict = f"{'ok' if value <= at_most else 'MISSED'}: at most {at_most:g}"
            if value > at_most:
                self.missed.append(f"{name} ({self._section})")
        print(f"  {name:<62}{number:>9} {unit:<6}{verdict}".rstrip(), flush=True)


def require(condition: object, problem: str) -> None:
    """A run that did not do the work it set out to measure must give no figure."""
    if not condition:
        raise RuntimeError(f"The benchmark is void: {problem}")
