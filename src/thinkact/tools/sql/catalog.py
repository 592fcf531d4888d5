"""A source's tables, and how they are shown to the model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, Protocol

from thinkact.text import one_line

SAMPLED_ROWS = 200
_CATEGORY_VALUES = 25
_KEYWORDS = {"end", "from", "group", "index", "limit", "order", "select", "table", "to", "values"}


@dataclass
class Column:
    name: str
    type: str
    is_key: bool = False
    refers_to: str = ""
    samples: list[Any] = field(default_factory=list)
    """Its distinct values in the table's first rows."""


@dataclass
class Table:
    name: str
    columns: list[Column]
    sampled_rows: int | None = None
    """None until the samples have been taken."""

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


def quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def describe(table: Table, detail: int) -> str:
    """Detail 0 has names and keys; 1 adds types, and samples of dates and categories; 2 has all."""
    return f"{quoted(table.name)}({', '.join(_column(c, table, detail) for c in table.columns)})"


def _column(column: Column, table: Table, detail: int) -> str:
    name = quoted(column.name)
    if column.refers_to:
        return f"{name} REFERENCES {column.refers_to}"
    if column.is_key and "INT" in column.type:
        return f"{name} PRIMARY KEY"
    parts = [name, column.type if detail else "", "PRIMARY KEY" * column.is_key]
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
