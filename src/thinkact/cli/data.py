"""The command `data`."""

import logging
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from thinkact.cli.errors import EXIT_CODES, print_error, report_errors
from thinkact.cli.options import Json, setting_option
from thinkact.errors import SetupError
from thinkact.text import counted, one_line, printable, printable_json

_SOURCES = typer.Argument(
    metavar="FILE...", help="Data files, folders or databases. Default: the setting data."
)
_MAX_NAME_WIDTH = 30
_HOW_TO_OVERRULE = """\
If a file was misread, say how to read it in thinkact.toml. Only `file` is needed:
  [[files]]
  file = {file}
  sheet = "Sheet1"
  header_row = 3        # 0 if there is none
  range = "A3:F40"
  leave_out = [12, 30]  # rows that are not data
  keep = [7]            # rows that are data, or "all"
For dates, numbers and letters, give --dates, --decimal or --encoding."""


def data(
    sources: Annotated[list[str] | None, _SOURCES] = None,
    dates: Annotated[str | None, setting_option("dates")] = None,
    decimal: Annotated[str | None, setting_option("decimal")] = None,
    encoding: Annotated[str | None, setting_option("encoding")] = None,
    as_json: Json = False,
) -> None:
    """Show how data files are read: tables, columns, types and the rows left out."""
    with report_errors():
        from thinkact.runs.settings import Settings
        from thinkact.tools.sql.report import report_on

        flags = {"data": sources, "dates": dates, "decimal": decimal, "encoding": encoding}
        settings = Settings.load(flags)
        if not settings.data:
            raise SetupError("Name a data file, a folder or a database: thinkact data FILE")
        # The report holds all that the readers log.
        logging.getLogger("thinkact.reading").addFilter(hide := lambda record: False)
        try:
            report = report_on(settings.data, settings.file_options)
        finally:
            logging.getLogger("thinkact.reading").removeFilter(hide)
    if as_json:
        print(printable_json(report))
    else:
        for line in _report_lines(report):
            print(printable(line.replace("\n", " ")))
    for problem in (*report["warnings"], *(s["error"] for s in report["sources"] if s["error"])):
        print_error(problem)
    if any(source["error"] for source in report["sources"]):
        raise typer.Exit(EXIT_CODES["failed"])


def _report_lines(report: dict[str, Any]) -> Iterator[str]:
    for source in (source for source in report["sources"] if not source["error"]):
        yield source["source"]
        for table in source["tables"]:
            yield from _table_lines(table)
        yield ""
    for table in report["combined"]:
        yield f"{counted(len(table['parts']), 'file')} as one table"
        yield from _table_lines(table)
        yield ""
    tables = (table for source in report["sources"] for table in source["tables"])
    if file := next((table["file"] for table in tables if table.get("range")), None):
        yield from _HOW_TO_OVERRULE.format(file=printable_json(file)).splitlines()


def _table_lines(table: dict[str, Any]) -> Iterator[str]:
    header = ", ".join(map(str, table.get("header_rows", ())))
    facts = [
        counted(table["rows"], "row") if "rows" in table else "",
        f"sheet {table['sheet']!r}" if table.get("sheet") else "",
        f"range {table['range']}" if table.get("range") else "",
        f"header in {'rows' if ',' in header else 'row'} {header}" if header else "",
    ]
    yield f"  Table {table['name']}: {', '.join(filter(None, facts))}".removesuffix(": ")
    if table.get("title"):
        yield f"    Title: {table['title']!r}"
    if table.get("parts"):
        yield f"    Files: {', '.join(table['parts'].values())}"
    yield "    Columns:"
    width = min(max((len(c["name"]) for c in table["columns"]), default=0), _MAX_NAME_WIDTH)
    for column in table["columns"]:
        remarks = [
            column["type"],
            column["unit"] and f"in {column['unit']!r}",
            column["references"] and f"refers to {column['references']}",
            column["caveat"],
            column["doubt"] and f"IN DOUBT: it {column['doubt']}",
        ]
        yield f"      {one_line(column['name']):{width}}  {'; '.join(filter(None, remarks))}"
    if rows := table.get("left_out"):
        yield f"    Left out, {counted(table['left_out_count'], 'row')}:"
        yield from (f"      row {row['row']}, {row['reason']}: {row['text']!r}" for row in rows)
        if more := table["left_out_count"] - len(rows):
            yield f"      and {more:,} more"
    yield from (f"    Note: {note}" for note in table.get("notes", ()))
