"""The usage file that goes in, and the requests file that comes out."""

import csv
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Final, TextIO

import numpy as np

from podfit.backtest.cells import read_amount, read_time
from podfit.backtest.replay import Requests
from podfit.backtest.usage import UNKNOWN, Integers, Workload, group
from podfit.kubectl.output import counted
from vpa_core.failure import Fatal

COLUMNS: Final = ("workload", "timestamp_s", "cpu_millicores", "memory_bytes")
REQUEST_COLUMNS: Final = ("workload", "timestamp_s", "cpu_request_millicores", "memory_request_bytes")
MOST_LINES: Final = 20_000_000
LONGEST_LINE: Final = 65_536

_SEPARATORS: Final = ",;\t|"
_MOST_TITLE_LINES: Final = 50
_GZIP_MAGIC: Final = b"\x1f\x8b"
_FORMULA_STARTS: Final = ("=", "+", "-", "@")


class _BadFile(Exception):
    pass


class _Column:
    """Cells repeat a great deal, so each spelling is kept, and later read, only once."""

    def __init__(self, name: str, position: int) -> None:
        self.name = name
        self.position = position
        self.spellings: dict[str, int] = {}
        self.first_lines: list[int] = []
        self.cells = array("q")

    def add(self, text: str, line: int) -> None:
        index = self.spellings.get(text)
        if index is None:
            index = self.spellings[text] = len(self.spellings)
            self.first_lines.append(line)
        self.cells.append(index)


def read_usage(path: Path) -> list[Workload]:
    try:
        with path.open("rb") as raw:
            source = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            return _read(io.TextIOWrapper(source, encoding="utf-8-sig", newline=""))
    except _BadFile as error:
        raise Fatal(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise Fatal(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Fatal(f"{path} is a damaged gzip file: {error}") from error
    except OSError as error:
        raise Fatal(f"cannot read {path}: {error.strerror}") from error


def write_requests(file: TextIO, workloads: Sequence[Workload], requests: Sequence[Requests]) -> None:
    """A row for each row of the input, in the same order."""
    names = [f"'{w.name}" if w.name.startswith(_FORMULA_STARTS) else w.name for w in workloads]
    columns = [
        np.repeat(np.array(names, dtype=object), [len(workload.rows) for workload in workloads]),
        np.concatenate([workload.times for workload in workloads]),
        np.concatenate([series.cpu for series in requests]),
        np.concatenate([series.memory for series in requests]),
    ]
    order = np.concatenate([workload.rows for workload in workloads]).argsort()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(REQUEST_COLUMNS)
    writer.writerows(zip(*(column[order].tolist() for column in columns), strict=True))


def _read(file: TextIO) -> list[Workload]:
    lines = _lines(file)
    header_line, separator, header = _find_header(lines)
    wanted = (*COLUMNS, *_request_columns(header, header_line))
    names, times, cpu, memory, *requests = columns = [_Column(name, header.index(name)) for name in wanted]
    needed = max(column.position for column in columns) + 1
    for line, row in _rows(lines, separator, header_line):
        # Files that were joined end to end repeat their header.
        if len(row) >= needed and row[times.position][:1] in "tT" and _as_header(row) == header:
            continue
        if len(row) < needed or any(map(str.strip, row[len(header) :])):
            raise _BadFile(f"line {line} has {counted(len(row), 'cell')}, and the header has {len(header)}")
        for column in columns:
            column.add(row[column.position].strip(), line)
    if not names.cells:
        raise _BadFile("there are no samples under the header")
    owners = _owners(names)

    # Where commas separate the cells, the decimal mark is a point.
    marks = "." if separator == "," else ".,"
    clocks = [partial(read_time, decimal_mark=m, day_first=first) for m in marks for first in (False, True)]
    (seconds,) = _interpret([times], clocks)
    amounts = _interpret([cpu, memory, *requests], [partial(read_amount, decimal_mark=m) for m in marks])
    return group(list(names.spellings), owners, seconds, *amounts)


def _request_columns(header: list[str], line: int) -> list[str]:
    present: list[str] = [name for name in REQUEST_COLUMNS[2:] if name in header]
    if len(present) == 1:
        raise _BadFile(f"line {line} needs both {' and '.join(REQUEST_COLUMNS[2:])}, or neither")
    return present


def _lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise _BadFile(f"line {number} is longer than {LONGEST_LINE:,} characters")
        if number > MOST_LINES:
            raise _BadFile(f"there are more than {MOST_LINES:,} lines; split the file by workload")
        yield line


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and column names. A title may stand above it."""
    missing = list(COLUMNS)
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            header = _as_header(line.split(separator))
            missing = min(missing, [name for name in COLUMNS if name not in header], key=len)
            if missing:
                continue
            if repeated := [name for name in (*COLUMNS, *REQUEST_COLUMNS) if header.count(name) > 1]:
                raise _BadFile(f"line {number} names the column {repeated[0]} twice")
            return number, separator, header
    lacking = f"; it lacks {', '.join(missing)}" if len(missing) < len(COLUMNS) else ""
    raise _BadFile(f"the file needs the header {','.join(COLUMNS)}{lacking}")


def _as_header(row: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in row]


def _rows(lines: Iterator[str], separator: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = header_line + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _BadFile(f"line {line}: {error}") from error


def _owners(names: _Column) -> Integers:
    """Each row's workload, as the position of its first spelling. A retyped name must not split one."""
    seen: dict[str, str] = {}
    firsts = []
    for name, line in zip(names.spellings, names.first_lines, strict=True):
        if not name:
            raise _BadFile(f"line {line}: workload is empty")
        if any(unicodedata.category(character) == "Cc" for character in name):
            raise _BadFile(f"line {line}: workload {_shown(name)}holds a control character")
        visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
        first = seen.setdefault(visible.casefold().rstrip("."), name)
        if unicodedata.normalize("NFC", first) != unicodedata.normalize("NFC", name):
            raise _BadFile(f"line {line}: workload {_shown(name)}is almost {first[:40]!r}; spell it one way")
        firsts.append(names.spellings[first])
    return np.array(firsts, dtype=np.int64).take(np.array(names.cells))


def _interpret(columns: Sequence[_Column], readings: Sequence[Callable[[str], int]]) -> list[Integers]:
    """The columns' values, by the one way of reading that fits all of their cells."""
    cells = sorted(
        (line, column.name, text)
        for column in columns
        for text, line in zip(column.spellings, column.first_lines, strict=True)
    )
    fitting: list[dict[str, int]] = []
    complaints: list[tuple[int, str]] = []
    for reading in readings:
        values: dict[str, int] = {}
        for line, name, text in cells:
            try:
                values[text] = reading(text) if text or name in COLUMNS else UNKNOWN
            except ValueError as error:
                complaints.append((line, f"line {line}: {name} {_shown(text)}{error}"))
                break
        else:
            fitting.append(values)
    if not fitting:
        raise _BadFile(max(complaints, key=lambda complaint: complaint[0])[1])
    for line, name, text in cells:
        if any(values[text] != fitting[0][text] for values in fitting):
            raise _BadFile(
                f"line {line}: {name} {_shown(text)}can be read in two ways; write dates as 2026-01-31, "
                "and numbers whole, without separators"
            )
    return [np.array([fitting[0][text] for text in c.spellings])[np.array(c.cells)] for c in columns]


def _shown(text: str) -> str:
    return f"{text[:40]!r} " if text else ""
