"""Finding the tables and columns that a query names."""

import re
from collections.abc import Sequence

import sqlglot
from sqlglot import exp
from sqlglot.dialects.mysql import MySQL

from thinkact.tools.sql.catalog import Column, TableSchema


class _MySQLWithAnsiQuotes(MySQL):
    """MySQL as our sessions set it, where "a" is a name and not text."""

    class Tokenizer(MySQL.Tokenizer):
        QUOTES = ["'"]  # noqa: RUF012
        STRING_ESCAPES = ["'", "\\"]  # noqa: RUF012
        IDENTIFIERS = ["`", '"']  # noqa: RUF012


def parse(query: str, dialect: str) -> exp.Expr | None:
    """The query's tree, or None if sqlglot cannot read it. The database may still accept it."""
    try:
        return sqlglot.parse_one(
            query, read=_MySQLWithAnsiQuotes if dialect == "mysql" else dialect
        )
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def tables_used(query: str, tables: Sequence[TableSchema]) -> list[TableSchema]:
    """The tables whose names occur in the query's text, so it need not be valid SQL."""
    text = query.casefold()
    return [t for t in tables if re.search(rf"(?<!\w){re.escape(t.name.casefold())}(?!\w)", text)]


def columns_used(query: str, dialect: str, tables: Sequence[TableSchema]) -> list[Column]:
    """The columns that the query names. A * counts as naming those that have a caveat."""
    columns = [column for table in tables_used(query, tables) for column in table.columns]
    if (tree := parse(query, dialect)) is None:
        return [column for column in columns if column.name.casefold() in query.casefold()]
    names = {node.name.casefold() for node in tree.find_all(exp.Identifier)}
    has_star = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
    return [c for c in columns if c.name.casefold() in names or (has_star and c.caveat)]


def column_aliases(tree: exp.Expr) -> set[str]:
    """The names that the query itself gives to columns, in lower case."""
    names = {alias.alias.casefold() for alias in tree.find_all(exp.Alias)}
    return names | {c.name.casefold() for a in tree.find_all(exp.TableAlias) for c in a.columns}


def is_unknown_column(name: str, tree: exp.Expr, tables: Sequence[TableSchema]) -> bool:
    is_defined = name.casefold() in {"rowid", *column_aliases(tree)}
    return not (is_defined or any(table.has_column(name) for table in tables))


def misquoted_column(query: str, tables: Sequence[TableSchema]) -> str | None:
    """A name in double quotes that stands where a column should, though there is no such column.

    SQLite reads it as a string, so that "nmae" > 5 quietly matches every row.
    """
    if '"' not in query or (tree := parse(query, "sqlite")) is None:
        return None
    for column in tree.find_all(exp.Column):
        name, parent = column.name, column.parent
        is_value = column.arg_key in ("expression", "true", "false", "default") or (
            isinstance(parent, exp.In) and column.arg_key == "expressions"
        )
        is_value = is_value and not isinstance(parent, exp.Add | exp.Sub | exp.Mul | exp.Div)
        is_name = re.match(r"[^\W\d]", name) and f'"{name}"' in query
        if is_name and not is_value and is_unknown_column(name, tree, tables):
            return name
    return None
