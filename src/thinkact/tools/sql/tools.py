"""`run_sql`."""

import os
from pathlib import Path
from typing import Annotated

from langchain_core.tools import BaseTool, ToolException

from thinkact.effects.declare import tool
from thinkact.tools.sql.advice import advise, misquoted_column
from thinkact.tools.sql.catalog import SAMPLED_ROWS, QueryFailed, describe, quoted
from thinkact.tools.sql.results import MOST_ROWS, written
from thinkact.tools.sql.sqlite import SqliteFile


def sql_tools(*sources: str | os.PathLike[str], seconds: float = 30) -> list[BaseTool]:
    source = SqliteFile(Path(sources[0]))
    for table in source.tables:
        table.take_samples(
            source.read(
                f"SELECT * FROM {quoted(table.name)} LIMIT {SAMPLED_ROWS}", SAMPLED_ROWS, 5
            ).rows
        )
    for detail in (2, 1, 0):
        schema = "\n".join(describe(table, detail) for table in source.tables)
        if len(schema) < 1800:
            break

    @tool(
        effect="read",
        description=f"Find, count or add up records in the user's database with a SQLite SELECT query. Tables:\n{schema}",
    )
    def run_sql(query: Annotated[str, "The SQL query."]) -> str:
        try:
            if name := misquoted_column(query, source.tables):
                raise QueryFailed(f"no such column: {name}")
            return written(source.read(query, MOST_ROWS, seconds))
        except QueryFailed as error:
            raise ToolException(advise(str(error), query, source.tables, seconds)) from None

    return [run_sql]
