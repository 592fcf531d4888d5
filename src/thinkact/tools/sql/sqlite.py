"""A SQLite file, opened so that SQLite itself refuses anything but reading."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from thinkact.errors import SetupError
from thinkact.tools.sql.catalog import Column, QueryFailed, Rows, Table, quoted
from thinkact.tools.sql.results import gather

HEADER = b"SQLite format 3\0"
_LONGEST_VALUE = 50_000_000
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_DESCRIBING = {
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "data_version",
}


def _only_reading(action: int, name: str | None, *_: str | None) -> int:
    describes = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() in _DESCRIBING
    # SQLite asks this when it first meets a table-valued function. The file is read-only anyway.
    declares = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or describes or declares else sqlite3.SQLITE_DENY


class SqliteFile:
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        try:
            with closing(self._connect("ro")) as connection:
                self.tables = _tables(connection)
        except sqlite3.Error as error:
            raise SetupError(f"Cannot read the database {path}: {error}.") from error

    def read(self, query: str, most_rows: int, seconds: float) -> Rows:
        try:
            with closing(self._connect("ro", seconds)) as connection:
                connection.set_authorizer(_only_reading)
                return gather(connection.execute(query), most_rows)
        except (sqlite3.Error, sqlite3.Warning, ValueError, OverflowError) as error:
            raise QueryFailed(str(error)) from error

    def _connect(self, mode: str, seconds: float = 60) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True)
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        deadline = time.monotonic() + seconds
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        return connection


def _tables(connection: sqlite3.Connection) -> list[Table]:
    names = connection.execute(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
        "AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'"
    )
    tables = []
    for (name,) in names.fetchall():
        try:
            links = {
                column: quoted(target) + (f"({quoted(key)})" if key and key != column else "")
                for column, target, key in connection.execute(
                    'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', [name]
                )
            }
            found = connection.execute(
                "SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden != 1", [name]
            ).fetchall()
        except sqlite3.OperationalError:
            continue  # A broken view, or a virtual table whose module is not here.
        columns = [
            Column(column, _type_name(declared), bool(is_key), links.get(column, ""))
            for column, declared, is_key in found
        ]
        tables.append(Table(name, columns))
    return tables


def _type_name(declared: str) -> str:
    name = declared.upper().partition("(")[0].strip()
    return "TEXT" if "CHAR" in name or "CLOB" in name else name
