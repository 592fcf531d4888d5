"""A database that SQLAlchemy reaches by a URL."""

import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.reflection import ObjectKind

from thinkact.errors import OutcomeUnknown, SetupError
from thinkact.text import one_line, without_secrets
from thinkact.tools.sql.catalog import Column, QueryFailed, TableSchema, sql_type
from thinkact.tools.sql.fetching import kept_rows
from thinkact.tools.sql.worker import run_query
from thinkact.urls import masked_url

_BATCH_ROWS = 1000
_SAMPLING_SECONDS = 30


class SQLAlchemyDatabase:
    """Runs none of the model's queries: only a subclass knows how to keep its server to reading."""

    def __init__(self, url: sa.URL) -> None:
        self._url, self.name = url, url.database or url.get_backend_name()
        safe_url = masked_url(url.render_as_string())
        try:
            self.refresh()
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise SetupError(f"Cannot open {safe_url}: install its driver ({error}).") from None
        except (QueryFailed, TypeError, ValueError) as error:  # Or an option is not the driver's.
            raise SetupError(f"Cannot open {safe_url}: {one_line(str(error))}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {"_url": self._url}  # All that a worker needs.

    def refresh(self) -> None:
        with self._connection() as connection, warnings.catch_warnings(action="ignore"):
            inspector = sa.inspect(connection)
            self.tables = [
                table for schema in self._schemas(inspector) for table in _tables(inspector, schema)
            ]

    def version(self) -> None:
        """A server does not tell when its rows change."""

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]:
        return run_query(_SAMPLING_SECONDS, self._sample, table, max_rows)

    def _sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]:
        with closing(self.all_rows(table, max_rows)) as rows:
            return kept_rows(rows)

    def all_rows(
        self, table: TableSchema, max_rows: int | None = None
    ) -> Generator[Sequence[Any], None, None]:
        with self._connection() as connection:
            self._check_readable(connection, table)
            query = _select(table).limit(max_rows)
            yield from connection.execution_options(yield_per=_BATCH_ROWS).execute(query)

    def _check_readable(self, connection: sa.Connection, table: TableSchema) -> None:
        """Raise QueryFailed if the table's rows are not for the model."""

    def write(self, statement: str, seconds: float) -> int:
        with self._connection() as connection:
            connection.begin()
            changed = self._execute(connection, statement, seconds)
            try:
                connection.commit()
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise OutcomeUnknown("The link was lost during the commit.") from error
                raise
            return changed

    def _execute(self, connection: sa.Connection, statement: str, seconds: float) -> int:
        verbatim = connection.execution_options(no_parameters=True)
        return verbatim.exec_driver_sql(statement).rowcount

    def _schemas(self, inspector: sa.Inspector) -> list[str | None]:
        return [None]

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        engine = _engine(self._url)
        try:
            with engine.connect() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            message = self._message(getattr(error, "orig", error))
            raise QueryFailed(without_secrets(message)) from error

    def _message(self, error: BaseException) -> str:
        return str(error)


@lru_cache(maxsize=16)
def _engine(url: sa.URL) -> sa.Engine:
    # PyMySQL would encode a password as Latin-1, where other clients use UTF-8.
    needs_bytes = url.drivername.endswith("+pymysql") and url.password
    arguments = {"password": str(url.password).encode()} if needs_bytes else {}
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments)


def _select(table: TableSchema) -> Any:
    columns: list[sa.Column[Any]] = [sa.Column(column.name) for column in table.columns]
    return sa.Table(table.bare_name, sa.MetaData(), *columns, schema=table.schema).select()


def _tables(inspector: sa.Inspector, schema: str | None) -> Iterator[TableSchema]:
    keys = inspector.get_multi_pk_constraint(schema)
    foreign_keys = inspector.get_multi_foreign_keys(schema)
    for qualified_name, found in inspector.get_multi_columns(schema, kind=ObjectKind.ANY).items():
        key = keys[qualified_name]["constrained_columns"] if qualified_name in keys else []
        columns = {
            c["name"]: Column(c["name"], sql_type(type(c["type"]).__name__), c["name"] in key)
            for c in found
        }
        for link in foreign_keys.get(qualified_name, ()):
            pairs = zip(link["constrained_columns"], link["referred_columns"], strict=False)
            for own, target in (pair for pair in pairs if pair[0] in columns):
                columns[own].refer_to(link["referred_table"], target, link["referred_schema"])
        if columns:
            yield TableSchema(
                ".".join(filter(None, qualified_name)), list(columns.values()), schema
            )
