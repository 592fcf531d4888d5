"""Running a model's query with every check that its result needs."""

from contextlib import suppress
from dataclasses import replace

from langchain_core.tools import ToolException

from thinkact.artifacts import Table, ToolFailure
from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import Column, QueryFailed, Rows, Source
from thinkact.tools.sql.error_messages import explain_error, unknown_name
from thinkact.tools.sql.filter_values import ValueCheck, check_filter_values
from thinkact.tools.sql.lineage import column_origins
from thinkact.tools.sql.missing_joins import add_missing_joins
from thinkact.tools.sql.parsing import columns_used, misquoted_column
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
    try:
        if source.dialect == "sqlite" and (name := misquoted_column(query, source.tables)):
            raise QueryFailed(f"no such column: {name}")
        found = source.read(query, max_rows, seconds)
    except QueryFailed as error:
        _refuse_doubts(columns_used(query, source.dialect, source.tables))
        message = explain_error(str(error), query, source.tables, seconds)
        joined = add_missing_joins(query, source.dialect, source.tables)
        mended = with_times_as_hours(joined or query, source.dialect, source.tables) or joined
        table = Table(
            better_query=_if_it_runs(source, mended, trial_seconds),
            unknown_name=unknown_name(str(error), source.tables),
        )
        raise ToolFailure(with_notes(message, table), table) from None
    used = columns_used(query, source.dialect, source.tables)
    _refuse_doubts(used)
    notes = [f"Note: {column.name} {column.caveat}." for column in used if column.caveat]
    check = ValueCheck()
    if not any(value for row in found.rows for value in row):
        check = check_filter_values(query, source, trial_seconds)
    table = replace(
        as_table(found),
        notes=[*notes, *check.notes],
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


def _refuse_doubts(columns: list[Column]) -> None:
    if doubts := [f"the column {c.name} {c.doubt}." for c in columns if c.doubt]:
        raise ToolException(f"{doubts[0]} Tell the user this; do not guess.")


def _if_it_runs(source: Source, query: str | None, seconds: float) -> str | None:
    with suppress(QueryFailed):
        if query:
            source.read(query, 1, seconds)
            return query
    return None
