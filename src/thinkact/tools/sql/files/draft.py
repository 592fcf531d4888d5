"""A typed table that still has every row of its file, so that a row's `rowid` is its position."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from duckdb import DuckDBPyConnection

from thinkact.tools.sql.catalog import identifier
from thinkact.tools.sql.files.non_data_rows import MARK, TOTAL
from thinkact.tools.sql.files.parsers import literal

HAS_CELLS = f"({MARK} IS NULL OR starts_with({MARK}, '{TOTAL}'))"
"""SQL that is true for a record or a total."""
_ROWS_PER_INSERT = 50_000


class Draft:
    def __init__(self, database: DuckDBPyConnection, table: str) -> None:
        self.database, self.table = database, table
        described = database.execute(f"DESCRIBE {table}").fetchall()
        self.types: dict[str, str] = {row[0]: row[1] for row in described if row[0] != MARK}
        """By the column's name."""
        self.names = list(self.types)
        self.row_count: int = self.select("count(*)")[0][0]

    def columns_of(self, kind: str) -> list[str]:
        """Name the columns whose type matches the pattern `kind`."""
        return [name for name, found in self.types.items() if re.match(kind, found)]

    def number(self, name: str) -> str:
        """SQL for a column's numbers, durations or dates as floats."""
        is_time = re.match("INTERVAL|DATE|TIME", self.types[name])
        return f"epoch({identifier(name)})" if is_time else f"{identifier(name)}::DOUBLE"

    def select(self, values: str, condition: str = "true", rest: str = "") -> list[Any]:
        query = f"SELECT {values} FROM {self.table} WHERE {condition} {rest}"
        return self.database.execute(query).fetchall()


def create_text_table(
    database: DuckDBPyConnection, name: str, columns: Mapping[str, Sequence[str | None]]
) -> None:
    """Create a temporary table of columns of one length."""
    database.execute(f"CREATE TEMP TABLE {name} ({', '.join(f'{c} VARCHAR' for c in columns)})")
    for start in range(0, max(map(len, columns.values())), _ROWS_PER_INSERT):
        parts = (cells[start : start + _ROWS_PER_INSERT] for cells in columns.values())
        values = ", ".join(_listed(part, "VARCHAR") for part in parts)
        database.execute(f"INSERT INTO temp.{name} SELECT {values}")


def _listed(values: Iterable[object], kind: str) -> str:
    """SQL for a column of these values. DuckDB reads JSON far faster than a list of parameters."""
    return f"""unnest(from_json({literal(json.dumps(list(values)))}, '["{kind}"]'))"""


def is_among(positions: Iterable[int]) -> str:
    return f"rowid IN (SELECT {_listed(positions, 'BIGINT')})"
