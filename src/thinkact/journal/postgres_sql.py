"""Plain SQL on Postgres, in few round trips: each costs more CPU than its statement does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import sqlalchemy as sa
from psycopg import RawCursor

from thinkact.journal.sql import Sql, insert_statement

_ROWS_PER_INSERT = 500
"""A statement takes at most 65,535 values."""


@dataclass
class PostgresSql(Sql):
    is_sqlite: ClassVar[bool] = False

    def one_of(self, values: Sequence[bytes]) -> tuple[str, Sequence[Any]]:
        return "= ANY(?)", [values]

    def _insert(
        self, table: sa.Table, columns: tuple[str, ...], rows: list[list[Any]], replaces: bool
    ) -> None:
        size = 1 if replaces else _ROWS_PER_INSERT  # A statement may change a row only once.
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            statement = insert_statement(table, columns, len(batch), replaces)
            self._write(table, statement, [value for row in batch for value in row])

    def _execute(self, query: str, values: list[Any]) -> list[Any]:
        with RawCursor(self.driver_connection) as cursor:
            cursor.execute(_with_numbered_marks(query), values)
            return [] if cursor.rownumber is None else cursor.fetchall()


@dataclass
class JoinedWrites(PostgresSql):
    """Holds writes back, and sends those to different tables as one statement.

    They are sent before any other statement that names one of their tables, or else by `send`.
    """

    _unsent: dict[str, tuple[str, list[Any]]] = field(default_factory=dict)
    """A statement and its values, by the name of its table."""

    def send(self) -> None:
        if unsent := list(self._unsent.values()):
            self._unsent.clear()
            parts = (f"write_{n} AS ({statement})" for n, (statement, _) in enumerate(unsent))
            all_values = [value for _, values in unsent for value in values]
            super()._execute(f"WITH {', '.join(parts)} SELECT", all_values)

    def _write(self, table: sa.Table, statement: str, values: list[Any]) -> None:
        if table.name in self._unsent:  # The parts of a statement do not see each other's rows.
            self.send()
        self._unsent[table.name] = statement, values

    def _execute(self, query: str, values: list[Any]) -> list[Any]:
        if any(table in query for table in self._unsent):
            self.send()
        return super()._execute(query, values)


@lru_cache(maxsize=256)
def _with_numbered_marks(query: str) -> str:
    """Postgres's own $1, $2 and so on, so that psycopg need not parse the query."""
    first, *others = query.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(others, 1))
