"""Running the model's query on an open DuckDB connection, if it only reads."""

import re
from typing import Any, TypeVar

import duckdb

from thinkact.prompts import load_prompts
from thinkact.tools.formulas import FORMULA_START, SIGNED_NUMBER
from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.export import CSV_LINE_END, CsvExport, csv_header
from thinkact.tools.sql.fetching import Consumer
from thinkact.tools.sql.files.parsers import literal

T = TypeVar("T")

_READ_ONLY = "the database is read-only"
_WORD = re.compile(rb'"\w+"|\w+|.')
_COPY_IN_WITH = re.compile(rb"\b(AS|MATERIALIZED)( \()+ COPY\b")
# These run a statement that is given as text, where no check here can see it.
_RUNS_TEXT = re.compile(rb'\b(QUERY|JSON_EXECUTE_SERIALIZED_SQL)"? \(')
_NESTED_TYPES = {"list", "array", "struct", "map", "tuple"}
_NEVER_FORMULAS = {
    *("tinyint", "smallint", "integer", "bigint", "hugeint", "decimal", "boolean", "uuid"),
    *("utinyint", "usmallint", "uinteger", "ubigint", "uhugeint", "time"),
}
_MAY_BE_INFINITE = {"float", "double", "date", "timestamp", "timestamp with time zone"}


def run_select(duck: duckdb.DuckDBPyConnection, query: str, consumer: Consumer[T]) -> T:
    if isinstance(consumer, CsvExport):
        duck.execute(f"SET allowed_paths = [{literal(str(consumer.path))}]")
    # From here on DuckDB itself refuses every other file, and any change of these settings.
    duck.execute("SET enable_external_access = false; SET lock_configuration = true")
    statements = duck.extract_statements(query)
    if len(statements) > 1:
        raise QueryFailed("give one statement at a time")
    # A PIVOT is a MULTI: DuckDB first collects the values that become its columns.
    kinds = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
    if not statements or statements[0].type not in kinds:
        raise QueryFailed(_READ_ONLY)
    [statement] = statements
    subquery = _as_subquery(duck, query)
    with consumer.limits(duck.interrupt):
        duck.execute("BEGIN TRANSACTION READ ONLY")
        # COPY does not tell how many rows a PIVOT had.
        if isinstance(consumer, CsvExport) and statement.type == duckdb.StatementType.SELECT:
            return _copy_to_csv(duck, duck.sql(statement), subquery, consumer)
        return consumer.consume(duck.execute(statement))


def _as_subquery(duck: duckdb.DuckDBPyConnection, query: str) -> str:
    """The statement in brackets, or an error if it is no query.

    Its type does not tell: CREATE TABLE AS PIVOT is a MULTI too, and a SELECT may have a COPY in
    its WITH.
    """
    text, words = bytearray(query.encode()), []
    for offset, kind in duckdb.tokenize(query):
        if kind.name != "comment" and (word := _WORD.match(text, offset)):
            words.append(bytes(word[0]).upper())
            if word[0] == b";":
                text[offset] = ord(" ")
    subquery = f"(\n{text.decode()}\n)"
    try:
        duck.extract_statements(f"FROM {subquery}")
    except duckdb.ParserException:
        raise QueryFailed(_READ_ONLY) from None
    outline = b" ".join(words)
    if _COPY_IN_WITH.search(outline):
        raise QueryFailed(_READ_ONLY)
    if call := _RUNS_TEXT.search(outline):
        name = call[1].decode().lower()
        raise QueryFailed(load_prompts("sql")["refused_function"].format(name=name))
    return subquery


def _copy_to_csv(
    duck: duckdb.DuckDBPyConnection, result: Any, subquery: str, export: CsvExport
) -> int:
    """Have DuckDB write the file, which is many times faster than fetching its rows."""
    cells = ", ".join(_csv_cell(f"#{n}", kind.id) for n, kind in enumerate(result.types, 1))
    # Our own header, since DuckDB's renames a repeated name and has no byte order mark.
    header, line_end = csv_header(result.columns), literal(CSV_LINE_END)
    [(count,)] = duck.execute(
        f"COPY (SELECT {cells} FROM {subquery}) TO {literal(str(export.path))} (FORMAT csv, "
        f"HEADER false, PREFIX {literal(header)}, SUFFIX {line_end}, NEW_LINE {line_end}, "
        "USE_TMP_FILE false)"
    ).fetchall()
    if not count:  # The suffix would stand as an empty row.
        export.path.write_bytes(header.encode())
    return int(count)


def _csv_cell(column: str, kind: str) -> str:
    """SQL for what `full_text` and `as_text_cell` make of a value."""
    if kind in _NEVER_FORMULAS:
        return column
    if kind == "blob":
        return f"'0x' || hex({column})"
    if kind in _NESTED_TYPES:
        return f"to_json({column})"
    text = f"CAST({column} AS VARCHAR)"
    if kind in _MAY_BE_INFINITE:
        is_formula = f"{column} = '-infinity'"
    else:
        starts, number = literal(f"^(?:{FORMULA_START})"), literal(SIGNED_NUMBER)
        # The comparison spares most text the slower pattern.
        is_formula = (
            f"({text} < 'A' OR {text} >= '＋') AND regexp_matches({text}, {starts}) "
            f"AND NOT regexp_full_match({text}, {number})"
        )
    return f"CASE WHEN {is_formula} THEN '''' || {text} ELSE {text} END"
