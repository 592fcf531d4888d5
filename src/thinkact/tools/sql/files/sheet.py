"""What every reader of a data file hands on: named columns of text, in a well-formed CSV file."""

import csv
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from thinkact.errors import SetupError

MOST_COLUMNS = 2000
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
    has_header_line: bool = False
    units: dict[int, str] = field(default_factory=dict)
    true_numbers: set[int] = field(default_factory=set)
    """Columns that the file itself types as numbers, whose point is surely a decimal one."""
    remarks: list[str] = field(default_factory=list)
    """What the user should know of how it was read."""

    def __post_init__(self) -> None:
        if len(self.names) > MOST_COLUMNS:
            raise Unreadable(
                f"it has {len(self.names):,} columns, and {MOST_COLUMNS:,} is the most"
            )


class Unreadable(SetupError):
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
        csv.writer(file).writerows(rows)
    return Path(file.name)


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
