"""DuckDB, holding the tables of data files and copies of those of databases, so that they join.

The tables lie in scratch files, and each step runs in a worker, so a step that is ended for its
size loses nothing.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from thinkact.tools.sql import duckdb_storage as storage
from thinkact.tools.sql.catalog import Database, Rows, TableSchema
from thinkact.tools.sql.export import export_result
from thinkact.tools.sql.fetching import read_rows
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.loaded_files import LoadedFiles
from thinkact.tools.sql.parsing import tables_used
from thinkact.tools.sql.scratch import ScratchFolder
from thinkact.tools.sql.worker import run_query


class _Copy(NamedTuple):
    folder: ScratchFolder
    version: object


class DuckDBSource:
    dialect = "duckdb"

    def __init__(
        self, files: Sequence[Path], databases: Sequence[Database], options: FileOptions
    ) -> None:
        self.loaded = LoadedFiles(options)
        self.tables: list[TableSchema] = []
        self._origins: dict[str, tuple[Database, TableSchema]] = {}
        self._copies: dict[str, _Copy] = {}
        self._shapes: list[object] = []
        self._lock = threading.RLock()
        self.use(files, databases)

    def use(self, files: Sequence[Path], databases: Sequence[Database]) -> None:
        """Hold the tables of these from now on."""
        with self._lock:
            self._files, self._databases = [path.absolute() for path in files], databases
            self.update()

    def update(self) -> None:
        """Read what has changed. A table keeps its name for as long as it is there."""
        with self._lock:
            shapes: list[object] = [
                (database, table.name, [column.name for column in table.columns])
                for database in self._databases
                for table in database.tables
            ]
            are_files_current = self.loaded.is_current(self._files)
            if shapes == self._shapes and are_files_current:
                return
            origins = self._named_database_tables()
            if not are_files_current:
                taken = {*map(str.casefold, origins), *self._other_names()}
                self.loaded = self.loaded.updated(self._files, taken)
            if shapes != self._shapes:
                self._copies = {}
            copied = [TableSchema(name, table.columns) for name, (_, table) in origins.items()]
            self.tables = [*copied, *self.loaded.tables]
            self._origins, self._shapes = origins, shapes

    def tables_of(self, database: Database) -> list[TableSchema]:
        names = {name for name, (owner, _) in self._origins.items() if owner is database}
        return [table for table in self.tables if table.name in names]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        with self._runner(query, seconds) as run:
            return read_rows(run, max_rows, seconds)

    def export(self, query: str, path: Path, seconds: float) -> int:
        with self._runner(query, seconds) as run:
            return export_result(run, path, seconds)

    @contextmanager
    def _runner(self, query: str, seconds: float) -> Iterator[Callable[..., Any]]:
        """A function for a worker, which runs the query on the tables as they are now."""
        with self._lock:
            self.update()
            copies, loaded = self._other_folders(query, seconds), self.loaded
        folder = loaded.folder.path if loaded.folder and loaded.tables else None
        paths = {name: copy.path for name, copy in copies.items()}
        with ScratchFolder() as scratch:
            yield partial(storage.select, folder, scratch, paths, query)

    def folders_for(self, query: str, seconds: float) -> dict[str, ScratchFolder]:
        """Where each table lies that the query uses, for another source that runs it."""
        with self._lock:
            folder, used = self.loaded.folder, tables_used(query, [*self.loaded.tables])
            own = {table.name: folder for table in used if folder}
            return own | self._other_folders(query, seconds)

    def _other_names(self) -> set[str]:
        """Further names that no file's table may take."""
        return set()

    def _other_folders(self, query: str, seconds: float) -> dict[str, ScratchFolder]:
        """Where each table lies that the query uses, and that is not from this source's files."""
        used = tables_used(query, [t for t in self.tables if t.name in self._origins])
        return {table.name: self._fresh_copy(table.name, seconds) for table in used}

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[object]]:
        if table.name in self._origins:
            database, original = self._origins[table.name]
            return database.sample(original, max_rows)
        return self.read(table.select_all(max_rows), max_rows, 5).rows

    def _named_database_tables(self) -> dict[str, tuple[Database, TableSchema]]:
        earlier = {(id(owner), table.name): name for name, (owner, table) in self._origins.items()}
        taken = {table.name.casefold() for table in self.tables}
        return {
            earlier.get((id(database), table.name))
            or storage.unique_name(table.name, database.name, taken): (database, table)
            for database in self._databases
            for table in database.tables
        }

    def _fresh_copy(self, name: str, seconds: float) -> ScratchFolder:
        database, table = self._origins[name]
        version, copy = database.version(), self._copies.get(name)
        is_current = copy and copy.version == version and storage.has_tables(copy.folder.path)
        if version is None or not is_current:
            folder = ScratchFolder()
            with ScratchFolder() as scratch:
                # As long again for DuckDB to read the rows, as for the database to give them.
                run_query(
                    2 * seconds, storage.copy, folder.path, scratch, database, table, name, seconds
                )
            self._copies[name] = _Copy(folder, version)
        return self._copies[name].folder
