"""Running a model's query with every check that its result needs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from langchain_core.tools import ToolException

from thinkact.artifacts import Table, ToolFailure
from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import (
    ChangingSource,
    Column,
    QueryFailed,
    Rows,
    Source,
    TableSchema,
)
from thinkact.tools.sql.error_messages import (
    explain_error,
    is_about_types,
    misses_a_table,
    unknown_name,
)
from thinkact.tools.sql.filter_values import ValueCheck, check_filter_values
from thinkact.tools.sql.lineage import column_origins
from thinkact.tools.sql.missing_joins import add_missing_joins
from thinkact.tools.sql.parsing import columns_used, misquoted_column
from thinkact.tools.sql.result_notes import as_notes, result_notes, tables_read
from thinkact.tools.sql.results import as_table
from thinkact.tools.sql.time_sums import with_times_as_hours

PROMPTS = load_prompts("sql")
_TRIAL_SECONDS = 5


def checked_read(source: Source, query: str, max_rows: int, seconds: float) -> tuple[Rows, Table]:
    """Run a query, and return its rows and the artifact with their notes and origins.

    Raises:
        ToolException: The query failed, or uses a column in doubt. The message is for the model.
    """
    if not query.strip():
        raise ToolException("the query is empty. Write one SELECT query.")
    trial_seconds = min(seconds, _TRIAL_SECONDS)
    if isinstance(source, ChangingSource):
        source.update()
    tables = tables_read(query, source.dialect, source.tables)
    columns = columns_used(query, source.dialect, tables)
    if doubts := _doubts(columns):
        table = Table(notes=as_notes(doubts))
        raise ToolFailure(with_notes(PROMPTS["in_doubt"], table), table)
    try:
        if source.dialect == "sqlite" and (name := misquoted_column(query, source.tables)):
            raise QueryFailed(f"no such column: {name}")
        found = source.read(query, max_rows, seconds)
    except QueryFailed as error:
        message = explain_error(str(error), query, source.tables, seconds)
        joined = add_missing_joins(query, source.dialect, source.tables)
        mended = with_times_as_hours(joined or query, source.dialect, source.tables) or joined
        table = Table(
            notes=_possible_causes(str(error), source, tables, columns),
            better_query=_if_it_runs(source, mended, trial_seconds),
            unknown_name=unknown_name(str(error), source.tables),
        )
        raise ToolFailure(with_notes(message, table), table) from None
    check = ValueCheck()
    if not any(value for row in found.rows for value in row):
        check = check_filter_values(query, source, trial_seconds)
    # A * shows a column in doubt as it was written, without naming it.
    shown = [c for table in tables for c in table.columns if c.name in found.columns]
    table = replace(
        as_table(found),
        notes=[*as_notes(_doubts(shown)), *result_notes(tables, columns), *check.notes],
        better_query=_if_it_runs(source, check.better_query, trial_seconds),
        unknown_value=check.unknown_value,
        query=query,
    )
    if found.rows:
        origins = column_origins(query, source.dialect, source.tables, found.columns)
        table = replace(table, origins=origins)
    return found, table


def with_notes(text: str, table: Table) -> str:
    """`text` for the model, followed by the result's notes and the better query, if any."""
    better = table.better_query
    proposal = [PROMPTS["better_query"].format(query=better)] if better else []
    return "\n".join([text, *table.notes, *proposal])


def _doubts(columns: Iterable[Column]) -> list[str]:
    return [f"the column {column.name} {column.doubt}" for column in columns if column.doubt]


def _possible_causes(
    error: str, source: Source, tables: Sequence[TableSchema], columns: Sequence[Column]
) -> list[str]:
    """The notes on how the files were read that may explain the error."""
    if misses_a_table(error) and isinstance(source, ChangingSource):
        return as_notes(source.unread_files())
    if not is_about_types(error):
        return []
    # A query can use a column without naming it, as with #2.
    unnamed = () if columns else (column for table in tables for column in table.columns)
    return as_notes(_doubts(unnamed)) or result_notes(tables, columns)


def _if_it_runs(source: Source, query: str | None, seconds: float) -> str | None:
    with suppress(QueryFailed):
        if query:
            source.read(query, 1, seconds)
            return query
    return None
