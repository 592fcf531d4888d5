"""What a worker does with DuckDB: load a file or copy a table into a scratch folder, and query."""

import datetime
import json
import os
import time
import unicodedata
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from thinkact.tools.sql.catalog import Database, QueryFailed, TableSchema, identifier
from thinkact.tools.sql.duckdb_query import run_select
from thinkact.tools.sql.fetching import Consumer
from thinkact.tools.sql.files.foreign_keys import link_by_names
from thinkact.tools.sql.files.load import load_file
from thinkact.tools.sql.files.parsers import literal
from thinkact.tools.sql.files.sheet import CATALOG, FileOptions, text_rows, write_rows
from thinkact.tools.sql.worker import memory_limit_mb

T = TypeVar("T")

_FILE = f"{CATALOG}.duckdb"
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "max_temp_directory_size": "50GB",
    # Each takes memory of its own.
    "threads": min(os.cpu_count() or 1, 4),
}
# Past this share of the worker's memory, DuckDB spills to disk. It does not count all that it uses.
_MEMORY_SHARE = 0.6
_MAX_COPIED_ROWS = 2_000_000
_TYPES: list[tuple[set[type], str]] = [
    ({bool}, "BOOLEAN"),
    ({int}, "HUGEINT"),
    ({int, float, Decimal}, "DOUBLE"),
    ({datetime.date}, "DATE"),
    ({datetime.date, datetime.datetime}, "TIMESTAMP"),
]


def unique_name(wanted: str, owner: str, taken: set[str]) -> str:
    """Choose a table's name, and add it to `taken`."""
    wanted = unicodedata.normalize("NFC", wanted.encode(errors="replace").decode())
    numbered = (f"{wanted}_{n}" for n in range(2, len(taken) + 3))
    options = (wanted, f"{owner}_{wanted}", *numbered)
    name = next(option for option in options if option.casefold() not in taken)
    taken.add(name.casefold())
    return name


def has_tables(folder: Path) -> bool:
    return (folder / _FILE).exists()


def load(
    folder: Path, scratch: Path, path: Path, options: FileOptions, taken: set[str]
) -> tuple[list[TableSchema], list[str]]:
    """Add a file's tables to the folder's database. Returns them, and the warnings."""
    with _connection(folder / _FILE, scratch) as duck:
        naming = partial(unique_name, owner=path.parent.name, taken=taken)
        return load_file(duck, path, options, scratch, naming)


def open_tables(folder: Path, scratch: Path) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    return _connection(folder / _FILE, scratch)


def link(folder: Path, scratch: Path, tables: list[TableSchema]) -> list[TableSchema]:
    with _connection(folder / _FILE, scratch) as duck:
        link_by_names(duck, tables)
    return tables


def copy(
    folder: Path, scratch: Path, database: Database, table: TableSchema, name: str, seconds: float
) -> None:
    with _connection(folder / _FILE, scratch) as duck:
        rows = database.all_rows(table)
        _copy_table(duck, TableSchema(name, table.columns), rows, scratch, seconds)


def select(
    folder: Path | None,
    scratch: Path,
    copies: Mapping[str, Path],
    query: str,
    consumer: Consumer[T],
) -> T:
    """Query the files' tables in `folder`, and each table of `copies` in the folder given."""
    with _connection(folder and folder / _FILE, scratch, read_only=bool(folder)) as duck:
        catalogs = {path: f"{CATALOG}_{number}" for number, path in enumerate(copies.values())}
        for path, catalog in catalogs.items():
            duck.execute(f"ATTACH {literal(str(path / _FILE))} AS {catalog} (READ_ONLY)")
        for name, path in copies.items():
            table = identifier(name)
            duck.execute(f"CREATE TEMP VIEW {table} AS FROM {catalogs[path]}.main.{table}")
        # It turns a LIMIT into a join, which holds all of those rows in memory.
        duck.execute("SET disabled_optimizers = 'late_materialization'")
        return run_select(duck, query, consumer)


@contextmanager
def _connection(
    file: Path | None, scratch: Path, read_only: bool = False
) -> Iterator[duckdb.DuckDBPyConnection]:
    memory = f"{memory_limit_mb() * _MEMORY_SHARE:.0f}MB"
    settings = {**_SETTINGS, "memory_limit": memory, "temp_directory": str(scratch / "spill")}
    try:
        with duckdb.connect(file or ":memory:", read_only, settings) as duck:
            duck.execute("SET enable_progress_bar = false")
            # Compressing text takes a third of a load. `connect` ignores this setting.
            duck.execute("SET disabled_compression_methods = 'dict_fsst'")
            yield duck
    except duckdb.OutOfMemoryException as error:
        raise MemoryError from error
    except duckdb.Error as error:
        raise QueryFailed(str(error)) from error


def _copy_table(
    duck: duckdb.DuckDBPyConnection,
    table: TableSchema,
    rows: Generator[Sequence[Any], None, None],
    scratch: Path,
    seconds: float,
) -> None:
    """Copy rows into DuckDB. Types come from the values, since SQLite ignores declared ones."""
    seen: list[set[type]] = [set() for _ in table.columns]
    deadline = time.monotonic() + seconds

    def text_cells() -> Iterator[list[str]]:
        for count, row in enumerate(rows):
            if count >= _MAX_COPIED_ROWS or time.monotonic() > deadline:
                raise QueryFailed(
                    f"the table {table.name} is too large to be copied for this query "
                    f"(the limits are {_MAX_COPIED_ROWS:,} rows and {seconds:g} s)"
                )
            for types, value in zip(seen, row, strict=True):
                types.add(type(value))
            yield [_text(value) for value in row]

    with closing(rows):
        path = write_rows(text_cells(), scratch)
    values = ", ".join(
        f"{_cast(f'substr(c{index}, 2)', types - {type(None)}, column.type)} "
        f"AS {identifier(column.name)}"
        for index, (column, types) in enumerate(zip(table.columns, seen, strict=True))
    )
    try:
        typed = f"SELECT {values} FROM {text_rows(path, len(seen))}"
        duck.execute(f"CREATE OR REPLACE TABLE {identifier(table.name)} AS {typed}")
    finally:
        path.unlink()


def _text(value: Any) -> str:
    """A value as text, with "=" in front to tell empty text from NULL."""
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
