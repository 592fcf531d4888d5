"""The types that every source of tables shares."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

EXPORT_TIME_FACTOR = 20
"""An export may take this many times as long as a query, and a workbook as long again."""
_KEYWORDS = {
    *("all", "and", "as", "asc", "case", "cast", "check", "column", "default", "desc", "end"),
    *("from", "group", "in", "index", "limit", "offset", "on", "or", "order", "references"),
    *("select", "show", "table", "to", "union", "unique", "user", "values", "when", "where"),
}


@dataclass
class Column:
    name: str
    type: str
    is_key: bool = False
    target_table: str = ""
    """The SQL name of the table that it refers to, if it is a foreign key."""
    target_column: str | None = None
    samples: list[Any] = field(default_factory=list)
    """Its distinct values in the table's first rows."""
    unit: str = ""
    caveat: str = ""
    """A warning that goes with every result that uses the column."""
    doubt: str = ""
    """Why the column cannot be used until the user says more."""

    @property
    def is_quantity(self) -> bool:
        is_number = re.search(r"(?i)int|real|double|float|decimal|numeric", self.type)
        return bool(is_number) and not (self.is_key or self.target_table)

    def refer_to(self, table: str, column: str | None, schema: str | None = None) -> None:
        """Make it a foreign key. No column means the table's primary key."""
        self.target_table, self.target_column = _sql_name(table, schema), column


@dataclass(frozen=True)
class LeftOutRow:
    row: int
    """Its number in the file, from 1, as a spreadsheet program shows it."""
    reason: str
    text: str


@dataclass
class Reading:
    """How a table was read from a data file."""

    file: str = ""
    sheet: str = ""
    title: str = ""
    """What stands above the table, which often names the unit."""
    header_rows: list[int] = field(default_factory=list)
    range: str = ""
    """The cells of the header and the data, such as A3:F40."""
    rows: int = 0
    left_out: list[LeftOutRow] = field(default_factory=list)
    """The first of the rows that were left out, but for the empty ones."""
    left_out_count: int = 0
    notes: list[str] = field(default_factory=list)
    """What was done or doubted that bears on any result from the table."""


@dataclass(eq=False)
class TableSchema:
    name: str
    columns: list[Column]
    schema: str | None = None
    """Where there is one, the name begins with it."""
    sampled_rows: int | None = None
    """None until the samples have been taken."""
    reading: Reading | None = None
    """None for a table of a database."""
    parts: dict[str, str] = field(default_factory=dict)
    """If it combines the tables of several files: by each table's name, its file."""

    @property
    def bare_name(self) -> str:
        return self.name.removeprefix(f"{self.schema}.") if self.schema else self.name

    @property
    def sql_name(self) -> str:
        return _sql_name(self.bare_name, self.schema)

    def has_column(self, name: str) -> bool:
        return any(column.name.casefold() == name.casefold() for column in self.columns)

    def select_all(self, max_rows: int | None = None) -> str:
        columns = ", ".join(identifier(column.name) for column in self.columns)
        limit = f" LIMIT {max_rows}" if max_rows else ""
        return f"SELECT {columns} FROM {identifier(self.name)}{limit}"


@dataclass
class Rows:
    columns: list[str]
    rows: list[Sequence[Any]]
    total: int
    total_is_exact: bool = True


class QueryFailed(Exception):
    """The database refused a statement. The message is its own."""


class Source(Protocol):
    """What runs the model's queries, and refuses any that would write."""

    dialect: str
    """As sqlglot names it."""
    tables: list[TableSchema]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows: ...

    def export(self, query: str, path: Path, seconds: float) -> int:
        """Write the whole result to a .csv or .xlsx file, and return its number of rows.

        The query is stopped if no row comes for `seconds`. After a failure, `path` may hold a part.
        """

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]: ...


@runtime_checkable
class ChangingSource(Protocol):
    """A source whose tables come and go with its files."""

    def update(self) -> None: ...

    def unread_files(self) -> list[str]: ...


class Database(Protocol):
    """One of the user's databases, to copy tables from or to write to."""

    name: str
    tables: list[TableSchema]

    def refresh(self) -> None: ...

    def version(self) -> object:
        """Changes whenever the rows may have. None if that cannot be known."""

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]: ...

    def all_rows(self, table: TableSchema) -> Generator[Sequence[Any], None, None]: ...

    def write(self, statement: str, seconds: float) -> int:
        """Commit, and return the number of rows changed: -1 if the statement has none."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_type(declared: str) -> str:
    name = declared.upper().partition("(")[0].strip()
    return "TEXT" if "CHAR" in name or "CLOB" in name else name


def quoted(name: str) -> str:
    """`name` as the model is shown it: in quotes only if it needs them."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS
    return name if is_plain else identifier(name)


def _sql_name(table: str, schema: str | None) -> str:
    return f"{quoted(schema)}.{quoted(table)}" if schema else quoted(table)


def similarity(one: str, other: str) -> float:
    one, other = one.casefold(), other.casefold()
    is_contained = min(len(one), len(other)) > 2 and (one in other or other in one)
    return max(SequenceMatcher(None, one, other).ratio(), 0.8 if is_contained else 0)
