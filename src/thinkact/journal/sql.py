"""Plain SQL on the driver itself, for what each step does. SQLAlchemy would double its cost."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import sqlalchemy as sa

from thinkact.journal.tables import escape_name


@dataclass
class Sql:
    """SQLite's, and the base of `PostgresSql`."""

    driver_connection: Any
    is_sqlite: ClassVar[bool] = True

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Run a query that has a ? for each value. Strings are taken for names, and escaped."""
        return self._execute(query, _escape_names(values))

    def one_of(self, values: Sequence[bytes]) -> tuple[str, Sequence[Any]]:
        """The end of a query that asks for any of `values`, and what to pass with it."""
        return f"IN (?{',?' * (len(values) - 1)})", values

    def insert(self, table: sa.Table, *rows: dict[str, Any], replaces: bool = False) -> None:
        """Add rows, escaped as in `rows`. One whose key exists is skipped, unless it `replaces`."""
        self._insert(table, tuple(rows[0]), [_escape_names(row.values()) for row in rows], replaces)

    def update(self, table: sa.Table, row_id: int, **values: Any) -> None:
        """Set columns of one row. Nothing is escaped, so it must not be used for a name."""
        changes = ", ".join(f"{name} = ?" for name in values)
        statement = f"UPDATE {table.name} SET {changes} WHERE id = ?"
        self._write(table, statement, [*values.values(), row_id])

    def _insert(
        self, table: sa.Table, columns: tuple[str, ...], rows: list[list[Any]], replaces: bool
    ) -> None:
        with closing(self.driver_connection.cursor()) as cursor:
            cursor.executemany(insert_statement(table, columns, 1, replaces), rows)

    def _write(self, table: sa.Table, statement: str, values: list[Any]) -> None:
        self._execute(statement, values)

    def _execute(self, query: str, values: list[Any]) -> list[Any]:
        # A statement that Ctrl-C left half read would keep its connection from committing.
        with closing(self.driver_connection.cursor()) as cursor:
            return list(cursor.execute(query, values).fetchall())


def _escape_names(values: Iterable[Any]) -> list[Any]:
    return [escape_name(value) if isinstance(value, str) else value for value in values]


@lru_cache(maxsize=256)
def insert_statement(table: sa.Table, columns: tuple[str, ...], rows: int, replaces: bool) -> str:
    keys = [column.name for column in table.primary_key]
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
    action = f"({', '.join(keys)}) DO UPDATE SET {changes}" if replaces else "DO NOTHING"
    marks = ", ".join([f"({', '.join('?' for _ in columns)})"] * rows)
    return f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {marks} ON CONFLICT {action}"
