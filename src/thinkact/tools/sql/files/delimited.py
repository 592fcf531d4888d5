"""Loading CSV, TSV and their relatives."""

import csv
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from io import TextIOWrapper
from pathlib import Path

import duckdb

from thinkact.text import counted, one_line
from thinkact.tools.encodings import detect_encoding
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.files.cell_kinds import cell_kind, filled
from thinkact.tools.sql.files.csv_records import Records
from thinkact.tools.sql.files.sheet import (
    MAX_LINE_LENGTH,
    Area,
    BadFile,
    FileOptions,
    Layout,
    Row,
    Sheet,
    new_file,
    text_rows,
)
from thinkact.tools.sql.files.split import may_be_header
from thinkact.tools.sql.files.tables import Place, places, read_head, without_page_headers


@contextmanager
def open_text(path: Path, options: FileOptions, warnings: list[str]) -> Iterator[TextIOWrapper]:
    """Open a file in its own encoding, with any line ends. A byte order mark beats the option."""
    with path.open("rb") as raw:
        encoding = detect_encoding(raw)
    if options.encoding and encoding not in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = options.encoding
    elif encoding is None:
        raise BadFile("it is not text. Give a SQLite, CSV, TSV, Excel, JSON Lines or Parquet file")
    elif not encoding.startswith("utf-8"):
        warnings.append(options.guessed(encoding))
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise BadFile(
            f"line {line} is not valid {encoding}. "
            f"Mend it, or name the encoding with {options.called('encoding')}"
        ) from None


def load_delimited(
    path: Path,
    options: FileOptions,
    layouts: Sequence[Layout],
    scratch: Path,
    convert: Callable[[list[Sheet]], list[TableSchema]],
) -> list[TableSchema]:
    """Let DuckDB parse the rows, which is fast. If it cannot, mend or part them in Python first."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    warnings: list[str] = []
    with open_text(path, options, warnings) as file:
        records = Records(file)
        found = places(records.sampled_from, layouts)
        if len(found) == 1 and found[0].area.right is None:
            sheet, page_header = _read_head(records, found[0], warnings)
            if not page_header and not records.has_spaced_quotes:
                _leave_to_duckdb(path, records, sheet, scratch)
                with suppress(duckdb.InvalidInputException):
                    [table] = convert([sheet])
                    if not (_has_stray_text(table, records) and _has_later_header(records, sheet)):
                        return [table]
            is_alone = not _has_later_header(records, sheet)
        else:
            is_alone = records.is_all_sampled
        found = found if is_alone else places(records.rows_from, layouts)
        return convert([_stored(records, place, warnings, scratch) for place in found])


def _read_head(
    records: Records, place: Place, warnings: list[str]
) -> tuple[Sheet, set[tuple[str, ...]]]:
    sheet, page_header = read_head(records.rows_from, place)
    sheet.separator, sheet.warnings = records.separator, warnings + sheet.warnings
    return sheet, page_header


def _leave_to_duckdb(path: Path, records: Records, sheet: Sheet, scratch: Path) -> None:
    """Make the file itself the sheet's source, or else a copy of its rows in UTF-8."""
    skipped = records.seek(sheet.first_row)
    is_utf8 = records.file.encoding in ("utf-8", "utf-8-sig")
    # After a stray quote in the header, DuckDB finds no rows and reports no error.
    in_place = skipped == 1 and is_utf8 and _is_well_formed(records.first_line, records.separator)
    if not in_place:
        with new_file(scratch) as copy:
            shutil.copyfileobj(records.file, copy)
        path = Path(copy.name)
    sheet.source = text_rows(path, len(sheet.names), records.separator, has_header=in_place)
    # DuckDB skips an empty line, unless that could be a row of one empty cell.
    sheet.row_numbers = lambda: [
        number
        for number, row in enumerate(records.rows_from(sheet.first_row), sheet.first_row + 1)
        if row or len(sheet.names) == 1
    ]
    if records.is_all_sampled:
        last = max(at for at, row in enumerate(records.sample, 1) if any(row))
        sheet.area = replace(sheet.area, bottom=last)


def _is_well_formed(line: str, separator: str) -> bool:
    try:
        return bool(list(csv.reader([line], delimiter=separator, strict=True)))
    except csv.Error:
        return False


def _has_stray_text(table: TableSchema, records: Records) -> bool:
    """Whether a column that began with numbers or dates has more, as a second table would add."""
    if any(column.caveat for column in table.columns):
        return True
    cells = zip(table.columns, records.sample[-1], strict=False)
    return any(
        column.type == "TEXT" and cell_kind(cell) in ("number", "date") for column, cell in cells
    )


def _has_later_header(records: Records, sheet: Sheet) -> bool:
    """Look quickly for a header after an empty line, in a file that goes on past its sample."""
    if records.is_all_sampled:
        return False
    records.seek(sheet.first_row)
    blank, is_in_gap = f'{records.separator}" \n', False
    for line in records.file:
        if not line.strip(blank):
            is_in_gap = True
        elif is_in_gap:
            row = next(csv.reader([line], delimiter=records.separator))
            if may_be_header(row):
                return True
            is_in_gap = filled(row) < 2
    return False


def _stored(records: Records, place: Place, warnings: list[str], scratch: Path) -> Sheet:
    sheet, page_header = _read_head(records, place, warnings)
    rows = _padded_rows(records, replace(place.area, top=sheet.first_row), sheet)
    sheet.store(without_page_headers(rows, page_header), scratch)
    return sheet


def _padded_rows(records: Records, area: Area, sheet: Sheet) -> Iterator[Row]:
    """Give every row the header's width. A row with more cells is an error."""
    separator, width = sheet.separator, len(sheet.names)
    short, last = [], area.top
    for number, row in enumerate(area.cells(partial(records.rows_from, strict=True)), area.top + 1):
        if len(row) > width and "".join(row[width:]).strip():
            raise BadFile(
                f"line {records.line} has {len(row)} cells, and the header has {width}: "
                f"{one_line(separator.join(row), 60)!r}. "
                f"Put quotes round any value that holds {separator!r}"
            )
        if area.left + len(row) < (sheet.area.right or 0) and "".join(row[1:]).strip():
            short.append(records.line)
        if any(row):
            last = number
        yield row if len(row) == width else [*row[:width], *[""] * (width - len(row))]
    sheet.area = replace(sheet.area, bottom=last)
    if short:
        sheet.warnings.append(
            f"{counted(len(short), 'row')} with too few cells, first at line {short[0]}: "
            "the missing cells are read as empty"
        )
