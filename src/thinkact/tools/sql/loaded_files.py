"""The tables of data files in a scratch folder, and reading again only the files that changed."""

import logging
import shutil
import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from thinkact.errors import SetupError
from thinkact.journal.files import journal_file_test
from thinkact.text import one_line
from thinkact.tools.sql import duckdb_storage as storage
from thinkact.tools.sql.catalog import QueryFailed, TableSchema, identifier
from thinkact.tools.sql.files.load import advice_on_size
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.folders.combining import combine
from thinkact.tools.sql.folders.series import Series, find_series
from thinkact.tools.sql.scratch import ScratchFolder
from thinkact.tools.sql.worker import OverLimit, run_limited

log = logging.getLogger("thinkact")
reading_log = logging.getLogger("thinkact.reading")
"""For what the results' notes say too, so that a front end which shows those can leave it out."""

T = TypeVar("T")
Version = tuple[int, int, int] | None

_LOADING_SECONDS = 600
_QUIET_SECONDS = 0.25


@dataclass(frozen=True)
class _File:
    version: Version
    names_to_avoid: frozenset[str]
    """Those that were taken when it was first read, so that it keeps its names if they free up."""
    tables: Sequence[TableSchema] = ()
    problem: str = ""


@dataclass(frozen=True)
class LoadedFiles:
    """Never changed, since a query may be reading its folder: `updated` makes another."""

    options: FileOptions
    folder: ScratchFolder | None = None
    tables: Sequence[TableSchema] = ()
    _files: Mapping[Path, _File] = field(default_factory=dict)
    _combined_names: Mapping[Hashable, str] = field(default_factory=dict)
    load: Callable[..., tuple[list[TableSchema], list[str]]] = storage.load

    @property
    def unread(self) -> dict[Path, str]:
        """Why each of the files that gave no table cannot be read."""
        return {path: file.problem for path, file in self._files.items() if file.problem}

    def tables_of(self, path: Path) -> list[TableSchema]:
        names = {table.name for table in self._files[path].tables}
        return [table for table in self.tables if table.name in names]

    def is_current(self, paths: Sequence[Path]) -> bool:
        versions = {path: file.version for path, file in self._files.items()}
        is_lost = bool(self.tables) and not self._is_on_disk()
        return versions == {path: file_version(path) for path in paths} and not is_lost

    def updated(self, paths: Sequence[Path], taken: Collection[str]) -> "LoadedFiles":
        """The tables of `paths` as they are now. `taken` are the names of other tables."""
        known = {path: self._files[path] for path in paths if path in self._files}
        folder, files = ScratchFolder(), {}
        if self.folder and self._is_on_disk():
            shutil.copytree(self.folder.path, folder.path, dirs_exist_ok=True)
            files = {p: file for p, file in known.items() if file.version == file_version(p)}
            in_worker(_keep_only, folder, _names(files.values()))
        # The files that were here before choose their names first.
        for path in (path for path in {**known, **dict.fromkeys(paths)} if path not in files):
            others = [file for other, file in (known | files).items() if other != path]
            in_use = {*taken, *_names(others), *map(str.casefold, self._combined_names.values())}
            avoided = known[path].names_to_avoid if path in known else frozenset()
            files[path] = self._read(folder, path, in_use | avoided)
            if files[path].problem and storage.has_tables(folder.path):
                in_worker(_keep_only, folder, _names(files.values()))  # Such as a first sheet.
        loaded = replace(self, folder=folder, _files={path: files[path] for path in paths})
        return loaded._with_combined_tables(folder, taken, self._combined_names)

    def _is_on_disk(self) -> bool:
        """Systems clear old temporary files, also those of a server that is still running."""
        return self.folder is not None and storage.has_tables(self.folder.path)

    def _read(self, folder: ScratchFolder, path: Path, taken: set[str]) -> _File:
        stem = path.stem.casefold()
        file = _File(file_version(path), frozenset(name for name in taken if stem in name))
        try:
            if journal_file_test()(path):  # A link can be turned to it at any time.
                raise SetupError("it belongs to a journal of threads")
            if file.version and not path.is_file():  # Opening a pipe could block for ever.
                raise SetupError("it is not an ordinary file")
            tables, warnings = in_worker(self.load, folder, path, self.options, taken)
            # A file that was read before may be a log, which never lies still.
            is_new = self.folder and not (path in self._files and self._files[path].tables)
            if is_new and _is_being_written(path, file.version):
                raise SetupError("it is still being written")
        except OverLimit as error:
            return replace(file, problem=f"it {error}. {advice_on_size(path).rstrip('.')}")
        except (QueryFailed, SetupError) as error:
            return replace(file, problem=cause_of(error, path))
        for warning in warnings:
            reading_log.warning("%s", warning)
        return replace(file, tables=tables)

    def _with_combined_tables(
        self, folder: ScratchFolder, taken: Collection[str], earlier: Mapping[Hashable, str]
    ) -> "LoadedFiles":
        in_use = {*taken, *_names(self._files.values()), *map(str.casefold, earlier.values())}
        by_file = {path: file.tables for path, file in self._files.items()}
        names, combined = {}, []
        for series in find_series(by_file, self.unread):
            if series.members[1:] or series.key in earlier:
                name = earlier.get(series.key) or storage.unique_name(series.name, "all", in_use)
                try:
                    combined.append(in_worker(_combine, folder, replace(series, name=name)))
                    names[series.key] = name
                except QueryFailed as error:
                    log.warning(
                        "The files of %s cannot be one table: %s", name, one_line(str(error))
                    )
        single = [table for tables in by_file.values() for table in tables]
        parts = {name for table in combined for name in table.parts}
        tables = [*combined, *(table for table in single if table.name not in parts)]
        if len(tables) > 1:
            # The links are only hints, so the tables are of use without them.
            with suppress(OverLimit):
                tables = in_worker(storage.link, folder, tables)
        tables += [table for table in single if table.name in parts]
        # Copies, since links and samples are added to them, and hold only until the next change.
        copies = [replace(t, columns=[replace(column) for column in t.columns]) for t in tables]
        return replace(self, tables=copies, _combined_names=names)


