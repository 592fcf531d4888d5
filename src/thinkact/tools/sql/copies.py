"""Copying a database's table into DuckDB."""

import datetime
import json
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from thinkact.tools.sql.catalog import QueryFailed, Table, identifier
from thinkact.tools.sql.files.sheet import text_rows, write_rows

MOST_COPIED_ROWS = 2_000_000
_TYPES: list[tuple[set[type], str]] = [
    ({bool}, "BOOLEAN"),
    ({int}, "HUGEINT"),
    ({int, float, Decimal}, "DOUBLE"),
    ({datetime.date}, "DATE"),
    ({datetime.date, datetime.datetime}, "TIMESTAMP"),
]


def copy_table(
    duck: DuckDBPyConnection,
    table: Table,
    rows: Generator[Sequence[Any], None, None],
    scratch: Path,
    seconds: float,
) -> None:
    """Types come from the values, since SQLite's declared ones bind nothing."""
    seen: list[set[type]] = [set() for _ in table.columns]
    deadline = time.monotonic() + seconds

    def watched() -> Iterator[list[str]]:
        for count, row in enumerate(rows):
            if count >= MOST_COPIED_ROWS or time.monotonic() > deadline:
                raise QueryFailed(
                    f"the table {table.name} is too large to be copied for this query "
                    f"(the limits are {MOST_COPIED_ROWS:,} rows and {seconds:g} s)"
                )
            for types, value in zip(seen, row, strict=True):
                types.add(type(value))
            yield [_text(value) for value in row]

    with closing(rows):
        path = write_rows(watched(), scratch)
    values = ", ".join(
        f"{_cast(f'substr(c{at}, 2)', types - {type(None)}, column.type)} "
        f"AS {identifier(column.name)}"
        for at, (column, types) in enumerate(zip(table.columns, seen, strict=True))
    )
    try:
        typed = f"SELECT {values} FROM {text_rows(path, len(seen))}"
        duck.execute(f"CREATE OR REPLACE TABLE {identifier(table.name)} AS {typed}")
    finally:
        path.unlink()


def _text(value: Any) -> str:
    """With a mark in front, which tells empty text from NULL."""
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    elif isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, bytes | memoryview):
        value = value.hex()
    return "" if value is None else f"={value}"


def _cast(cell: str, types: set[type], declared: str) -> str:
    if not types:
        is_number = any(part in declared for part in ("INT", "REAL", "NUM", "DOUBLE", "DEC"))
        return f"CAST({cell} AS DOUBLE)" if is_number else cell
    kind = next((name for allowed, name in _TYPES if types <= allowed), None)
    return f"CAST({cell} AS {kind})" if kind else cell
