"""A source's tables, and how they are shown to the model."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, Protocol

from thinkact.text import one_line

SAMPLED_ROWS = 200
_CATEGORY_VALUES = 25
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
    refers_to: str = ""
    """As the model is shown it, which leaves out a column that is named like this one."""
    target_column: str | None = None
    samples: list[Any] = field(default_factory=list)
    """Its distinct values in the table's first rows."""
    unit: str = ""
    caveat: str = ""
    """Goes with every result that uses the column."""
    doubt: str = ""
    """Why the column cannot be used until the user says more."""

    def refer_to(self, table: str, column: str | None, schema: str | None = None) -> None:
        """No column means the table's primary key."""
        self.refers_to = ".".join(map(quoted, filter(None, (schema, table))))
        self.refers_to += f"({quoted(column)})" if column and column != self.name else ""
        self.target_column = column


@dataclass(eq=False)
class Table:
    name: str
    columns: list[Column]
    schema: str | None = None
    """Where there is one, the name begins with it."""
    sampled_rows: int | None = None
    """None until the samples have been taken."""

    @property
    def bare_name(self) -> str:
        return self.name.removeprefix(f"{self.schema}.") if self.schema else self.name

    @property
    def sql_name(self) -> str:
        return ".".join(map(quoted, filter(None, (self.schema, self.bare_name))))

    def select_all(self, most_rows: int | None = None) -> str:
        columns = ", ".join(identifier(each.name) for each in self.columns)
        limit = f" LIMIT {most_rows}" if most_rows else ""
        return f"SELECT {columns} FROM {identifier(self.name)}{limit}"

    def take_samples(self, rows: Sequence[Sequence[Any]]) -> None:
        self.sampled_rows = len(rows)
        for column, values in zip(self.columns, zip(*rows, strict=True), strict=False):
            plain = (
                v for v in values if v not in (None, "") and not isinstance(v, bytes | list | dict)
            )
            column.samples = list(dict.fromkeys(plain))


@dataclass
class Rows:
    columns: list[str]
    rows: list[Sequence[Any]]
    total: int
    total_is_exact: bool = True


class QueryFailed(Exception):
    """With the database's own message."""


class Source(Protocol):
    dialect: str
    """As sqlglot names it."""
    tables: list[Table]

    def read(self, query: str, most_rows: int, seconds: float) -> Rows: ...

    def sample(self, table: Table, most_rows: int) -> Sequence[Sequence[Any]]: ...


class Database(Protocol):
    name: str
    tables: list[Table]

    def refresh(self) -> None: ...

    def version(self) -> object:
        """Changes whenever the rows may have. None if that cannot be known."""

    def sample(self, table: Table, most_rows: int) -> Sequence[Sequence[Any]]: ...

    def all_rows(self, table: Table) -> Generator[Sequence[Any], None, None]: ...

    def write(self, statement: str, seconds: float) -> int:
        """Commit, and return the number of rows changed: -1 if the statement has none."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_type(declared: str) -> str:
    name = declared.upper().partition("(")[0].strip()
    return "TEXT" if "CHAR" in name or "CLOB" in name else name


def quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS
    return name if is_plain else identifier(name)


def describe(table: Table, detail: int) -> str:
    """Detail 0 has names and keys; 1 adds types, and samples of dates and categories; 2 has all."""
    return f"{table.sql_name}({', '.join(_column(c, table, detail) for c in table.columns)})"


def _column(column: Column, table: Table, detail: int) -> str:
    name = quoted(column.name)
    if column.refers_to:
        return f"{name} REFERENCES {column.refers_to}"
    if column.is_key and "INT" in column.type:
        return f"{name} PRIMARY KEY"
    parts = [name, column.type if detail else "", "PRIMARY KEY" * column.is_key]
    if column.unit:
        parts.append(f"/* in {_sample(column.unit)} */")
    samples = column.samples
    is_text = bool(samples) and isinstance(samples[0], str)
    is_date = bool(samples) and bool(re.match(r"\d{4}-\d\d-\d\d", str(samples[0])))
    is_category = is_text and len(samples) <= min(_CATEGORY_VALUES, (table.sampled_rows or 0) / 2)
    if samples and (detail == 2 or (detail and (is_date or is_category))):
        shown = samples[: 1 if is_date else 5 if is_category and detail == 2 else 2]
        parts.append(f"/* {', '.join(map(_sample, shown))} */")
    return " ".join(filter(None, parts))


def _sample(value: Any) -> str:
    text = one_line(str(value), 30).replace("*/", "* /")
    return text if isinstance(value, int | float) else f"'{text}'"


def likeness(one: str, other: str) -> float:
    one, other = one.casefold(), other.casefold()
    contained = min(len(one), len(other)) > 2 and (one in other or other in one)
    return max(SequenceMatcher(None, one, other).ratio(), 0.8 * contained)
