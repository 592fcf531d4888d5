"""How each source was read, as the data that `thinkact data` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from thinkact.errors import SetupError
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.folders.watched_source import WatchedSource
from thinkact.tools.sql.locations import Location, resolve
from thinkact.tools.sql.overrules import unmatched_layouts
from thinkact.tools.sql.sources import check_options
from thinkact.urls import masked_url


def report_on(locations: Sequence[str], options: FileOptions) -> dict[str, Any]:
    """Read the sources as an agent would. One that cannot be read has an error, and no tables."""
    check_options(options)
    places, missing = [], []
    for location in locations:
        try:
            places.append(resolve(location))
        except SetupError as error:
            missing.append(_source(location, [], error))
    source = WatchedSource(places, options, {})
    by_file = source.by_file
    tables: dict[Location, list[TableSchema]] = {
        place: source.tables_of(database) for place, database in source.databases.items()
    }
    tables.update(by_file.items())
    tables.update((place, []) for place in source.unread)
    read = [_source(place, found, source.unread.get(place)) for place, found in tables.items()]
    return {
        "sources": [*read, *missing],
        "combined": [table_report(table) for table in source.tables if table.parts],
        "warnings": unmatched_layouts(options.layouts, by_file),
    }


def _source(
    place: "Location | str", tables: Sequence[TableSchema], error: SetupError | None
) -> dict[str, Any]:
    return {
        "source": _shown(place),
        "error": error and str(error),
        "tables": [table_report(table) for table in tables],
    }


def _shown(place: "Location | str") -> str:
    if not isinstance(place, Path):
        return masked_url(str(place))
    return str(place.relative_to(Path.cwd()) if place.is_relative_to(Path.cwd()) else place)


def table_report(table: TableSchema) -> dict[str, Any]:
    columns = [
        {
            "name": column.name,
            "type": column.type,
            "unit": column.unit,
            "references": column.target_table,
            "caveat": column.caveat,
            "doubt": column.doubt,
        }
        for column in table.columns
    ]
    return {
        "name": table.name,
        "columns": columns,
        **(asdict(table.reading) if table.reading else {}),
        **({"parts": table.parts} if table.parts else {}),
    }
