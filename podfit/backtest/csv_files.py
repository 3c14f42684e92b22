"""The usage file that goes in, and the requests file that comes out."""

import _csv
import csv
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Final, TextIO

import numpy as np
from numpy.typing import NDArray

from podfit.backtest.cells import DATE_ORDERS, read_amount, read_time
from podfit.backtest.replay import Requests
from podfit.backtest.usage import UNKNOWN, Integers, Replicas, Workload, group
from podfit.kubectl.output import counted
from vpa_core.failure import Fatal

COLUMNS: Final = ("workload", "timestamp_s", "cpu_millicores", "memory_bytes")
REQUEST_COLUMNS: Final = ("workload", "timestamp_s", "cpu_request_millicores", "memory_request_bytes")
REPLICA: Final = "replica"
MOST_LINES: Final = 20_000_000
LONGEST_LINE: Final = 65_536
MOST_SPELLINGS: Final = 1_000_000

_SEPARATORS: Final = ",;\t|"
_MOST_TITLE_LINES: Final = 50
_WHOLE_SECONDS: Final = re.compile("[0-9]{1,10}")
_WHOLE: Final = re.compile("[0-9]{1,12}")
_DECIMAL: Final = re.compile(r"[0-9]{1,12}(\.[0-9]*)?")
_REPLICA_NUMBER: Final = re.compile("0*([0-9]+)(?:[.,]0+)?")
# A spreadsheet stores a date as its number of days since 1900.
_SERIAL_DAYS: Final = range(25_569, 73_051)
_PACKED_DATE: Final = re.compile("20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])?")
_SHORT_DATE: Final = re.compile(r"[0-9]{2}[/.][0-9]{1,2}[/.][0-9]{1,2}\b")
_YEAR_SECONDS: Final = 365 * 86400
_FEW_CORES: Final = 16
_GZIP_MAGIC: Final = b"\x1f\x8b"
_FORMULA_STARTS: Final = ("=", "+", "-", "@")


class _BadFile(Exception):
    pass


class _Column:
    """A plain number is kept as its value. Any other spelling is kept, and later read, only once."""

    def __init__(self, name: str, position: int, plain: re.Pattern[str] | None) -> None:
        self.name = name
        self.position = position
        self._plain = plain
        self.spellings: dict[str, int] = {}
        self.first_lines: list[int] = []
        self.cells = array("q")
        """A negative cell counts back from -1 into the spellings."""
        self.has_fractions = False

    def add(self, text: str, line: int) -> None:
        if self._plain and self._plain.fullmatch(text):
            self.cells.append(round(number := float(text)))
            self.has_fractions |= not number.is_integer()
            return
        index = self.spellings.get(text)
        if index is None:
            index = self.spellings[text] = len(self.spellings)
            self.first_lines.append(line)
            if index >= MOST_SPELLINGS:
                raise _BadFile(
                    f"line {line}: {self.name} has over {MOST_SPELLINGS:,} values that are not plain numbers"
                )
        self.cells.append(-1 - index)

    def values(self, of_spellings: Sequence[int]) -> Integers:
        cells = np.array(self.cells)
        spelled = cells < 0
        cells[spelled] = np.array(of_spellings, dtype=np.int64).take(-1 - cells[spelled])
        return cells


def read_usage(path: Path, warn: Callable[[str], None] = lambda _: None) -> list[Workload]:
    try:
        with path.open("rb") as raw:
            source = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            if raw.seekable():
                _refuse_a_long_file(source)
            return _read(io.TextIOWrapper(source, encoding="utf-8-sig", newline=""), warn)
    except _BadFile as error:
        raise Fatal(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise Fatal(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Fatal(f"{path} is a damaged gzip file: {error}") from error
    except OSError as error:
        raise Fatal(f"cannot read {path}: {error.strerror}") from error


def write_requests(
    file: TextIO, workloads: Sequence[Workload], requests: Sequence[Requests], *, by_pod: bool = False
) -> None:
    """A row for each row of the input, in the same order."""
    header: list[str] = list(REQUEST_COLUMNS)
    columns = [
        np.repeat(_as_cells([w.name for w in workloads]), [len(w.rows) for w in workloads]),
        np.concatenate([workload.times for workload in workloads]),
        np.concatenate([series.cpu for series in requests]),
        np.concatenate([series.memory for series in requests]),
    ]
    if by_pod:
        replicas = [w.replicas or Replicas([""], np.zeros_like(w.rows)) for w in workloads]
        header.insert(1, REPLICA)
        columns.insert(1, np.concatenate([_as_cells(names)[positions] for names, positions in replicas]))
    order = np.concatenate([workload.rows for workload in workloads]).argsort()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*(column[order].tolist() for column in columns), strict=True))