def file_version(path: Path) -> Version:
    """Changes whenever the file does. None if it is not there."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size


def cause_of(error: Exception, path: Path) -> str:
    """A reader's message without the file's path, which is not for a model, or our own SQL."""
    message = str(error).partition("\nLINE 1: ")[0]
    message = message.removeprefix(f"Cannot read {path}: ").replace(str(path), path.name)
    return one_line(message).rstrip(".")


def _is_being_written(path: Path, version: Version) -> bool:
    """Half of a CSV file reads as well as the whole, so a new file must first lie still."""
    if version:
        time.sleep(min(max(version[1] / 1e9 + _QUIET_SECONDS - time.time(), 0), _QUIET_SECONDS))
    return file_version(path) != version


def _names(files: Collection[_File]) -> set[str]:
    return {table.name.casefold() for file in files for table in file.tables}


def in_worker(function: Callable[..., T], folder: ScratchFolder, *arguments: Any) -> T:
    with ScratchFolder() as scratch:
        return run_limited(_LOADING_SECONDS, function, folder.path, scratch, *arguments)


def _keep_only(folder: Path, scratch: Path, names: Collection[str]) -> None:
    """Drop every view, and every table but these."""
    with storage.open_tables(folder, scratch) as duck:
        listed = duck.execute("SELECT table_name, table_type FROM information_schema.tables")
        for name, kind in listed.fetchall():
            if kind == "VIEW" or name.casefold() not in names:
                duck.execute(f"DROP {kind.removeprefix('BASE ')} {identifier(name)}")


def _combine(folder: Path, scratch: Path, series: Series) -> TableSchema:
    with storage.open_tables(folder, scratch) as duck:
        return combine(duck, series)
