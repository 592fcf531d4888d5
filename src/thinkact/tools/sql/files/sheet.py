"""What every reader of a data file hands on: named columns of text, in a well-formed CSV file."""

import csv
import datetime
import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal
from uuid import uuid4

from thinkact.errors import SetupError
from thinkact.tools.sql.files.durations import duration_text
from thinkact.tools.sql.files.parsers import literal

CATALOG = "loaded_data"
"""DuckDB's name for the database that holds the tables."""
_MAX_COLUMNS = 2000
MAX_LINE_LENGTH = 8_000_000
Row = Sequence[str]
RowsFrom = Callable[[int], Iterator[Sequence[Any]]]
"""Gives a file's rows, from the one with this index on. An empty cell is ''."""


@dataclass(frozen=True)
class Layout:
    """Where the user says that a table lies. Rows are numbered as a spreadsheet program does."""

    file: str
    """A file's name or path, or a pattern such as sales-*.csv."""
    sheet: str | None = None
    header_row: int | None = None
    """0 if there is no header."""
    range: str | None = None
    leave_out: tuple[int, ...] = ()
    keep: tuple[int, ...] | Literal["all"] = ()
    """Rows that are data, whatever they look like."""


@dataclass(frozen=True)
class FileOptions:
    """What the user gave as --dates, --decimal and --encoding, in place of what is detected."""

    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    layouts: tuple[Layout, ...] = ()
    is_upload: bool = False
    """Whoever uploads a file states these beside the file, and has no flags."""

    def called(self, option: str, values: str = "") -> str:
        """An option's name in a message that asks for it."""
        if self.is_upload:
            return f"the file's {option} option" + (f" ({values})" if values else "")
        return f"--{option} {values}".rstrip()

    def guessed(self, encoding: str) -> str:
        fix = self.called("encoding")
        return f"read as {encoding}, a guess; if its letters look wrong, give {fix}"


@dataclass(frozen=True)
class Area:
    """A rectangle of cells, counted from 0. Like a slice, it stops before `bottom` and `right`."""

    top: int = 0
    bottom: int | None = None
    left: int = 0
    right: int | None = None

    def cells(self, rows: RowsFrom) -> Iterator[Sequence[Any]]:
        height = None if self.bottom is None else max(self.bottom - self.top, 0)
        inside = islice(rows(self.top), height)
        if not self.left and self.right is None:
            return inside
        return (row[self.left : self.right] for row in inside)

    def __str__(self) -> str:
        """As a spreadsheet writes it: A3:F40, or A3:F if it runs to the last row."""
        last_column = "" if self.right is None else _letters(self.right - 1)
        return f"{_letters(self.left)}{self.top + 1}:{last_column}{self.bottom or ''}"


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


@dataclass
class Sheet:
    """One table of a file. A workbook's sheet can hold several."""

    names: list[str]
    first_row: int = 0
    """The index of the first row of data in the user's file."""
    source: str = ""
    """SQL for the rows of data, from `text_rows`."""
    separator: str = ","
    units: dict[int, str] = field(default_factory=dict)
    float_columns: set[int] = field(default_factory=set)
    """Columns that the file itself types as numbers, whose point is surely a decimal one."""
    warnings: list[str] = field(default_factory=list)
    """What the user should know of how it was read."""
    layout: Layout | None = None
    row_numbers: Callable[[], Sequence[int]] | None = None
    """Lists the number in the user's file of each row of `source`. None if they run on unbroken
    from `first_row`. It may have to read the file again, so call it only when it is needed."""
    outline_levels: dict[int, int] = field(default_factory=dict)
    """By row number, how deep a workbook groups or indents the row."""
    sheet_name: str = ""
    titles: list[str] = field(default_factory=list)
    """The rows that stand above the table."""
    header_rows: list[int] = field(default_factory=list)
    area: Area = Area()
    """The cells of the header and the data. Its `right` is None if the file has no cells."""

    def store(self, rows: Iterable[Row], scratch: Path) -> None:
        """Write the rows of data to a scratch file, and make that the source."""
        self.source = text_rows(write_rows(rows, scratch), len(self.names))

    def __post_init__(self) -> None:
        if len(self.names) > _MAX_COLUMNS:
            raise BadFile(f"it has {len(self.names):,} columns, and {_MAX_COLUMNS:,} is the most")


class BadFile(SetupError):
    """A file cannot be read. The message has the cause and the fix; `load_file` adds its name."""


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e20 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return duration_text(cell)
    return str(cell)


def new_file(scratch: Path) -> IO[str]:
    return (scratch / f"{uuid4()}.csv").open("x", encoding="utf-8", errors="replace", newline="")


def write_rows(rows: Iterable[Sequence[object]], scratch: Path) -> Path:
    with new_file(scratch) as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return Path(file.name)


def file_literal(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def text_rows(path: Path, width: int, separator: str = ",", has_header: bool = False) -> str:
    """SQL for a CSV file's cells, as the text columns c0, c1 and so on. Nothing is guessed."""
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    start = "header = true" if has_header else r"header = false, new_line = '\n'"
    return (
        f"read_csv({file_literal(path)}, columns = {{{columns}}}, auto_detect = false, {start},"
        f""" delim = {literal(separator)}, quote = '"', escape = '"', compression = 'none',"""
        f" hive_partitioning = false, max_line_size = {MAX_LINE_LENGTH},"
        f" buffer_size = {2 * MAX_LINE_LENGTH})"
    )


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name the blank columns and number the repeated ones, ignoring case as SQL does."""
    taken: dict[str, str] = {}
    for position, wanted in enumerate(names, 1):
        wanted = wanted[2:-1] if wanted.startswith('="') and wanted.endswith('"') else wanted
        name = base = " ".join(wanted.replace("\0", "").split()) or f"column{position}"
        copies = 1
        while name.casefold() in taken:
            copies += 1
            name = f"{base}_{copies}"
        taken[name.casefold()] = name
    return list(taken.values())
