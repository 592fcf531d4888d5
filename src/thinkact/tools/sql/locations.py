"""What the user's paths and URLs stand for: databases, data files and folders of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from thinkact.errors import SetupError
from thinkact.journal.files import SQLITE_HEADER, journal_file_test
from thinkact.tools.sql.catalog import Database, Source
from thinkact.tools.sql.databases.sqlite import SqliteFile
from thinkact.urls import masked_url

if TYPE_CHECKING:
    from sqlalchemy import URL  # Slow to import, and only servers need it.

Location: TypeAlias = "Path | URL"

SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def open_database(location: Location) -> Database | None:
    """None for a data file."""
    if isinstance(location, Path):
        return SqliteFile(location) if is_sqlite(location) else None
    from thinkact.tools.sql.databases.mysql import MySQL, is_for_pymysql
    from thinkact.tools.sql.databases.postgres import Postgres
    from thinkact.tools.sql.databases.sqlalchemy_database import SQLAlchemyDatabase

    if is_for_pymysql(location):
        return MySQL(location)
    is_postgres = location.get_backend_name() in ("postgres", "postgresql")
    return Postgres(location) if is_postgres else SQLAlchemyDatabase(location)


def as_source(databases: Sequence[Database]) -> Source | None:
    """The one database, if it is alone and can safely run the model's queries itself."""
    if len(databases) == 1 and hasattr(databases[0], "read") and not reaches_journal(databases[0]):
        return cast(Source, databases[0])
    return None


def reaches_journal(database: Database) -> bool:
    """Whether SQL that ran in the database could read or change a journal's threads."""
    return getattr(database, "reaches_journal", False)


def resolve(location: str) -> Location:
    """The database URL, the file or the folder that a location stands for."""
    if re.match(r"(https?|ftp|s3|gs)://", location):
        raise SetupError(f"Data is not downloaded. Save {masked_url(location)} as a file first.")
    if "://" in location:
        import sqlalchemy as sa

        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            raise SetupError(
                "The database URL is malformed. Write it as postgresql://USER@HOST:PORT/NAME."
            ) from None
        if url.get_backend_name() != "sqlite":
            return url
        location = url.database or ":memory:"
    path = Path(location).expanduser()
    if not path.exists():
        raise SetupError(f"There is no file {path}. Check the path given to --data.")
    if journal_file_test()(path):
        raise SetupError(
            f"{path} belongs to a journal of threads, which no tool may reach. "
            "Keep the data and the journal in separate files."
        )
    if path.is_dir() and not os.access(path, os.R_OK):
        raise SetupError(f"Cannot read {path}: Permission denied.")
    if path.is_dir() and not files_in(path):
        raise SetupError(f"The folder {path} has no databases or data files.")
    return path


def is_folder(location: Location) -> bool:
    return isinstance(location, Path) and location.is_dir()


def listing(folder: Path) -> list[Path]:
    """All that is in the folder, which is nothing while it is gone or out of reach."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def files_in(folder: Path) -> list[Path]:
    from thinkact.tools.sql.files.load import SUFFIXES

    is_journal_file = journal_file_test()
    return [
        path
        for path in listing(folder)
        # Excel leaves a lock file named ~$… beside each open workbook.
        if path.suffix.lower() in SUFFIXES + SQLITE_SUFFIXES
        and not path.name.startswith(("~$", "."))
        and not is_journal_file(path)
    ]


def is_sqlite(path: Path) -> bool:
    if not path.is_file():
        raise SetupError(f"{path} is not an ordinary file. Save its data to a file first.")
    try:
        with path.open("rb") as file:
            return (
                file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
                or path.suffix.lower() in SQLITE_SUFFIXES
            )
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
