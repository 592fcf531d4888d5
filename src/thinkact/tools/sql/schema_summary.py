"""Describing tables to the model, in as much detail as fits a prompt."""

import re
from collections.abc import Sequence
from typing import Any

from thinkact.prompts import load_prompts
from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import Column, QueryFailed, Source, TableSchema, quoted, similarity

PROMPTS = load_prompts("sql")
_SAMPLED_ROWS = 200
_MAX_CATEGORIES = 25
# A small model on a CPU reads about a hundred characters a second.
_MAX_CHARS = 2000
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_a-zA-Z]+")


def shown_tables(tables: Sequence[TableSchema]) -> list[TableSchema]:
    """All but the parts of a combined table, beside which a model would count their rows twice."""
    parts = {name for table in tables for name in table.parts}
    return [table for table in tables if table.name not in parts]


def describe_all_tables(source: Source) -> str | None:
    """The whole schema, or None if even its names are too long for a prompt."""
    tables = shown_tables(source.tables)
    if len(_describe_tables(tables, 0)) > _MAX_CHARS:
        return None
    return _describe_to_fit(source, tables)


def describe_relevant_tables(source: Source, topic: str) -> tuple[str, list[TableSchema]]:
    """Describe the tables that match `topic` and those that they refer to, and name the others.

    Returns the text, and the tables that it describes.
    """
    words = _words(topic)
    scores = {table: _relevance(table, words) for table in shown_tables(source.tables)}
    ranked = sorted(scores, key=lambda table: -scores[table])
    matching = [table for table in ranked if scores[table] > 0]
    targets = {column.target_table for table in matching[:2] for column in table.columns}
    linked = [table for table in ranked if table.sql_name in targets]
    shown: list[TableSchema] = []
    for table in (*matching[:2], *linked, *matching[2:]):
        if table not in shown and (
            not shown or len(_describe_tables([*shown, table], 0)) < _MAX_CHARS / 2
        ):
            shown.append(table)
    others = [table.sql_name for table in ranked if table not in shown]
    other_names = ", ".join(others)
    if len(other_names) > _MAX_CHARS / 3:
        other_names = other_names[: _MAX_CHARS // 3].rpartition(", ")[0] + ", …"
    rest = f"{counted(len(others), 'more table' if shown else 'table')}: {other_names}"
    return "\n".join(filter(None, (_describe_to_fit(source, shown), rest if others else ""))), shown


def _take_samples(source: Source, table: TableSchema) -> None:
    try:
        rows = source.sample(table, _SAMPLED_ROWS)
    except QueryFailed:
        rows = []  # Not ours to read, or a slow view.
    table.sampled_rows = len(rows)
    for column, values in zip(table.columns, zip(*rows, strict=True), strict=False):
        scalars = (value for value in values if not isinstance(value, bytes | list | dict))
        column.samples = [value for value in dict.fromkeys(scalars) if value not in (None, "")]


def _describe_to_fit(source: Source, tables: Sequence[TableSchema]) -> str:
    for table in tables:
        if table.sampled_rows is None:
            _take_samples(source, table)
    listings = [_describe_tables(tables, detail) for detail in (2, 1, 0)]
    return next((text for text in listings if len(text) <= _MAX_CHARS), listings[-1])


def _describe_tables(tables: Sequence[TableSchema], detail: int) -> str:
    return "\n".join(describe_table(table, detail) for table in tables)


def _words(text: str) -> set[str]:
    return {word.casefold() for word in _WORDS.findall(text)}


def _relevance(table: TableSchema, topic_words: set[str]) -> float:
    def count_matches(names: set[str]) -> int:
        return sum(any(_words_match(word, name) for name in names) for word in topic_words)

    name_words = _words(table.name)
    in_columns = count_matches({word for column in table.columns for word in _words(column.name)})
    # "orders" is a better match for orders than order_audit_log is.
    return count_matches(name_words) * (3 + 1 / max(1, len(name_words))) + in_columns


def _words_match(word: str, name: str) -> bool:
    if word == name:
        return len(word) > 2 or not word.isascii() or word.isdigit()
    if not name.isascii() and len(name) > 1 and name in word:
        return True  # Chinese has no spaces between words.
    return min(len(word), len(name)) > 3 and word[:3] == name[:3] and similarity(word, name) >= 0.8


def describe_table(table: TableSchema, detail: int) -> str:
    """Detail 0 has names and keys; 1 adds types, and samples of dates and categories; 2 has all."""
    text = (
        f"{table.sql_name}({', '.join(_describe_column(c, table, detail) for c in table.columns)})"
    )
    if not table.parts:
        return text
    files = [repr(one_line(file, 60)) for file in table.parts.values()]
    about = PROMPTS["combined"].format(
        files=counted(len(files), "file"), first=files[0], last=files[-1]
    )
    return f"{text} -- {about}"


def _describe_column(column: Column, table: TableSchema, detail: int) -> str:
    name = quoted(column.name)
    if column.target_table:
        key = column.target_column
        target = f"({quoted(key)})" if key and key != column.name else ""
        return f"{name} REFERENCES {column.target_table}{target}"
    if column.is_key and "INT" in column.type:
        return f"{name} PRIMARY KEY"
    parts = [name, column.type if detail else "", "PRIMARY KEY" if column.is_key else ""]
    if column.unit:
        parts.append(f"/* in {_sample_text(column.unit)} */")
    samples = column.samples
    is_text = bool(samples) and isinstance(samples[0], str)
    is_date = bool(samples) and bool(re.match(r"\d{4}-\d\d-\d\d", str(samples[0])))
    is_category = is_text and len(samples) <= min(_MAX_CATEGORIES, (table.sampled_rows or 0) / 2)
    if samples and (detail == 2 or (detail and (is_date or is_category))):
        shown = samples[: 1 if is_date else 5 if is_category and detail == 2 else 2]
        parts.append(f"/* {', '.join(map(_sample_text, shown))} */")
    return " ".join(filter(None, parts))


def _sample_text(value: Any) -> str:
    text = one_line(str(value), 30).replace("*/", "* /")
    return text if isinstance(value, int | float) else f"'{text}'"
