"""The part of a schema that fits a prompt."""

import re
from collections.abc import Sequence

from thinkact.text import counted
from thinkact.tools.sql.catalog import (
    SAMPLED_ROWS,
    QueryFailed,
    Source,
    Table,
    describe,
    likeness,
)

# A small model on a CPU reads about a hundred characters a second.
ROOM = 2000
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_a-zA-Z]+")


def whole_schema(source: Source) -> str | None:
    """In as much detail as fits; None if even the bare names do not."""
    if len(_listed(source.tables, 0)) > ROOM:
        return None
    return _fitted(source, source.tables)


def relevant_part(source: Source, topic: str) -> str:
    """The tables that match `topic`, those that they refer to, and then only names."""
    words = _words(topic)
    scored = [(_relevance(table, words), table) for table in source.tables]
    ranked = [table for _, table in sorted(scored, key=lambda each: -each[0])]
    matching = ranked[: sum(score > 0 for score, _ in scored)]
    targets = {c.refers_to.partition("(")[0] for table in matching[:2] for c in table.columns}
    linked = [table for table in ranked if table.sql_name in targets]
    shown: list[Table] = []
    for table in (*matching[:2], *linked, *matching[2:]):
        if table not in shown and (not shown or len(_listed([*shown, table], 0)) < ROOM / 2):
            shown.append(table)
    others = [table.sql_name for table in ranked if table not in shown]
    named = ", ".join(others)
    if len(named) > ROOM / 3:
        named = named[: ROOM // 3].rpartition(", ")[0] + ", …"
    rest = f"{counted(len(others), 'more table' if shown else 'table')}: {named}"
    return "\n".join(filter(None, (_fitted(source, shown), rest if others else "")))


def take_samples(source: Source, tables: Sequence[Table]) -> None:
    for table in tables:
        if table.sampled_rows is None:
            try:
                table.take_samples(source.sample(table, SAMPLED_ROWS))
            except QueryFailed:
                table.take_samples([])  # Not ours to read, or a slow view.


def _fitted(source: Source, tables: Sequence[Table]) -> str:
    take_samples(source, tables)
    listings = [_listed(tables, detail) for detail in (2, 1, 0)]
    return next((each for each in listings if len(each) <= ROOM), listings[-1])


def _listed(tables: Sequence[Table], detail: int) -> str:
    return "\n".join(describe(table, detail) for table in tables)


def _words(text: str) -> set[str]:
    return {word.casefold() for word in _WORDS.findall(text)}


def _relevance(table: Table, asked: set[str]) -> float:
    def matched(names: set[str]) -> int:
        return sum(any(_alike(word, name) for name in names) for word in asked)

    own = _words(table.name)
    in_columns = matched({word for column in table.columns for word in _words(column.name)})
    # "orders" is a better match for orders than order_audit_log is.
    return matched(own) * (3 + 1 / max(1, len(own))) + in_columns


def _alike(word: str, name: str) -> bool:
    if word == name:
        return len(word) > 2 or not word.isascii() or word.isdigit()
    if not name.isascii() and len(name) > 1 and name in word:
        return True  # Chinese has no spaces between words.
    return min(len(word), len(name)) > 3 and word[:3] == name[:3] and likeness(word, name) >= 0.8
