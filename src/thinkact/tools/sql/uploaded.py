"""Uploaded data files as tables, beside the tables that all threads share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from thinkact.tools.sql import duckdb_storage as storage
from thinkact.tools.sql.catalog import (
    ChangingSource,
    Database,
    QueryFailed,
    Reading,
    Source,
    TableSchema,
    identifier,
)
from thinkact.tools.sql.databases.sqlite import SqliteFile
from thinkact.tools.sql.duckdb_source import DuckDBSource
from thinkact.tools.sql.files.load import load_file
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.folders.watched_source import WatchedSource
from thinkact.tools.sql.loaded_files import LoadedFiles, in_worker
from thinkact.tools.sql.locations import is_sqlite
from thinkact.tools.sql.scratch import ScratchFolder

_COPYING_SECONDS = 120


@dataclass(frozen=True)
class UploadedFile:
    options: FileOptions
    table_names: Mapping[str, str]
    """By the name that each table would have alone. They hold whatever files come and go."""


class UploadedSource(DuckDBSource):
    """The tables of one thread's files. A query can join them with those of `shared`."""

    def __init__(self, files: Mapping[Path, UploadedFile], shared: Source | None) -> None:
        self._shared = shared
        self._copier = self._beside = DuckDBSource([], [], FileOptions())
        super().__init__([], [], FileOptions())
        self.loaded = LoadedFiles(FileOptions(), load=partial(_load_again, dict(files)))
        self.use([*files], [])

    def update(self) -> None:
        with self._lock:
            self._beside = self._shared_in_duckdb()
            super().update()
            own = {table.name.casefold() for table in self.loaded.tables}
            shared = (table for table in self._beside.tables if table.name.casefold() not in own)
            self.tables = [*self.loaded.tables, *shared]

    def unread_files(self) -> list[str]:
        unread = self.loaded.unread.items()
        lines = [f"the file {path.name!r} cannot be read: {why}" for path, why in unread]
        if isinstance(self._shared, ChangingSource):
            lines += self._shared.unread_files()
        return lines

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[object]]:
        if table in self.loaded.tables:
            return super().sample(table, max_rows)
        return self._beside.sample(table, max_rows)

    def remove_copies(self) -> None:
        if folder := self.loaded.folder:
            folder.remove()

    def _other_names(self) -> set[str]:
        return {table.name.casefold() for table in self._beside.tables}

    def _other_folders(self, query: str, seconds: float) -> dict[str, ScratchFolder]:
        shown = {table.name for table in self.tables[len(self.loaded.tables) :]}
        used = self._beside.folders_for(query, seconds)
        return {name: folder for name, folder in used.items() if name in shown}

    def _shared_in_duckdb(self) -> DuckDBSource:
        """The shared files are not read again: a query attaches the tables that they gave."""
        engine = self._shared
        if isinstance(engine, WatchedSource):
            engine.update()
            engine = engine.engine
        if isinstance(engine, DuckDBSource):
            return engine
        self._copier.use([], [cast(Database, engine)] if engine else [])
        return self._copier


def read_upload(
    path: Path, options: FileOptions, taken: Collection[str]
) -> tuple[list[TableSchema], dict[str, str]]:
    """Read a new file once. Returns its tables, and its `table_names`, which avoid `taken`."""
    folder, in_use = ScratchFolder(), set(map(str.casefold, taken))
    with folder:
        return in_worker(_load, folder, path, UploadedFile(options, {}), in_use)


def _load_again(
    files: Mapping[Path, UploadedFile],
    folder: Path,
    scratch: Path,
    path: Path,
    _shared_options: FileOptions,
    taken: set[str],
) -> tuple[list[TableSchema], list[str]]:
    """As `storage.load`, but with no warnings: they quote the file, and would go to the log."""
    return _load(folder, scratch, path, files[path], taken)[0], []


def _load(
    folder: Path, scratch: Path, path: Path, file: UploadedFile, taken: set[str]
) -> tuple[list[TableSchema], dict[str, str]]:
    names: dict[str, str] = {}

    def name_for(wanted: str) -> str:
        name = storage.unique_name(file.table_names.get(wanted, wanted), "uploaded", taken)
        names.setdefault(wanted, name)
        return name

    if not is_sqlite(path):
        with storage.open_tables(folder, scratch) as duck:
            return load_file(duck, path, file.options, scratch, name_for)[0], names
    # Copied whole, so that a stranger's database is only ever opened in a worker.
    database = SqliteFile(path)
    if not database.tables:
        raise QueryFailed("it has no tables")
    tables = [_copied(folder, scratch, database, t, name_for(t.name)) for t in database.tables]
    by_sql_name = {old.sql_name: new for old, new in zip(database.tables, tables, strict=True)}
    for column in (column for table in tables for column in table.columns):
        if target := by_sql_name.get(column.target_table):
            column.refer_to(target.name, column.target_column)
    return tables, names


def _copied(
    folder: Path, scratch: Path, database: SqliteFile, table: TableSchema, name: str
) -> TableSchema:
    storage.copy(folder, scratch, database, table, name, _COPYING_SECONDS)
    with storage.open_tables(folder, scratch) as duck:
        [(rows,)] = duck.execute(f"SELECT count(*) FROM main.{identifier(name)}").fetchall()
    return replace(table, name=name, reading=Reading(database.path.name, rows=rows))
