"""The user's word on where a table lies: which layouts apply to a sheet, and their ranges."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePath

from thinkact.tools.sql.files.sheet import Layout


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
