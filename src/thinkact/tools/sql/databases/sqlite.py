"""A SQLite file, opened so that SQLite itself refuses anything but reading."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from thinkact.errors import SetupError
from thinkact.journal.files import is_journal
from thinkact.tools.sql.catalog import Column, QueryFailed, Rows, TableSchema, sql_type
from thinkact.tools.sql.export import export_result
from thinkact.tools.sql.fetching import Consumer, read_rows

T = TypeVar("T")

_MAX_VALUE_BYTES = 50_000_000
_READ_ACTIONS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_NAME_TABLE_SECOND = {
    sqlite3.SQLITE_ALTER_TABLE,
    sqlite3.SQLITE_CREATE_INDEX,
    sqlite3.SQLITE_CREATE_TRIGGER,
}
# In some builds of SQLite, these show the content of any table.
_RAW_TABLES = {"sqlite_dbpage", "sqlite_stat4"}
_SCHEMA_PRAGMAS = {
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "data_version",
}


def _authorize_read(action: int, name: str | None, *_: str | None) -> int:
    describes = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() in _SCHEMA_PRAGMAS
    # SQLite asks this when it first meets a table-valued function. The file is read-only anyway.
    declares = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    is_allowed = action in _READ_ACTIONS or describes or declares
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _authorize_write(action: int, *_: str | None) -> int:
    reaches_outside = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)
    return sqlite3.SQLITE_DENY if action in reaches_outside else sqlite3.SQLITE_OK


def _private_tables(connection: sqlite3.Connection) -> set[str]:
    """The tables of LangGraph's own checkpointer. A journal of ours has nothing else to offer."""
    if is_journal(connection):
        raise QueryFailed("it is a journal of threads, which no tool may reach")
    found = connection.execute(
        "SELECT lower(name) FROM sqlite_master "
        "WHERE type = 'table' AND sql LIKE '%thread_id%checkpoint_ns%'"
    )
    names = {name for (name,) in found}
    return names and names | _RAW_TABLES


def _restrict(connection: sqlite3.Connection, authorize: Callable[..., int]) -> None:
    """Have SQLite ask before each action, also those inside a view or a trigger."""
    private = _private_tables(connection)

    def check(action: int, first: str | None, second: str | None, *_: str | None) -> int:
        table = second if action in _NAME_TABLE_SECOND else first
        return sqlite3.SQLITE_DENY if (table or "").lower() in private else authorize(action, first)

    connection.set_authorizer(check)


class SqliteFile:
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.resolve(), path.stem
        try:
            self.refresh()
        except QueryFailed as error:
            raise SetupError(f"Cannot read the database {path}: {error}.") from None

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}  # All that a worker needs.

    def refresh(self) -> None:
        with self._connection("ro") as connection:
            private = _private_tables(connection)
            self.tables = [t for t in _tables(connection) if t.name.lower() not in private]

    def version(self) -> object:
        files = (self.path, Path(f"{self.path}-wal"))
        return [(path.stat().st_mtime_ns, path.stat().st_size) for path in files if path.exists()]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        return read_rows(partial(self._run, query), max_rows, seconds)

    def export(self, query: str, path: Path, seconds: float) -> int:
        return export_result(partial(self._run, query), path, seconds, dates_are_text=True)

    def _run(self, query: str, consumer: Consumer[T]) -> T:
        with self._connection("ro", math.inf) as connection, consumer.limits(connection.interrupt):
            _restrict(connection, _authorize_read)
            return consumer.consume(connection.execute(query))

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]:
        return self.read(table.select_all(max_rows), max_rows, 2).rows

    def all_rows(self, table: TableSchema) -> Generator[Sequence[Any], None, None]:
        with self._connection("ro") as connection:
            _restrict(connection, _authorize_read)
            yield from connection.execute(table.select_all())

    def write(self, statement: str, seconds: float) -> int:
        with self._connection("rw", seconds) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            _restrict(connection, _authorize_write)
            with connection:
                cursor = connection.execute(statement)
                deque(cursor, maxlen=0)  # Rows from RETURNING are not kept.
            # Python counts no rows for a statement that begins with WITH.
            return cursor.rowcount if cursor.rowcount >= 0 else connection.total_changes or -1

    @contextmanager
    def _connection(self, mode: str, seconds: float = 60) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect(mode, seconds)) as connection:
                yield connection
        except (sqlite3.Error, sqlite3.Warning, ValueError, OverflowError) as error:
            raise QueryFailed(str(error)) from error

    def _connect(self, mode: str, seconds: float) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True)
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        deadline = time.monotonic() + seconds
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        return connection


def _tables(connection: sqlite3.Connection) -> list[TableSchema]:
    names = connection.execute(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
        "AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'"
    )
    tables = []
    for (name,) in names.fetchall():
        try:
            links = connection.execute(
                'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', [name]
            ).fetchall()
            found = connection.execute(
                "SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden != 1", [name]
            ).fetchall()
        except sqlite3.OperationalError:
            continue  # A broken view, or a virtual table whose module is not here.
        columns = {col: Column(col, sql_type(kind), bool(is_key)) for col, kind, is_key in found}
        for column, target, key in (link for link in links if link[0] in columns):
            columns[column].refer_to(target, key)
        tables.append(TableSchema(name, list(columns.values())))
    return tables
