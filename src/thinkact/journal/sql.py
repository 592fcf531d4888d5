"""Plain SQL on the driver itself, for what each step does. SQLAlchemy would double its cost."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from thinkact.journal.tables import Name, stored_name


@dataclass
class Sql:
    link: Any
    """The driver's connection."""
    is_sqlite: bool

    def rows(self, query: str, *values: Any) -> list[Any]:
        """With a ? for each value. A name must be given as it is stored."""
        # A statement that Ctrl-C left half read would keep its connection from committing.
        with closing(self.link.cursor()) as cursor:
            cursor.execute(self._marked(query), values)
            return list(cursor.fetchall()) if cursor.description else []

    def one_of(self, values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        """The end of a query that asks for any of `values`, and what to pass with it."""
        if self.is_sqlite:
            return f"IN (?{',?' * (len(values) - 1)})", values
        return "= ANY(?)", [values]

    def insert(self, table: sa.Table, *rows: dict[str, Any], replaces: bool = False) -> None:
        """A row whose key is there already is left out, unless it `replaces` that one."""
        statement, are_names = _insertion(table, tuple(rows[0]), replaces)
        values = [
            [
                stored_name(value) if is_name and value else value
                for value, is_name in zip(row.values(), are_names, strict=True)
            ]
            for row in rows
        ]
        if len(values) == 1:
            self.rows(statement, *values[0])
        else:
            with closing(self.link.cursor()) as cursor:
                cursor.executemany(self._marked(statement), values)

    def update(self, table: sa.Table, row_id: int, **values: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in values)
        statement = f"UPDATE {table.name} SET {changes} WHERE id = ?"
        self.rows(statement, *values.values(), row_id)

    def _marked(self, query: str) -> str:
        return query if self.is_sqlite else query.replace("?", "%s")


@cache
def _insertion(table: sa.Table, columns: tuple[str, ...], replaces: bool) -> tuple[str, list[bool]]:
    keys = [each.name for each in table.primary_key]
    changes = ", ".join(f"{each} = excluded.{each}" for each in columns if each not in keys)
    statement = (
        f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) "
        "ON CONFLICT "
    ) + (f"({', '.join(keys)}) DO UPDATE SET {changes}" if replaces else "DO NOTHING")
    return statement, [isinstance(table.c[each].type, Name) for each in columns]
