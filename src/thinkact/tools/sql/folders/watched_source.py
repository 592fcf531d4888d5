"""A source that follows its files and folders, as files appear, change and leave."""

import logging
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thinkact.errors import SetupError
from thinkact.tools.sql.catalog import Database, Rows, Source, TableSchema
from thinkact.tools.sql.duckdb_source import DuckDBSource
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.loaded_files import cause_of, file_version
from thinkact.tools.sql.locations import Location, as_source, files_in, listing, open_database

log = logging.getLogger("thinkact")


class WatchedSource:
    """Passes each query to DuckDB, or to the database while that is all that there is."""

    def __init__(
        self, places: Sequence[Location], options: FileOptions, opened: Mapping[Location, Database]
    ) -> None:
        """`opened` has the databases among `places` that are open already."""
        self._working_folder = Path.cwd()
        self._places = places
        self._folders = {p: p.absolute() for p in places if isinstance(p, Path) and p.is_dir()}
        self._lock = threading.Lock()
        self._listed: object = None
        self._files: list[Path] = []
        self._duckdb = DuckDBSource([], [], options)
        self.engine: Source = self._duckdb
        self._unopened: dict[Location, SetupError] = {}
        self.databases = dict(opened)
        self.unread: dict[Location, SetupError] = {}
        """The error of each file or database that gives no tables."""
        self._update()

    @property
    def by_file(self) -> dict[Path, list[TableSchema]]:
        return {p: self._duckdb.loaded.tables_of(self._working_folder / p) for p in self._files}

    def tables_of(self, database: Database) -> list[TableSchema]:
        return self._duckdb.tables_of(database) if self.engine is self._duckdb else self.tables

    def update(self) -> None:
        """Bring `tables` up to date, and warn of each file that has turned out unreadable."""
        with self._lock:
            known = set(map(str, self.unread.values()))
            self._update()
            for error in self.unread.values():
                if str(error) not in known:
                    log.warning("%s", error)

    def unread_files(self) -> list[str]:
        """A line for the model on each file that cannot be read."""
        return [
            f"the file {place.name!r} cannot be read: {cause_of(error, place)}"
            for place, error in self.unread.items()
            if isinstance(place, Path)
        ]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        self.update()
        return self.engine.read(query, max_rows, seconds)

    def export(self, query: str, path: Path, seconds: float) -> int:
        self.update()
        return self.engine.export(query, path, seconds)

    def sample(self, table: TableSchema, max_rows: int) -> Sequence[Sequence[Any]]:
        return self.engine.sample(table, max_rows)

    def _update(self) -> None:
        in_folders = (path for folder in self._folders.values() for path in listing(folder))
        if (listed := {path: file_version(path) for path in in_folders}) != self._listed:
            self._open_all()
            self._listed = listed
        self._duckdb.update()
        self.dialect, self.tables = self.engine.dialect, self.engine.tables
        causes = self._duckdb.loaded.unread
        self.unread = self._unopened | {
            path: SetupError(f"Cannot read {path}: {cause}.")
            for path in (self._files if causes else ())
            if (cause := causes.get(self._working_folder / path))
        }

    def _open_all(self) -> None:
        """Tell the databases from the data files, and choose what runs the queries."""
        places: list[Location] = []
        for place in self._places:
            folder = self._folders.get(place) if isinstance(place, Path) else None
            places += files_in(folder) if folder else [place]
        files: dict[Path, Path] = {}
        databases: dict[Location, Database] = {}
        self._unopened = {}
        for place in dict.fromkeys(places):
            whole = self._working_folder / place if isinstance(place, Path) else place
            try:
                # A data file never becomes a database, since a link can be turned to a journal.
                is_known_file = place in self._files
                if not is_known_file and (
                    database := self.databases.get(place) or open_database(whole)
                ):
                    databases[place] = database
                elif isinstance(place, Path):
                    files.setdefault(self._working_folder / place, place)
            except SetupError as error:
                self._unopened[place] = error
        alone = None if files else as_source([*databases.values()])
        self._duckdb.use([*files], [] if alone else [*databases.values()])
        self._files, self.databases = [*files.values()], databases
        self.engine = alone or self._duckdb
