"""Loading a data file of any kind into DuckDB."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import duckdb

from thinkact.errors import SetupError
from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import Column, Reading, TableSchema, identifier, quoted
from thinkact.tools.sql.files.convert import Conversion
from thinkact.tools.sql.files.delimited import load_delimited
from thinkact.tools.sql.files.excel import read_workbook
from thinkact.tools.sql.files.grid import Grid, Workbook, tables_in
from thinkact.tools.sql.files.json_lines import read_json
from thinkact.tools.sql.files.layouts import (
    check_layouts,
    check_no_cells_named,
    layouts_of_file,
    layouts_of_sheet,
    names_sheet,
)
from thinkact.tools.sql.files.markup import is_markup, read_markup
from thinkact.tools.sql.files.sheet import CATALOG, BadFile, FileOptions, Sheet, file_literal

_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES, ".parquet", *_JSON)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TITLE_LENGTH = 200


def load_file(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    options: FileOptions,
    scratch: Path,
    name_for: Callable[[str], str],
) -> tuple[list[TableSchema], list[str]]:
    """Make a table of each one in the file, and list the warnings for the user.

    `name_for` turns a name into a free one.
    """
    loader = _Loader(database, path, options, scratch, name_for)
    try:
        tables = loader.load()
    except (BadFile, OSError) as error:
        cause = getattr(error, "strerror", None) or one_line(str(error)).rstrip(".")
        raise SetupError(f"Cannot read {path}: {cause}.") from None
    lines = (line for table in tables for line in loader.warnings.get(table.name, ()))
    return tables, list(dict.fromkeys(lines))


class _Loader:
    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        path: Path,
        options: FileOptions,
        scratch: Path,
        name_for: Callable[[str], str],
    ) -> None:
        self.database, self.path, self.options, self.scratch = database, path, options, scratch
        self.name_for = name_for
        self.layouts = layouts_of_file(options.layouts, path)
        self.warnings: dict[str, list[str]] = {}
        """By the table's name."""

    def load(self) -> list[TableSchema]:
        path, options, scratch = self.path, self.options, self.scratch
        with path.open("rb") as file:
            start = file.read(512)
        is_named = partial(names_sheet, self.layouts)
        if start.startswith(_WORKBOOKS):
            return self._load_workbook(read_workbook(path, options, scratch, is_named))
        if is_markup(start) and path.suffix.lower() not in _JSON:
            return self._load_workbook(read_markup(path, options, is_named))
        check_layouts(self.layouts, path, sheets=[])
        layouts = layouts_of_sheet(self.layouts)
        if start.startswith(b"PAR1"):
            check_no_cells_named(self.layouts, path)
            return [_load_parquet(self.database, path, self.name_for(path.stem))]
        if path.suffix.lower() in _JSON:
            check_no_cells_named(self.layouts, path)
            tables = []
            for name, sheet in read_json(path, options, scratch).items():
                sheet.layout = layouts[0] if layouts and name == path.stem else None
                tables += self._convert(name, self.name_for, [sheet])
            return tables
        # A second try at the file replaces the first one's table, so it must get the same name.
        convert = partial(self._convert, path.stem, cache(self.name_for))
        return load_delimited(path, options, layouts, scratch, convert)

    def _load_workbook(self, book: Workbook) -> list[TableSchema]:
        check_layouts(self.layouts, self.path, [*book.grids, *book.hidden])
        found = {
            name: self._tables_in(name, grid)
            for name, grid in book.grids.items()
            if not grid.is_empty()
        }
        book.grids.clear()  # DuckDB needs the memory.
        if book.hidden:
            names = one_line(", ".join(map(repr, book.hidden)), 80)
            book.warnings.append(f"skipped {counted(len(book.hidden), 'hidden sheet')}: {names}")
        if not found:
            raise BadFile("; ".join(["it is empty", *book.warnings]))
        # A sheet of notes beside the one real table does not change that table's name.
        real = [name for name in found if any(len(sheet.names) > 1 for sheet in found[name])]
        tables = []
        for name, sheets in found.items():
            for sheet in sheets:
                sheet.sheet_name, sheet.warnings = name, sheet.warnings + book.warnings
            is_alone = (real or list(found)) == [name]
            stem = self.path.stem if is_alone else f"{self.path.stem}_{name}"
            tables += self._convert(stem, self.name_for, sheets)
        return tables

    def _tables_in(self, name: str, grid: Grid) -> list[Sheet]:
        try:
            return tables_in(grid, layouts_of_sheet(self.layouts, name), self.scratch)
        except BadFile as error:
            raise BadFile(f"in the sheet {name!r}, {error}" if name else str(error)) from None

    def _convert(
        self, stem: str, name_for: Callable[[str], str], sheets: list[Sheet]
    ) -> list[TableSchema]:
        """Create the tables that share a sheet or a CSV file."""
        is_stated = bool(sheets[0].layout and sheets[0].layout.range)
        main = sheets[0] if is_stated else max(sheets, key=_size)
        names = [
            name_for(stem if sheet is main else f"{stem}_{number}")
            for number, sheet in enumerate(sheets, 1)
        ]
        tables = []
        for name, sheet in zip(names, sheets, strict=True):
            if len(sheets) > 1 and not is_stated:
                listed = one_line(", ".join(map(quoted, names)), 100)
                place = "sheet" if sheet.sheet_name else "file"
                sheet.warnings.append(f"the {place} holds {len(sheets)} tables: {listed}")
            if name in self.warnings:
                self.database.execute(f"DROP TABLE {CATALOG}.main.{identifier(name)}")
            table = Conversion(self.database, name, sheet, self.options).run()
            table.reading = _reading(table, sheet, self.path)
            self.warnings[name] = _warnings(sheet, self.path)
            tables.append(table)
        return tables


def _size(sheet: Sheet) -> int:
    area = sheet.area
    return ((area.bottom or 0) - area.top) * ((area.right or 0) - area.left)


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


def _load_parquet(database: duckdb.DuckDBPyConnection, path: Path, name: str) -> TableSchema:
    source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    database.execute(f"CREATE TABLE {identifier(name)} AS FROM {source}")
    described = database.execute(f"DESCRIBE {identifier(name)}").fetchall()
    columns = [Column(row[0], row[1].replace("VARCHAR", "TEXT")) for row in described]
    ((rows,),) = database.execute(f"SELECT count(*) FROM {identifier(name)}").fetchall()
    return TableSchema(name, columns, reading=Reading(path.name, rows=rows))
