"""Runs the demo, and saves its output as docs/demo.svg. The later fallbacks are left out for brevity."""

import io
import re
import sys

from rich.console import Console
from rich.text import Text

from hack import REPOSITORY
from podfit.demo.show import run_demo
from podfit.sandbox import DEFAULT_VERSION

FALLBACKS_SHOWN = 2


def main() -> None:
    recording = Console(highlight=False, record=True, force_terminal=False)
    if run_demo(recording, DEFAULT_VERSION, keep=False):
        sys.exit("The demo failed, so the picture is unchanged.")
    lines = Text.from_ansi(recording.export_text(styles=True)).split()
    fallbacks = [number for number, line in enumerate(lines) if line.plain.startswith("Fallback")]
    counters = next(number for number, line in enumerate(lines) if line.plain.startswith("The counters"))
    gap = Text(f"[{len(fallbacks) - FALLBACKS_SHOWN} more fallbacks]\n", "dim italic")

    picture = Console(record=True, width=recording.width, file=io.StringIO())
    for line in (*lines[: fallbacks[FALLBACKS_SHOWN]], gap, *lines[counters:]):
        picture.print(line)
    svg = picture.export_svg(title="podfit demo", unique_id="demo")
    without_web_fonts = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    (REPOSITORY / "docs/demo.svg").write_text(without_web_fonts, encoding="utf-8")


if __name__ == "__main__":
    main()
