"""`run_sql`, and beside it `find_tables` and `write_sql` where they are needed."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from langchain_core.tools import BaseTool, ToolException

from thinkact.context import current_context
from thinkact.errors import SetupError
from thinkact.resources import works_on
from thinkact.text import counted
from thinkact.tool_calls.changing_tool import ChangingTool
from thinkact.tool_calls.declaration import in_language, tool
from thinkact.tools.sql.catalog import ChangingSource, Database, QueryFailed, Source
from thinkact.tools.sql.description import Description
from thinkact.tools.sql.error_messages import explain_error
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.full_result import FullResults
from thinkact.tools.sql.locations import reaches_journal
from thinkact.tools.sql.overrules import parse_layouts
from thinkact.tools.sql.querying import checked_read, with_notes
from thinkact.tools.sql.results import MAX_PROGRAM_ROWS, MAX_ROWS, as_text
from thinkact.tools.sql.saving import saving_tools
from thinkact.tools.sql.schema_summary import describe_all_tables, describe_relevant_tables
from thinkact.tools.sql.sources import open_sources

# The database stops the statement; the tool's own limit only backs that up.
_SPARE_SECONDS = 60
_Result = tuple[str, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class SqlSetup:
    """What the tools were made from, so that they can be made again with a thread's uploads."""

    source: Source
    locations: Sequence[str | os.PathLike[str]]
    workdir: str | os.PathLike[str] | None
    seconds: float = 30


def sql_tools(
    *sources: str | os.PathLike[str],
    writable: bool = False,
    seconds: float = 30,
    topic: str = "",
    dates: Literal["day-first", "month-first"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    workdir: str | os.PathLike[str] | None = None,
    files: Sequence[Mapping[str, Any]] = (),
) -> list[BaseTool]:
    """Make `run_sql` over databases and data files, whose tables can all be joined.

    Args:
        sources: Paths of files or folders, and SQLAlchemy URLs.
        writable: Adds `write_sql`. The source must then be one database.
        seconds: The time limit of one statement.
        topic: Chooses the tables to describe first, when there are too many for a prompt.
        dates: How to read 01/02/2024, where a file leaves that open.
        decimal: The decimal mark, where a file leaves that open.
        encoding: The encoding of text files, in place of the detected one.
        workdir: Adds `save_table` and `save_chart`, which write files in this folder.
        files: Overrules how files are read. Each mapping has `file`, and any of `sheet`,
            `header_row`, `range`, `leave_out` and `keep`.
    """
    options = FileOptions(dates, decimal, encoding, parse_layouts(files))
    source, databases = open_sources(sources, options)
    if not source.tables and not writable:
        raise SetupError("The database has no tables. Check the path or URL given to --data.")
    if writable and (len(databases) != 1 or len(source.tables) != len(databases[0].tables)):
        raise SetupError("Only one database can be written to, and no data file. Give it alone.")
    if writable and reaches_journal(databases[0]):
        raise SetupError(
            "The database's role can also reach the journal of threads, so it may not write. Give "
            "--data a role with no rights on the journal's tables, or --journal another database."
        )
    tools = reading_tools(SqlSetup(source, sources, workdir, seconds), topic)
    return [*tools, _write_sql(databases[0], seconds)] if writable else tools


def reading_tools(setup: SqlSetup, topic: str, remark: str = "") -> list[BaseTool]:
    """The tools that query the source, or save a result. `remark` ends `run_sql`'s description."""
    source, seconds = setup.source, setup.seconds
    is_too_large = describe_all_tables(source) is None
    tools = [_run_sql(source, Description(source, topic, is_too_large, remark), seconds)]
    tools += [_find_tables(source)] if is_too_large else []
    if setup.workdir is not None:
        tools += saving_tools(source, setup.locations, setup.workdir, seconds)
    return list(map(works_on(setup), tools))


def _run_sql(source: Source, description: Description, seconds: float) -> BaseTool:
    text, details = description.current()

    @works_on(FullResults(source, seconds))
    @in_language("sql", **details)
    @tool(
        effect="read",
        response_format="content_and_artifact",
        timeout=seconds + _SPARE_SECONDS,
        description=text,
    )
    def run_sql(query: Annotated[str, "The SQL query."]) -> _Result:
        max_rows = MAX_PROGRAM_ROWS if current_context().inner_call else MAX_ROWS
        found, table = checked_read(source, query, max_rows, seconds)
        return with_notes(as_text(found), table), table.as_artifact()

    is_changing = isinstance(source, ChangingSource)
    return ChangingTool.of(run_sql, description.current) if is_changing else run_sql


def _find_tables(source: Source) -> BaseTool:
    @tool(effect="read", response_format="content_and_artifact")
    def find_tables(words: Annotated[str, "A table's name, or what it is about."]) -> _Result:
        """Show the columns of the database's tables that match some words. Use before run_sql."""
        if isinstance(source, ChangingSource):
            source.update()
        text, tables = describe_relevant_tables(source, words)
        columns = {table.name: [column.name for column in table.columns] for table in tables}
        return text, {"kind": "thinkact.schema", "tables": columns}

    return find_tables


def _write_sql(database: Database, seconds: float) -> BaseTool:
    @in_language("sql")
    @tool(effect="write", response_format="content_and_artifact", timeout=seconds + _SPARE_SECONDS)
    def write_sql(statement: Annotated[str, "One SQL statement."]) -> _Result:
        """Change the user's database with an INSERT, UPDATE, DELETE or CREATE statement."""
        try:
            changed = database.write(statement, seconds)
        except QueryFailed as error:
            message = explain_error(str(error), statement, database.tables, seconds, is_write=True)
            raise ToolException(f"{message}\nNothing was changed.") from None
        if not re.match(r"(?i)\s*(insert|update|delete)\b", statement):
            with suppress(QueryFailed):
                database.refresh()
        text = f"Committed: {counted(changed, 'row')} changed." if changed >= 0 else "Committed."
        return text, {"kind": "thinkact.write", "rows_changed": changed if changed >= 0 else None}

    return write_sql
