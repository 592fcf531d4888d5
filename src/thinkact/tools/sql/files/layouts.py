"""The user's word on where a table lies: which layouts apply to a sheet, and their ranges."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePath

from thinkact.text import one_line
from thinkact.tools.sql.files.sheet import Area, BadFile, Layout

_RANGE = re.compile(r"([A-Z]{1,3})([1-9][0-9]{0,8})?:([A-Z]{1,3})([1-9][0-9]{0,8})?")


def layouts_of_file(layouts: Sequence[Layout], path: Path) -> list[Layout]:
    """Pick the layouts that give the file's name or path, or a pattern that it fits."""
    return [
        layout
        for layout in layouts
        if _names_the_file(layout, path)
        or (PurePath(layout.file).parts and PurePath(_fold(path)).match(_fold(layout.file)))
    ]


def layouts_of_sheet(layouts: Sequence[Layout], sheet: str = "") -> list[Layout]:
    """One layout for each range on the sheet, or else one for the whole sheet, or none.

    What a layout with no range says holds for every range too.
    """
    matching = [item for item in layouts if not item.sheet or _fold(item.sheet) == _fold(sheet)]
    general = [layout for layout in matching if not layout.range]
    ranged = [reduce(_merge, [*general, layout]) for layout in matching if layout.range]
    return ranged or ([reduce(_merge, general)] if general else [])


def names_sheet(layouts: Sequence[Layout], sheet: str) -> bool:
    return any(layout.sheet and _fold(layout.sheet) == _fold(sheet) for layout in layouts)


def check_layouts(layouts: Sequence[Layout], path: Path, sheets: Sequence[str]) -> None:
    """Refuse a layout that cannot be met. One for a pattern may be meant for other files."""
    for layout in layouts:
        if layout.header_row is not None and layout.header_row < 0:
            raise BadFile(f"header_row is {layout.header_row}. Count from 1, or give 0 for none")
        is_found = any(names_sheet([layout], sheet) for sheet in sheets)
        if layout.sheet and not is_found and _names_the_file(layout, path):
            names = one_line(", ".join(map(repr, filter(None, sheets))), 200)
            fix = f"Its sheets are {names}" if names else "Leave out `sheet` for such a file"
            raise BadFile(f"it has no sheet {layout.sheet!r}. {fix}")


def check_no_cells_named(layouts: Sequence[Layout], path: Path) -> None:
    for layout in layouts:
        if (layout.range or layout.header_row is not None) and _names_the_file(layout, path):
            raise BadFile("only a CSV file or a workbook has a header_row or a range. Remove them")


def parse_range(text: str) -> Area:
    """Read A3:F40. Without a row, as in A3:F or A:F, it runs to that end of the sheet."""
    found = _RANGE.fullmatch(re.sub(r"[\s$]", "", text).upper())
    if not found:
        raise BadFile(f"the range {text!r} is not like A3:F40, or A3:F for all further rows")
    left, right = _column_number(found[1]), _column_number(found[3])
    top, bottom = int(found[2] or 1), int(found[4]) if found[4] else None
    if left > right or top > (bottom or top):
        raise BadFile(f"the range {text!r} runs backwards. Give its top left cell first")
    return Area(top - 1, bottom, left - 1, right)


def _column_number(letters: str) -> int:
    return reduce(lambda number, letter: number * 26 + ord(letter) - ord("A") + 1, letters, 0)


def _names_the_file(layout: Layout, path: Path) -> bool:
    named = Path(layout.file).expanduser()
    return _fold(named) == _fold(path.name) or named.resolve() == path.resolve()


def _fold(name: str | Path) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def _merge(earlier: Layout, later: Layout) -> Layout:
    return replace(
        later,
        header_row=earlier.header_row if later.header_row is None else later.header_row,
        leave_out=(*earlier.leave_out, *later.leave_out),
        keep=later.keep or earlier.keep,
    )
