"""Turning a database's error into a message that the model can act on."""

import re
from collections.abc import Sequence

from thinkact.prompts import load_prompts
from thinkact.text import one_line
from thinkact.tools.sql.catalog import TableSchema, quoted, similarity
from thinkact.tools.sql.parsing import tables_used
from thinkact.tools.sql.schema_summary import describe_table, shown_tables

PROMPTS = load_prompts("sql")
_NO_COLUMN = re.compile(
    r'no such column: (.+)|[Cc]olumn (?:named )?"?([^"\s]+)"? (?:not found|does not exist)'
    r"""|have a column named "([^"]+)"|Unknown column '([^']+)'"""
)
_NO_TABLE = re.compile(
    r'no such table: (.+)|Table with name "?([^"]+?)"? does not|relation "([^"]+)" does not'
    r"|Table '([^']+)' doesn't exist"
)
_WRITE_REFUSED = re.compile(
    r"(?i)not authorized|authorization denied|read-?only|too many attached|Permission Error"
    r"|as cursor|data-modifying|DECLARE CURSOR must"
)
_SEVERAL_STATEMENTS = re.compile(r"one statement at a time|multi-query|multiple commands")
_TIMED_OUT = re.compile(r"interrupted|INTERRUPT Error|canceling statement", re.IGNORECASE)
_WRONG_TYPE = re.compile(r"Conversion Error|No function matches|Cannot (compare|mix)")
_MAX_TABLES = 4
_MIN_SIMILARITY = 0.7


def explain_error(
    error: str, query: str, tables: Sequence[TableSchema], seconds: float, is_write: bool = False
) -> str:
    # The query's own words must not be taken for the database's, so names are looked at first.
    error = re.split(r"\n\s*(?:LINE |QUERY:|CONTEXT:|Candidate functions)", error)[0]
    if found := _NO_TABLE.search(error):
        name = _missing_name(found)
        nearest = sorted(shown_tables(tables), key=lambda table: -similarity(name, table.name))
        return _with_tables(PROMPTS["no_table"].format(name=name), nearest)
    if found := _NO_COLUMN.search(error):
        used = tables_used(query, tables)
        candidates = list(dict.fromkeys([*shown_tables(tables), *used]))
        return _explain_missing_column(_missing_name(found), used, candidates)
    if _TIMED_OUT.search(error):
        return PROMPTS["timed_out"].format(seconds=seconds)
    if _SEVERAL_STATEMENTS.search(error):
        return PROMPTS["several_statements"]
    if _WRITE_REFUSED.search(error) and not is_write:
        return PROMPTS["read_only"]
    return one_line(error)


def unknown_name(error: str, tables: Sequence[TableSchema]) -> str | None:
    """The table or column that `error` misses, if nothing in the data has a name like it."""
    found = _NO_TABLE.search(error) or _NO_COLUMN.search(error)
    if not found:
        return None
    name = _missing_name(found)
    known = [table.name for table in tables]
    known += [column.name for table in tables for column in table.columns]
    return None if any(similarity(name, other) >= _MIN_SIMILARITY for other in known) else name


def misses_a_table(error: str) -> bool:
    return bool(_NO_TABLE.search(error))


def is_about_types(error: str) -> bool:
    """Whether DuckDB refused a value for its type, which comes from how its file was read."""
    return bool(_WRONG_TYPE.search(error))


def _missing_name(found: re.Match[str]) -> str:
    return next(filter(None, found.groups())).rpartition(".")[2]


def _explain_missing_column(
    name: str, used: Sequence[TableSchema], tables: Sequence[TableSchema]
) -> str:
    scored = [
        (similarity(name, column.name) + (0.05 if table in used else 0), table, column)
        for table in tables
        for column in table.columns
    ]
    ranked = sorted(scored, key=lambda candidate: -candidate[0])
    best = [(table, column) for score, table, column in ranked[:3] if score >= _MIN_SIMILARITY]
    message = PROMPTS["no_column"].format(name=name)
    if best:
        names = ", ".join(f"{quoted(table.name)}.{quoted(column.name)}" for table, column in best)
        message += " " + PROMPTS["nearest_columns"].format(names=names)
    return _with_tables(message, [*used, *(table for table, _ in best[:1] if table not in used)])


def _with_tables(message: str, tables: Sequence[TableSchema]) -> str:
    return "\n".join((message, *(describe_table(table, 0) for table in tables[:_MAX_TABLES])))
