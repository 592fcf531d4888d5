"""From the user's paths and URLs to one source of tables."""

import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from thinkact.errors import SetupError
from thinkact.text import without_secrets
from thinkact.tools.sql.catalog import Database, Source
from thinkact.tools.sql.files.sheet import Hints
from thinkact.tools.sql.postgres import Postgres
from thinkact.tools.sql.server import Server
from thinkact.tools.sql.sqlite import HEADER, SqliteFile

_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def open_sources(
    locations: Sequence[str | os.PathLike[str]], hints: Hints
) -> tuple[Source, list[Database]]:
    """What answers queries, and the databases among the locations."""
    _check(hints)
    places = [place for each in locations for place in _places(os.fspath(each))]
    if not places:
        raise SetupError("Give at least one database or data file.")
    files: list[Path] = []
    databases: list[Database] = []
    for place in dict.fromkeys(places):
        if isinstance(place, sa.URL):
            is_postgres = place.get_backend_name() in ("postgres", "postgresql")
            databases.append(Postgres(place) if is_postgres else Server(place))
        elif _is_sqlite(place):
            databases.append(SqliteFile(place))
        else:
            files.append(place)
    if not files and len(databases) == 1 and isinstance(databases[0], SqliteFile | Postgres):
        return databases[0], databases
    from thinkact.tools.sql.workbench import Workbench

    return Workbench(files, databases, hints), databases


def _check(hints: Hints) -> None:
    if hints.dates not in (None, "day-first", "month-first"):
        raise SetupError(f"Dates are day-first or month-first, not {hints.dates!r}.")
    if hints.decimal not in (None, "point", "comma"):
        raise SetupError(f"The decimal mark is point or comma, not {hints.decimal!r}.")
    try:
        codecs.lookup(hints.encoding or "utf-8")
    except LookupError:
        raise SetupError(f"Unknown encoding {hints.encoding!r}. Try cp1251 or gb18030.") from None


def _places(location: str) -> list[Path | sa.URL]:
    if re.match(r"(https?|ftp|s3|gs)://", location):
        raise SetupError(
            f"Data is not downloaded. Save {without_secrets(location)} as a file first."
        )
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
    return [*_files_in(path)] if path.is_dir() else [path]


def _files_in(folder: Path) -> list[Path]:
    from thinkact.tools.sql.files.load import SUFFIXES

    found = [
        each
        for each in sorted(folder.iterdir())
        # Excel leaves a lock file named ~$… beside each open workbook.
        if each.suffix.lower() in SUFFIXES + _SQLITE_SUFFIXES
        and not each.name.startswith(("~$", "."))
    ]
    if not found:
        raise SetupError(f"The folder {folder} has no databases or data files.")
    return found


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        raise SetupError(f"{path} is not an ordinary file. Save its data to a file first.")
    try:
        with path.open("rb") as file:
            return file.read(len(HEADER)) == HEADER or path.suffix.lower() in _SQLITE_SUFFIXES
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
