"""Postgres, queried in such a way that the server itself refuses anything but reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from thinkact.errors import missing_extra
from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import QueryFailed, Rows, Source, TableSchema
from thinkact.tools.sql.databases.postgres_privacy import privacy_of
from thinkact.tools.sql.databases.sqlalchemy_database import SQLAlchemyDatabase
from thinkact.tools.sql.export import export_result
from thinkact.tools.sql.fetching import Consumer, read_rows

T = TypeVar("T")

PROMPTS = load_prompts("sql")


class _ReachesJournal(QueryFailed):
    """The query could reach a journal, and so was not run."""


class Postgres(SQLAlchemyDatabase):
    dialect = "postgres"

    def __init__(self, url: sa.URL) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise missing_extra("A Postgres database", "postgres") from None
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
        super().__init__(url)

    def refresh(self) -> None:
        super().refresh()
        with self._connection() as connection:
            self.reaches_journal, hidden = privacy_of(connection.connection.driver_connection)
        self.tables = [table for table in self.tables if table.name not in hidden]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        try:
            return read_rows(partial(self._run, query), max_rows, seconds)
        except _ReachesJournal:
            return self._copies.read(query, max_rows, seconds)

    def export(self, query: str, path: Path, seconds: float) -> int:
        try:
            return export_result(partial(self._run, query), path, seconds)
        except _ReachesJournal:
            return self._copies.export(query, path, seconds)

    @cached_property
    def _copies(self) -> Source:
        """Runs the queries if a journal came into the database after the tools were made."""
        from thinkact.tools.sql.duckdb_source import DuckDBSource
        from thinkact.tools.sql.files.sheet import FileOptions

        return DuckDBSource([], [self], FileOptions())

    def _run(self, query: str, consumer: Consumer[T]) -> T:
        from thinkact.tools.sql.databases.postgres_cursor import (
            read_only_cursor,  # It needs the extra.
        )

        with self._connection() as connection:
            driver: Any = connection.connection.driver_connection
            # One snapshot, so that a journal which is made after the check looks empty.
            driver.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            if privacy_of(driver).reaches_journal:
                raise _ReachesJournal
            # This bounds each fetch, also if we are gone, but the query can change it.
            _limit_time(driver, consumer.seconds)
            with consumer.limits(driver.cancel_safe), read_only_cursor(driver, query) as cursor:
                return consumer.consume(cursor)

    def _check_readable(self, connection: sa.Connection, table: TableSchema) -> None:
        if table.name in privacy_of(connection.connection.driver_connection).hidden:
            raise QueryFailed(PROMPTS["private"].format(name=table.name))

    def _execute(self, connection: sa.Connection, statement: str, seconds: float) -> int:
        driver: Any = connection.connection.driver_connection
        if privacy_of(driver).reaches_journal:
            raise QueryFailed(PROMPTS["shares_journal"])
        _limit_time(driver, seconds)
        # Binary results need the extended protocol, which refuses a second statement.
        changed: int = driver.execute(statement, binary=True).rowcount
        return changed

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with super()._connection() as connection:
            driver: Any = connection.connection.driver_connection
            # Behind a pooler, a prepared statement would stay and clash with the next client's.
            driver.prepare_threshold = None
            yield connection

    def _schemas(self, inspector: sa.Inspector) -> list[str | None]:
        skipped = ("information_schema", inspector.default_schema_name)
        return [None, *(name for name in inspector.get_schema_names() if name not in skipped)]


def _limit_time(driver: Any, seconds: float) -> None:
    driver.execute(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")
