"""DuckDB, holding the tables of data files and copies of those of databases, so that they join.

The tables lie in scratch files, and each step runs in a worker, so a step that is ended for its
size loses nothing.
"""

import logging
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from thinkact.errors import SetupError
from thinkact.journal.files import journal_file_test
from thinkact.text import one_line
from thinkact.tools.sql import duckdb_storage as storage
from thinkact.tools.sql.catalog import Database, QueryFailed, Rows, TableSchema
from thinkact.tools.sql.export import export_result
from thinkact.tools.sql.fetching import FirstRows
from thinkact.tools.sql.files.load import advice_on_size
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.parsing import tables_used
from thinkact.tools.sql.worker import OverLimit, run_limited, run_query

log = logging.getLogger("thinkact")

_LOADING_SECONDS = 600


class _Folder:
    """A scratch folder that lasts as long as anything, such as a running query, refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="thinkact-")).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _Copy(NamedTuple):
    folder: _Folder
    version: object


class DuckDBSource:
    dialect = "duckdb"

    def __init__(
        self, files: Sequence[Path], databases: Sequence[Database], options: FileOptions
    ) -> None:
        self._files = [path.absolute() for path in files]
        self._databases, self._options = databases, options
        self._lock = threading.Lock()
        self._load()

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        with self._runner(query, seconds) as run:
            found: Rows = run_query(seconds, run, FirstRows(max_rows, seconds))
            return found

    def export(self, query: str, path: Path, seconds: float) -> int:
        with self._runner(query, seconds) as run:
            return export_result(run, path, seconds)

    @contextmanager
    def _runner(self, query: str, seconds: float) -> Iterator[Callable[..., Any]]:
        """A function for a worker, which runs the query on the tables as they are now."""
        with self._lock:
            if self._loaded_fingerprint != self._fingerprint() or not self._is_on_disk():
                self._load()
            used = tables_used(query, [t for t in self.tables if t.name in self._origins])
            copies = {table.name: self._fresh_copy(table.name, seconds) for table in used}
            loaded = self._folder
        folder = loaded.path if self._files else None
        paths = {name: copy.path for name, copy in copies.items()}
        with _Folder() as scratch:
            yield partial(storage.select, folder, scratch, paths, query)

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[object]]:
        if table.name in self._origins:
            database, original = self._origins[table.name]
            return database.sample(original, max_rows)
        return self.read(table.select_all(max_rows), max_rows, 5).rows

    def _fingerprint(self) -> list[object]:
        found = [path.stat() if path.exists() else None for path in self._files]
        tables = (table for database in self._databases for table in database.tables)
        shapes = [(table.name, [column.name for column in table.columns]) for table in tables]
        return [*(stat and (stat.st_mtime_ns, stat.st_size) for stat in found), *shapes]

    def _is_on_disk(self) -> bool:
        """Systems clear old temporary files, also those of a server that is still running."""
        folders = [self._folder] if self._files else []
        folders += [copy.folder for copy in self._copies.values()]
        return all(storage.has_tables(folder.path) for folder in folders)

    def _load(self) -> None:
        fingerprint, folder = self._fingerprint(), _Folder()
        taken: set[str] = set()
        origins = {
            storage.unique_name(table.name, database.name, taken): (database, table)
            for database in self._databases
            for table in database.tables
        }
        loaded: list[TableSchema] = []
        for path in self._files:
            loaded += self._load_file(folder, path, taken)
            taken.update(table.name.casefold() for table in loaded)
        if len(loaded) > 1:
            # The links are only hints, so the tables are of use without them.
            with _Folder() as scratch, suppress(OverLimit):
                loaded = run_limited(_LOADING_SECONDS, storage.link, folder.path, scratch, loaded)
        copied = [TableSchema(name, table.columns) for name, (_, table) in origins.items()]
        self.tables, self._origins = [*copied, *loaded], origins
        self._folder, self._loaded_fingerprint = folder, fingerprint
        self._copies: dict[str, _Copy] = {}

    def _load_file(self, folder: _Folder, path: Path, taken: set[str]) -> list[TableSchema]:
        if journal_file_test()(path):  # A link can be turned to it at any time.
            raise SetupError(f"Cannot read {path}: it belongs to a journal of threads.")
        try:
            with _Folder() as scratch:
                tables, warnings = run_limited(
                    _LOADING_SECONDS, storage.load, folder.path, scratch, path, self._options, taken
                )
        except OverLimit as error:
            raise SetupError(f"Cannot read {path}: it {error}. {advice_on_size(path)}") from None
        except QueryFailed as error:
            raise SetupError(f"Cannot read {path}: {one_line(str(error)).rstrip('.')}.") from None
        for warning in warnings:
            log.warning("%s", warning)
        return tables

    def _fresh_copy(self, name: str, seconds: float) -> _Folder:
        database, table = self._origins[name]
        version = database.version()
        if version is None or name not in self._copies or self._copies[name].version != version:
            folder = _Folder()
            with _Folder() as scratch:
                # As long again for DuckDB to read the rows, as for the database to give them.
                run_query(
                    2 * seconds, storage.copy, folder.path, scratch, database, table, name, seconds
                )
            self._copies[name] = _Copy(folder, version)
        return self._copies[name].folder
