"""From the user's paths and URLs to one source of tables."""

import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from thinkact.errors import SetupError
from thinkact.journal.files import SQLITE_HEADER, journal_file_test
from thinkact.tools.sql.catalog import Database, Source
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.mysql import MySQL, is_for_pymysql
from thinkact.tools.sql.postgres import Postgres
from thinkact.tools.sql.sqlalchemy_database import SQLAlchemyDatabase
from thinkact.tools.sql.sqlite import SqliteFile
from thinkact.urls import masked_url

_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def open_sources(
    locations: Sequence[str | os.PathLike[str]], options: FileOptions
) -> tuple[Source, list[Database]]:
    """Open the source that runs queries, and list the databases among the locations."""
    _check_options(options)
    resolved = [found for location in locations for found in _resolve(os.fspath(location))]
    if not resolved:
        raise SetupError("Give at least one database or data file.")
    files: list[Path] = []
    databases: list[Database] = []
    for location in dict.fromkeys(resolved):
        if isinstance(location, sa.URL) and is_for_pymysql(location):
            databases.append(MySQL(location))
        elif isinstance(location, sa.URL):
            is_postgres = location.get_backend_name() in ("postgres", "postgresql")
            databases.append(Postgres(location) if is_postgres else SQLAlchemyDatabase(location))
        elif _is_sqlite(location):
            databases.append(SqliteFile(location))
        else:
            files.append(location)
    alone = databases[0] if len(databases) == 1 and not files else None
    if isinstance(alone, SqliteFile | Postgres | MySQL) and not reaches_journal(alone):
        return alone, databases
    from thinkact.tools.sql.duckdb_source import DuckDBSource

    return DuckDBSource(files, databases, options), databases


def reaches_journal(database: Database) -> bool:
    """Whether SQL that ran in the database could read or change a journal's threads."""
    return isinstance(database, Postgres) and database.reaches_journal


def _check_options(options: FileOptions) -> None:
    if options.dates not in (None, "day-first", "month-first"):
        raise SetupError(f"Dates are day-first or month-first, not {options.dates!r}.")
    if options.decimal not in (None, "point", "comma"):
        raise SetupError(f"The decimal mark is point or comma, not {options.decimal!r}.")
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise SetupError(f"Unknown encoding {options.encoding!r}. Try cp1251 or gb18030.") from None


def _resolve(location: str) -> list[Path | sa.URL]:
    """The database URL, the file or the folder's files that a location stands for."""
    if re.match(r"(https?|ftp|s3|gs)://", location):
        raise SetupError(f"Data is not downloaded. Save {masked_url(location)} as a file first.")
    if "://" in location:
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            raise SetupError(
                "The database URL is malformed. Write it as postgresql://USER@HOST:PORT/NAME."
            ) from None
        if url.get_backend_name() != "sqlite":
            return [url]
        location = url.database or ":memory:"
    path = Path(location).expanduser()
    if not path.exists():
        raise SetupError(f"There is no file {path}. Check the path given to --data.")
    if journal_file_test()(path):
        raise SetupError(
            f"{path} belongs to a journal of threads, which no tool may reach. "
            "Keep the data and the journal in separate files."
        )
    return [*_files_in(path)] if path.is_dir() else [path]


def _files_in(folder: Path) -> list[Path]:
    from thinkact.tools.sql.files.load import SUFFIXES

    is_journal_file = journal_file_test()
    found = [
        path
        for path in sorted(folder.iterdir())
        # Excel leaves a lock file named ~$… beside each open workbook.
        if path.suffix.lower() in SUFFIXES + _SQLITE_SUFFIXES
        and not path.name.startswith(("~$", "."))
        and not is_journal_file(path)
    ]
    if not found:
        raise SetupError(f"The folder {folder} has no databases or data files.")
    return found


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        raise SetupError(f"{path} is not an ordinary file. Save its data to a file first.")
    try:
        with path.open("rb") as file:
            return (
                file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
                or path.suffix.lower() in _SQLITE_SUFFIXES
            )
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
