"""The notes that go with a query's result: how its files were read, and what is in doubt."""

from collections.abc import Sequence

from sqlglot import exp

from thinkact.prompts import load_prompts
from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import Column, TableSchema, quoted
from thinkact.tools.sql.parsing import parse, tables_used

PROMPTS = load_prompts("sql")
_MAX_NOTES = 6
_MAX_NOTE_CHARS = 400


def tables_read(query: str, dialect: str, tables: Sequence[TableSchema]) -> list[TableSchema]:
    """The tables that a query reads, leaving out those whose name is only a word in it."""
    named = tables_used(query, tables)
    if not any(table.reading for table in named) or (tree := parse(query, dialect)) is None:
        return named
    names = {node.name.casefold() for node in tree.find_all(exp.Table)}
    if not names or "" in names:  # A function such as query_table(), or an unknown statement.
        return named
    return [table for table in named if table.name.casefold() in names]


def result_notes(tables: Sequence[TableSchema], columns: Sequence[Column]) -> list[str]:
    """What a reader must know of a result from these tables and columns, the gravest first."""
    texts = [
        PROMPTS["counted_twice"].format(part=part.sql_name, whole=whole.sql_name)
        for whole in tables
        for part in tables
        if part.name in whole.parts
    ][:1]
    texts += [f"{column.name} {column.caveat}" for column in columns if column.caveat]
    readings = [(quoted(table.name), table.reading) for table in tables if table.reading]
    texts += [f"{name} has the title {found.title!r}" for name, found in readings if found.title]
    texts += [f"{name}: {note}" for name, found in readings for note in found.notes]
    return as_notes(texts)


def as_notes(texts: Sequence[str]) -> list[str]:
    """One short line for each text, up to a number that a small model can take in."""
    lines = list(dict.fromkeys(one_line(text, _MAX_NOTE_CHARS).rstrip(".") for text in texts))
    if len(lines) > _MAX_NOTES:
        more = counted(len(lines) - _MAX_NOTES + 1, "more note")
        lines[_MAX_NOTES - 1 :] = [PROMPTS["more_notes"].format(more=more)]
    return [f"Note: {line}." for line in lines]
