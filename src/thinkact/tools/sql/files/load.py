"""Loading a data file of any kind into DuckDB."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from thinkact.errors import SetupError
from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import Column, Reading, TableSchema, identifier, quoted
from thinkact.tools.sql.files.convert import Conversion
from thinkact.tools.sql.files.delimited import load_delimited
from thinkact.tools.sql.files.excel import read_workbook
from thinkact.tools.sql.files.json_lines import read_json
from thinkact.tools.sql.files.layouts import layouts_of_file, layouts_of_sheet
from thinkact.tools.sql.files.sheet import BadFile, FileOptions, Sheet, file_literal

_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES, ".parquet", *_JSON)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TITLE_LENGTH = 200
_MARKUP = (b"<?xml", b"<html", b"<!doc")


def load_file(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    options: FileOptions,
    scratch: Path,
    name_for: Callable[[str], str],
) -> tuple[list[TableSchema], list[str]]:
    """Make a table of the file, or one of each sheet, and list the warnings for the user.

    `name_for` turns a name into a free one.
    """
    warnings: list[str] = []
    layouts = layouts_of_file(options.layouts, path)

    def convert(name: str, sheet: Sheet) -> TableSchema:
        sheet.layout = next(iter(layouts_of_sheet(layouts, sheet.sheet_name)), None)
        table = Conversion(database, name, sheet, options).run()
        table.reading = _reading(table, sheet, path)
        warnings.extend(_warnings(sheet, path))
        return table

    def tables(start: bytes) -> list[TableSchema]:
        if start.startswith(_WORKBOOKS):
            sheets = read_workbook(path, scratch)
            return [
                convert(name_for(_table_name(path, title, sheets)), sheet)
                for title, sheet in sheets.items()
            ]
        if path.suffix.lower() in _JSON:
            named = read_json(path, options, scratch).items()
            return [convert(name_for(name), sheet) for name, sheet in named]
        name = name_for(path.stem)
        if start.startswith(b"PAR1"):
            return [_load_parquet(database, path, name)]
        if start.lstrip(b"\xef\xbb\xbf \r\n").lower().startswith(_MARKUP):
            raise BadFile("it is a web page or XML. Open it in a spreadsheet and save it as .xlsx")
        return [load_delimited(path, options, scratch, partial(convert, name))]

    try:
        with path.open("rb") as file:
            start = file.read(512)
        return tables(start), warnings
    except (BadFile, OSError) as error:
        cause = getattr(error, "strerror", None) or one_line(str(error)).rstrip(".")
        raise SetupError(f"Cannot read {path}: {cause}.") from None


def advice_on_size(path: Path) -> str:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return "Delete any stray cells far from the table, or save it as CSV."
    if path.suffix.lower() == ".json":
        return "Save it as JSON Lines."
    return "Leave out its longest values, or some of its columns."


def _reading(table: TableSchema, sheet: Sheet, path: Path) -> Reading:
    """Complete what the conversion tells of the rows with where the table lies."""
    reading = table.reading or Reading()
    # These go only with the results that use their column.
    of_columns = {
        f"{quoted(column.name)} {note}"
        for column in table.columns
        for note in (column.caveat, column.doubt)
    }
    notes = [*reading.notes, *(note for note in sheet.warnings if note not in of_columns)]
    return replace(
        reading,
        file=path.name,
        sheet=sheet.sheet_name,
        title=_title(sheet.titles),
        header_rows=sheet.header_rows,
        range=str(sheet.area) if sheet.area.right else "",
        notes=list(dict.fromkeys(notes)),
    )


def _title(lines: list[str]) -> str:
    """Join the lines. If they are long, keep the first and the last, where a unit mostly is."""
    whole = "; ".join(lines)
    if len(whole) <= _TITLE_LENGTH:
        return whole
    half = _TITLE_LENGTH // 2
    return f"{whole[:half]}…{whole[1 - half :]}"


def _warnings(sheet: Sheet, path: Path) -> list[str]:
    warnings = list(sheet.warnings)
    if sheet.titles:
        rows, first = counted(len(sheet.titles), "row"), one_line(sheet.titles[0], 50)
        warnings.insert(0, f"skipped {rows} above the table: {first!r}")
    place = f"{path.name}, sheet {sheet.sheet_name}" if sheet.sheet_name else path.name
    return [f"{place}: {warning}." for warning in warnings]


def _table_name(path: Path, title: str, sheets: dict[str, Sheet]) -> str:
    # A sheet of notes beside the one real table does not change that table's name.
    tables = [name for name, sheet in sheets.items() if len(sheet.names) > 1] or list(sheets)
    return path.stem if tables == [title] else f"{path.stem}_{title}"


def _load_parquet(database: duckdb.DuckDBPyConnection, path: Path, name: str) -> TableSchema:
    source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    database.execute(f"CREATE TABLE {identifier(name)} AS FROM {source}")
    described = database.execute(f"DESCRIBE {identifier(name)}").fetchall()
    columns = [Column(row[0], row[1].replace("VARCHAR", "TEXT")) for row in described]
    ((rows,),) = database.execute(f"SELECT count(*) FROM {identifier(name)}").fetchall()
    return TableSchema(name, columns, reading=Reading(path.name, rows=rows))
