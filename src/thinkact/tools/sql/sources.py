"""From the user's paths and URLs to one source of tables."""

import logging
import os
from collections.abc import Sequence

from thinkact.errors import SetupError
from thinkact.tools.sql.catalog import Database, Source
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.locations import as_source, is_folder, open_database, resolve
from thinkact.tools.sql.overrules import unmatched_layouts

log = logging.getLogger("thinkact")


def open_sources(
    locations: Sequence[str | os.PathLike[str]], options: FileOptions
) -> tuple[Source, list[Database]]:
    """Open the source that runs queries, and list the databases among the locations."""
    check_options(options)
    places = list(dict.fromkeys(resolve(os.fspath(location)) for location in locations))
    if not places:
        raise SetupError("Give at least one database or data file.")
    named = [place for place in places if not is_folder(place)]
    databases = {place: found for place in named if (found := open_database(place))}
    source = as_source([*databases.values()]) if len(databases) == len(places) else None
    if source:
        for warning in unmatched_layouts(options.layouts, {}):
            log.warning("%s", warning)
        return source, [*databases.values()]
    from thinkact.tools.sql.folders.watched_source import WatchedSource

    watched = WatchedSource(places, options, databases)
    # A bad file in a folder does not stop the others, so that a restart fares as a running agent.
    for place, error in watched.unread.items():
        if place in named or not watched.tables:
            raise error
    for problem in (*watched.unread.values(), *unmatched_layouts(options.layouts, watched.by_file)):
        log.warning("%s", problem)
    return watched, [*watched.databases.values()]


def check_options(options: FileOptions) -> None:
    if options.dates not in (None, "day-first", "month-first"):
        raise SetupError(f"Dates are day-first or month-first, not {options.dates!r}.")
    if options.decimal not in (None, "point", "comma"):
        raise SetupError(f"The decimal mark is point or comma, not {options.decimal!r}.")
    try:
        "a".encode(options.encoding or "utf-8")
    except (LookupError, ValueError):
        raise SetupError(f"Unknown encoding {options.encoding!r}. Try cp1251 or gb18030.") from None
