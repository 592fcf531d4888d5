"""Checking what the user says of a file's layout, as `[[files]]` tables or `sql_tools(files=)`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from thinkact.errors import SetupError
from thinkact.text import suggest
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.files.layouts import layouts_of_file, layouts_of_sheet, parse_range
from thinkact.tools.sql.files.sheet import BadFile, Layout


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _is_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(type(row) is int and row > 0 for row in value)


def _is_range(value: Any) -> bool:
    try:
        return isinstance(value, str) and bool(parse_range(value))
    except BadFile:
        return False


_KEYS = {
    "file": (_is_text, 'a file\'s name, path or pattern, such as "sales-*.csv"'),
    "sheet": (_is_text, 'a sheet\'s name, in quotes, such as "2024"'),
    "header_row": (lambda row: type(row) is int and row >= 0, "a row's number, or 0 for none"),
    "range": (_is_range, 'from the top left cell to the bottom right, such as "A3:F40" or "A3:F"'),
    "leave_out": (_is_rows, "a list of row numbers from 1, such as [12, 30]"),
    "keep": (lambda rows: rows == "all" or _is_rows(rows), 'a list of row numbers, or "all"'),
}


def parse_layouts(entries: Any) -> tuple[Layout, ...]:
    """Check the user's entries, each a mapping with the fields of `Layout`."""
    if not isinstance(entries, list | tuple) or not all(isinstance(e, Mapping) for e in entries):
        raise SetupError(
            "The setting files is a list of tables, each under [[files]] with two pairs of "
            "brackets. The files to query are given as data."
        )
    return tuple(_parse(entry, number) for number, entry in enumerate(entries, 1))


def _parse(entry: Mapping[str, Any], number: int) -> Layout:
    def wrong(problem: str) -> SetupError:
        which = f"for {entry['file']!r}" if _is_text(entry.get("file")) else f"number {number}"
        return SetupError(f"The [[files]] entry {which} is wrong: {problem}.")

    for key, value in entry.items():
        if key not in _KEYS:
            raise wrong(
                f"it has the unknown key {key!r}{suggest(str(key), list(_KEYS))}. It takes "
                f"{', '.join(_KEYS)}; any other setting goes above the first [[files]]"
            )
        is_valid, expected = _KEYS[key]
        if not is_valid(value):
            raise wrong(f"{key} is {expected}, not {value!r}")
    if "file" not in entry:
        raise wrong(f"it needs file, {_KEYS['file'][1]}")
    keep = entry.get("keep", ())
    layout = Layout(
        entry["file"],
        entry.get("sheet"),
        entry.get("header_row"),
        entry.get("range"),
        tuple(entry.get("leave_out", ())),
        "all" if keep == "all" else tuple(keep),
    )
    if both := set(layout.leave_out).intersection(layout.keep):
        raise wrong(f"row {min(both)} is in both leave_out and keep")
    if layout.header_row and layout.range:
        area = parse_range(layout.range)
        if area.bottom and layout.header_row > area.bottom:
            raise wrong(f"header_row counts from the file's first row, and is below {area}")
    return layout


def unmatched_layouts(
    layouts: Iterable[Layout], tables: Mapping[Path, Sequence[TableSchema]]
) -> list[str]:
    """A warning for each layout that has no effect on these files' tables."""
    warnings = []
    for layout in layouts:
        paths = [path for path in tables if layouts_of_file([layout], path)]
        sheets = {t.reading.sheet for path in paths for t in tables[path] if t.reading}
        entry = f"The [[files]] entry for {layout.file!r}"
        if not paths:
            nearest = suggest(Path(layout.file).name, [path.name for path in tables])
            warnings.append(f"{entry} matches none of the data files{nearest}.")
        elif sheets and not any(layouts_of_sheet([layout], sheet) for sheet in sheets):
            nearest = suggest(layout.sheet or "", sorted(sheets))
            warnings.append(f"{entry} matches no sheet: none is named {layout.sheet!r}{nearest}.")
    return warnings