def _as_cells(names: Sequence[str]) -> NDArray[Any]:
    return np.array([f"'{n}" if n.startswith(_FORMULA_STARTS) else n for n in names], dtype=object)


def _refuse_a_long_file(source: io.BufferedIOBase) -> None:
    """Counting lines is a hundred times faster than reading them."""
    lines = 0
    while (chunk := source.read(2**20)) and (found := chunk.count(b"\n")):
        if (lines := lines + found) > MOST_LINES:
            raise _too_many_lines()
    source.seek(0)


def _too_many_lines() -> _BadFile:
    return _BadFile(f"there are more than {MOST_LINES:,} lines; split the file by workload")


def _read(file: TextIO, warn: Callable[[str], None]) -> list[Workload]:
    lines = _lines(file)
    header_line, separator, header = _find_header(lines)
    # Where commas separate the cells, the decimal mark is a point.
    marks, plain = (".", _DECIMAL) if separator == "," else (".,", _WHOLE)
    wanted = (*COLUMNS, *_request_columns(header, header_line))
    plains = {"workload": None, "timestamp_s": _WHOLE_SECONDS}
    columns = [_Column(name, header.index(name), plains.get(name, plain)) for name in wanted]
    names, times, cpu, memory, *requests = columns
    replica = _Column(REPLICA, header.index(REPLICA), None) if REPLICA in header else None
    columns += [replica] if replica else []
    row_lines = array("I")
    shape = _Shape(header, columns, separator)
    for line, row in _rows(lines, separator, header_line):
        # Files that were joined end to end repeat their header.
        if len(row) >= shape.needed and row[times.position][:1] in "tT" and _as_header(row) == header:
            continue
        shape.check(row, line)
        row_lines.append(line)
        for column in columns:
            column.add(row[column.position].strip(), line)
    if not names.cells:
        raise _BadFile("there are no samples under the header")
    clocks = [partial(read_time, decimal_mark=m, order=order) for m in marks for order in DATE_ORDERS]
    (seconds,) = _interpret([times], clocks)
    _check_times(times, seconds)
    amounts = _interpret([cpu, memory, *requests], [partial(read_amount, decimal_mark=m) for m in marks])
    for column, values in zip((cpu, memory, *requests), amounts, strict=True):
        if doubt := _doubt_about_unit(column, values):
            warn(doubt)
    replicas = _replicas(replica) if replica else None
    workloads = group(list(names.spellings), _owners(names), seconds, *amounts, replicas=replicas)
    for workload in workloads:
        _check_replicas(workload, np.asarray(row_lines)[workload.rows])
    return workloads


def _check_times(column: _Column, seconds: Integers) -> None:
    """Each of these can be read, but not as it was meant."""
    first, last = int(seconds.min()), int(seconds.max())
    if first in _SERIAL_DAYS and last - first < 1000:
        raise _BadFile("timestamp_s looks like a spreadsheet's day numbers; format that column as dates")
    if not column.spellings and _PACKED_DATE.fullmatch(str(first)) and _PACKED_DATE.fullmatch(str(last)):
        raise _BadFile(f"timestamp_s {first} looks like a date, not seconds; write dates as 2026-01-31")
    text = next(iter(column.spellings), "")
    if _SHORT_DATE.match(text) and last - first >= _YEAR_SECONDS:
        raise _BadFile(
            f"line {column.first_lines[0]}: timestamp_s {_shown(text)}may start with the year; "
            "write dates as 2026-01-31"
        )


def _doubt_about_unit(column: _Column, values: Integers) -> str:
    if "memory" in column.name:
        # A pod may request nothing, but it cannot use nothing.
        is_small = values.max() < 2**20 and (values.max() > 0 or column.name in COLUMNS)
        return f"{column.name} is never as much as 1 MiB. Check that those are bytes." if is_small else ""
    if not (column.has_fractions or any(column.spellings)):
        return ""
    is_small = values.max() <= _FEW_CORES or 2 * np.sum(values <= 1) >= len(values) + np.sum(values < 0)
    return f"{column.name} is mostly tiny. If those are cores, multiply them by 1000." if is_small else ""


