"""What calamine does not tell of an .xlsx file: errors, zeros in front, outlines and indents."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from thinkact.tools.sql.files.grid import NOT_CALCULATED, Grid

_BLOCK_BYTES = 1 << 20
_PADDED_FORMAT = re.compile("00+")
# Some programs give empty cells the type of an error.
_ERROR = re.compile(rb' t="e"[^>]*(?<!/)>(?!</|<v ?/>)')
_BARE_FORMULA = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_GROUPED_ROW = re.compile(rb'row(?= )(?=[^>]* r="(\d+)")[^>]* outlineLevel="([1-9])"')


def add_details(path: Path, grids: dict[str, Grid]) -> None:
    """Complete the grids. The XML is only searched, since parsing it all is many times slower."""
    try:
        _add_details(path, grids)
    except (ElementTree.ParseError, KeyError, IndexError, TypeError, ValueError):
        # Other programs write styles and parts that openpyxl refuses. The values are all there.
        for grid in grids.values():
            grid.warnings.append("its formats are damaged: a cell with an error is read as empty")


def _add_details(path: Path, grids: dict[str, Grid]) -> None:
    with ZipFile(path) as archive:
        members = _sheet_members(archive)
        if not members:
            return
        styles = _parse(archive, "xl/styles.xml")
        formats = (item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/{*}numFmt"))
        has_padding = any(map(_PADDED_FORMAT.fullmatch, formats))
        indents = _indents(styles)
        incomplete = {}
        for title, grid in grids.items():
            has_blanked_cells = has_padding
            grouped: dict[int, int] = {}
            indented: dict[int, int] = {}
            for xml in _blocks(archive, members.get(title, "")):
                if _ERROR.search(xml) or _BARE_FORMULA.search(xml):
                    has_blanked_cells = True
                if b"outlineLevel=" in xml:
                    grouped |= {int(row): int(level) for row, level in _GROUPED_ROW.findall(xml)}
                if indents and not grouped:
                    indented |= _indented_rows(xml, indents)
            grid.outline_levels = grouped or indented
            if has_blanked_cells:
                incomplete[title] = grid
    if incomplete:
        _fill_in_blanked_cells(path, incomplete)


def _parse(archive: ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else "<none/>")


def _sheet_members(archive: ZipFile) -> dict[str, str]:
    """Find each sheet's file in the archive, by its title."""
    links = _parse(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.get("name", ""): str(PurePosixPath("/xl", targets.get(link, ""))).lstrip("/")
        for sheet in _parse(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _blocks(archive: ZipFile, name: str) -> Iterator[bytes]:
    if name not in archive.namelist():
        return
    with archive.open(name) as member:
        xml = b""
        while block := member.read(_BLOCK_BYTES):
            xml = xml[-500:] + block  # A match can lie across two blocks.
            yield xml


def _indents(styles: ElementTree.Element) -> dict[bytes, int]:
    """By a style's number, how far it indents from the left."""
    return {
        str(number).encode(): int(alignment.get("indent", 0))
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        for alignment in style.iterfind("{*}alignment")
        if re.fullmatch(r"[1-9]\d*", alignment.get("indent", ""))
        and alignment.get("horizontal") != "right"
    }


def _indented_rows(xml: bytes, indents: dict[bytes, int]) -> dict[int, int]:
    """By row number, the indent of its first indented text."""
    cells = re.findall(rb'c r="[A-Z]+(\d+)" s="(%b)" t="[si]' % b"|".join(indents), xml)
    return {int(row): indents[style] for row, style in reversed(cells)}


def _fill_in_blanked_cells(path: Path, grids: dict[str, Grid]) -> None:
    """Add errors, formulas that were never calculated, and the zeros that a format puts first."""
    from openpyxl import load_workbook

    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        closing(load_workbook(file, read_only=True)) as formulas,
        closing(load_workbook(file, read_only=True, data_only=True)) as values,
    ):
        for title, grid in grids.items():
            # A sheet can claim to be far wider than its cells reach.
            width = len(grid.rows[0]) if grid.rows else 1
            rows = (book[title].iter_rows(max_col=width) for book in (formulas, values))
            for row, written, shown in zip(grid.rows, *rows, strict=False):
                for at, (source, cell) in enumerate(zip(written, shown[: len(row)], strict=False)):
                    if cell.data_type == "e":
                        row[at] = cell.value or ""
                    elif source.data_type == "f" and cell.value is None and cell.data_type == "n":
                        row[at] = NOT_CALCULATED
                    elif type(cell.value) is int and _PADDED_FORMAT.fullmatch(cell.number_format):
                        row[at] = str(cell.value).zfill(len(cell.number_format))
