"""What every reader of a data file hands on: named columns of text, in a well-formed CSV file."""

import csv
import glob
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from thinkact.errors import SetupError
from thinkact.tools.sql.files.readings import literal

MOST_COLUMNS = 2000
LONGEST_LINE = 8_000_000
Row = Sequence[str]


@dataclass(frozen=True)
class Hints:
    """The user's word on what a file leaves open."""

    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None


@dataclass
class Sheet:
    title: str
    """Empty for a file that holds one table."""
    names: list[str]
    path: Path
    separator: str = ","
    is_original: bool = False
    """The user's own file, header line and all, rather than a copy of its rows."""
    units: dict[int, str] = field(default_factory=dict)
    true_numbers: set[int] = field(default_factory=set)
    """Columns that the file itself types as numbers, whose point is surely a decimal one."""
    remarks: list[str] = field(default_factory=list)
    """What the user should know of how it was read."""

    def __post_init__(self) -> None:
        if len(self.names) > MOST_COLUMNS:
            raise BadFile(f"it has {len(self.names):,} columns, and {MOST_COLUMNS:,} is the most")


class BadFile(SetupError):
    """With the cause and the fix. The caller adds the file's name."""


def new_file(scratch: Path) -> IO[str]:
    return tempfile.NamedTemporaryFile(
        "w",
        suffix=".csv",
        dir=scratch,
        delete=False,
        encoding="utf-8",
        errors="replace",
        newline="",
    )


def write_rows(rows: Iterable[Sequence[object]], scratch: Path) -> Path:
    with new_file(scratch) as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return Path(file.name)


def file_literal(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def text_rows(path: Path, width: int, separator: str = ",", is_original: bool = False) -> str:
    """SQL for a CSV file's cells, as the text columns c0, c1 and so on. Nothing is guessed."""
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    start = "header = true" if is_original else r"header = false, new_line = '\n'"
    return (
        f"read_csv({file_literal(path)}, columns = {{{columns}}}, auto_detect = false, {start},"
        f""" delim = {literal(separator)}, quote = '"', escape = '"', compression = 'none',"""
        f" hive_partitioning = false, max_line_size = {LONGEST_LINE},"
        f" buffer_size = {2 * LONGEST_LINE})"
    )


def distinct_names(names: Iterable[str]) -> list[str]:
    """Distinct as SQL compares them: whatever the case."""
    taken: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        name = base = " ".join(given.replace("\0", "").split()) or f"column{position}"
        copies = 1
        while name.casefold() in taken:
            copies += 1
            name = f"{base}_{copies}"
        taken[name.casefold()] = name
    return list(taken.values())