class _Shape:
    """Checks that each row's cells stand under their own headings."""

    def __init__(self, header: list[str], columns: Sequence[_Column], separator: str) -> None:
        self.needed = max(column.position for column in columns) + 1
        self._header, self._separator, self._memory = header, separator, columns[3].position
        self._shortest = len(header)
        self._first_with_a_spare_number: dict[int, int] = {}
        """By the length of the row, its line."""

    def check(self, row: list[str], line: int) -> None:
        if len(row) < self.needed or any(map(str.strip, row[len(self._header) :])):
            raise _BadFile(
                f"line {line} has {counted(len(row), 'cell')}, and the header has {len(self._header)}"
            )
        if len(self._header) == self.needed:
            return
        if any("\n" in cell and cell.count(self._separator) >= self.needed - 1 for cell in row):
            raise _BadFile(f"line {line} opens a quote that takes in the rows after it")
        # A comma in an unquoted number pushes the cells after it into a spare column.
        self._shortest = min(self._shortest, len(row))
        if self._separator == "," and len(row) > self.needed and _DECIMAL.fullmatch(row[self.needed].strip()):
            self._first_with_a_spare_number.setdefault(len(row), line)
            if row[self._memory].strip() not in ("0", "") and len(row[self._memory].strip()) <= 3:
                raise _split_number(line)
        for length, first in self._first_with_a_spare_number.items():
            if length > self._shortest:
                raise _split_number(first)


def _split_number(line: int) -> _BadFile:
    return _BadFile(f"line {line} seems to have a comma inside a number; quote it, or leave the comma out")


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
            raise _too_many_lines()
        yield line


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and column names. A title may stand above it."""
    missing = list(COLUMNS)
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            try:
                header = _as_header(next(_reader([line], separator), []))
            except csv.Error:
                continue
            missing = min(missing, [name for name in COLUMNS if name not in header], key=len)
            if missing:
                continue
            if repeated := [name for name in (*COLUMNS, *REQUEST_COLUMNS, REPLICA) if header.count(name) > 1]:
                raise _BadFile(f"line {number} names the column {repeated[0]} twice")
            return number, separator, header
    lacking = f"; it lacks {', '.join(missing)}" if len(missing) < len(COLUMNS) else ""
    raise _BadFile(f"the file needs the header {','.join(COLUMNS)}{lacking}")


def _as_header(row: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in row]


def _reader(lines: Iterable[str], separator: str) -> "_csv.Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _rows(lines: Iterator[str], separator: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, each with the line on which it starts."""
    reader = _reader(lines, separator)
    line = header_line + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _BadFile(f"line {line} has a quote that is not closed properly: {error}") from error


def _owners(names: _Column) -> Integers:
    """Each row's workload, as the position of its first spelling. A retyped name must not split one."""
    seen: dict[str, str] = {}
    firsts = []
    for name, line in zip(names.spellings, names.first_lines, strict=True):
        if not name:
            raise _BadFile(f"line {line}: workload is empty")
        _refuse_controls(names.name, name, line)
        first = seen.setdefault(_likeness(name), name)
        if unicodedata.normalize("NFC", first) != unicodedata.normalize("NFC", name):
            raise _BadFile(f"line {line}: workload {_shown(name)}is almost {first[:40]!r}; spell it one way")
        firsts.append(names.spellings[first])
    return names.values(firsts)


def _replicas(column: _Column) -> Replicas:
    for name, line in zip(column.spellings, column.first_lines, strict=True):
        _refuse_controls(REPLICA, name, line)
    composed = [unicodedata.normalize("NFC", name) for name in column.spellings]
    positions = {name: position for position, name in enumerate(sorted(set(composed)))}
    return Replicas(list(positions), column.values([positions[name] for name in composed]))


def _check_replicas(workload: Workload, lines: Integers) -> None:
    """A retyped or missing name must not split a replica, nor one name stand for two."""
    if workload.replicas is None:
        return
    names, positions = workload.replicas
    first_lines = np.full(len(names), MOST_LINES)
    np.minimum.at(first_lines, positions, lines)
    seen: dict[str, str] = {}
    for line, name in sorted(zip(first_lines.tolist(), names, strict=True)):
        if not name:
            raise _BadFile(f"line {line}: replica is empty, but other rows of {workload.name!r} name theirs")
        number = _REPLICA_NUMBER.fullmatch(likeness := _likeness(name))
        if (first := seen.setdefault(number[1] if number else likeness, name)) != name:
            raise _BadFile(f"line {line}: replica {_shown(name)}is almost {first[:40]!r}; spell it one way")
    order = np.lexsort((lines, positions, workload.times))
    (repeats,) = np.nonzero((np.diff(workload.times[order]) == 0) & (np.diff(positions[order]) == 0))
    if repeats.size:
        line, earlier = min(zip(lines[order[repeats + 1]], lines[order[repeats]], strict=True))
        raise _BadFile(f"line {line} has the same workload, replica and time as line {earlier}")


def _refuse_controls(column: str, name: str, line: int) -> None:
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise _BadFile(f"line {line}: {column} {_shown(name)}holds a control character")


def _likeness(name: str) -> str:
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
    return visible.casefold().rstrip(".")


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
    return [column.values([fitting[0][text] for text in column.spellings]) for column in columns]


def _shown(text: str) -> str:
    return f"{text[:40]!r} " if text else ""
