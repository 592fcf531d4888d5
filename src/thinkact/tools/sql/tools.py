"""`run_sql`, and beside it `find_tables` and `write_sql` where they are needed."""

import os
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from langchain_core.tools import BaseTool, ToolException

from thinkact.errors import SetupError
from thinkact.text import counted, one_line
from thinkact.tool_calls.declaration import in_language, tool
from thinkact.tools.sql.catalog import Database, QueryFailed, Source
from thinkact.tools.sql.error_messages import explain_error
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.querying import checked_read, with_notes
from thinkact.tools.sql.results import MAX_ROWS, as_text
from thinkact.tools.sql.saving import saving_tools
from thinkact.tools.sql.schema_summary import describe_all_tables, describe_relevant_tables
from thinkact.tools.sql.sources import open_sources, reaches_journal

_DIALECTS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MySQL", "duckdb": "DuckDB"}
# The database stops the statement; the tool's own limit only backs that up.
_SPARE_SECONDS = 60
_MAX_TOPICS = 1000
_Result = tuple[str, dict[str, Any]]


def sql_tools(
    *sources: str | os.PathLike[str],
    writable: bool = False,
    seconds: float = 30,
    topic: str = "",
    dates: Literal["day-first", "month-first"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    workdir: str | os.PathLike[str] | None = None,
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
    """
    source, databases = open_sources(sources, FileOptions(dates, decimal, encoding))
    if not source.tables and not writable:
        raise SetupError("The database has no tables. Check the path or URL given to --data.")
    schema = describe_all_tables(source)
    if schema is None:
        schema, _ = describe_relevant_tables(source, topic)
        schema += "\nUse find_tables for the columns of the others."
        tools = [_run_sql(source, schema, seconds), _find_tables(source)]
    else:
        tools = [_run_sql(source, schema, seconds)]
    if writable and (len(databases) != 1 or len(source.tables) != len(databases[0].tables)):
        raise SetupError("Only one database can be written to, and no data file. Give it alone.")
    if writable and reaches_journal(databases[0]):
        raise SetupError(
            "The database's role can also reach the journal of threads, so it may not write. Give "
            "--data a role with no rights on the journal's tables, or --journal another database."
        )
    if workdir is not None:
        tools += saving_tools(source, sources, workdir, seconds)
    return [*tools, _write_sql(databases[0], seconds)] if writable else tools


def _run_sql(source: Source, schema: str, seconds: float) -> BaseTool:
    names = one_line(", ".join(table.name for table in source.tables), 300)
    brief = f"Find, count or add up records in the user's tables: {names}."
    of_tables = {word for table in source.tables for word in table.name.split("_")}
    columns = [column for table in source.tables for column in table.columns]
    topics = sorted(of_tables | {column.name for column in columns})[:_MAX_TOPICS]
    quantities = {column.name for column in columns if column.is_quantity} - of_tables

    @in_language("sql", brief=brief, topics=topics, quantities=sorted(quantities)[:_MAX_TOPICS])
    @tool(
        effect="read",
        response_format="content_and_artifact",
        timeout=seconds + _SPARE_SECONDS,
        description=(
            "Find, count or add up records in the user's database with a "
            f"{_DIALECTS[source.dialect]} SELECT query. Tables:\n{schema}"
        ),
    )
    def run_sql(query: Annotated[str, "The SQL query."]) -> _Result:
        found, table = checked_read(source, query, MAX_ROWS, seconds)
        return with_notes(as_text(found), table), table.as_artifact()

    return run_sql


def _find_tables(source: Source) -> BaseTool:
    @tool(effect="read", response_format="content_and_artifact")
    def find_tables(words: Annotated[str, "A table's name, or what it is about."]) -> _Result:
        """Show the columns of the database's tables that match some words. Use before run_sql."""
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
