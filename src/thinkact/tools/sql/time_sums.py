"""Proposing a query for sums and differences of times, which DuckDB refuses.

A data file's column of 1:30 and 0:45 is read as times of day, but it may hold durations.
"""

from collections.abc import Sequence

from sqlglot import exp

from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.parsing import columns_used, parse


def with_times_as_hours(query: str, dialect: str, tables: Sequence[TableSchema]) -> str | None:
    """The query with a number of hours for each time that it adds up or subtracts, if any."""
    if dialect != "duckdb" or (tree := parse(query, dialect)) is None:
        return None
    times = {c.name.casefold() for c in columns_used(query, dialect, tables) if c.type == "TIME"}
    operands = [
        column
        for column in tree.find_all(exp.Column)
        if column.name.casefold() in times and column.find_ancestor(exp.Sum, exp.Sub)
    ]
    for column in operands:
        selected: exp.Expr = column
        while selected.parent and not isinstance(selected.parent, exp.Select):
            selected = selected.parent
        if selected.arg_key == "expressions" and not isinstance(selected, exp.Alias):
            alias = exp.Alias(alias=exp.to_identifier("hours"))
            selected.replace(alias).set("this", selected)
        seconds = exp.Anonymous(this="epoch", expressions=[column.copy()])
        column.replace(exp.paren(seconds / 3600))
    return tree.sql(dialect) if operands else None
