"""References such as #E1 in a planned call, and putting results in their place as values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import ToolMessage

from thinkact.effects.observations import EDITED, full_text
from thinkact.tools.sql.results import read_back

REFERENCE = re.compile(r"#E(\d{1,9})(?!\d)")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?", re.ASCII)
_SQL_PART = re.compile(
    rf"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|{REFERENCE.pattern}""",
    re.DOTALL,
)
# Quoting that differs between engines, so that a reference's place cannot be told for certain.
_UNCLEAR_SQL = re.compile(r"[\\`$\[]|/\*|(?<!\w)[eE]'")


class NotAValue(Exception):
    pass


def references_in(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        yield from map(int, REFERENCE.findall(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references_in(item)


def value_of(result: ToolMessage, language: str | None) -> str:
    """Of a query that gave one cell, that cell."""
    text = full_text(result)
    if EDITED in result.response_metadata and text == result.text:
        text = text.partition("\n")[2]  # The first line tells of the edit.
    table = read_back(text) if language == "sql" else None
    is_one_cell = table and len(table["rows"]) == 1 and len(table["columns"]) == 1
    return str(table["rows"][0][0]) if table and is_one_cell else text


def substituted(value: Any, results: Mapping[int, str], language: str | None) -> Any:
    """In one pass, so that a result which holds a reference is left as it is."""
    if isinstance(value, dict):
        return {key: substituted(item, results, language) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, results, language) for item in value]
    if not isinstance(value, str) or not REFERENCE.search(value):
        return value
    if language == "sql":
        return _in_sql(value, results)
    written = _as_number if language == "arithmetic" else str
    return REFERENCE.sub(lambda found: written(results[int(found[1])]), value)


def _as_number(text: str) -> str:
    if not _NUMBER.fullmatch(text):
        raise NotAValue("a result that it needs is not one number")
    return f"({text})" if text.startswith("-") else text


def _in_sql(statement: str, results: Mapping[int, str]) -> str:
    are_numbers = all(_NUMBER.fullmatch(results[each]) for each in references_in(statement))
    if not are_numbers and _UNCLEAR_SQL.search(statement):
        raise NotAValue("text cannot be put safely into SQL with that quoting")

    def written(part: re.Match[str]) -> str:
        if part[1]:
            text = results[int(part[1])]
            return _as_number(text) if _NUMBER.fullmatch(text) else f" '{_doubled(text)}'"
        if (quote := part[0][0]) in "'\"":
            return REFERENCE.sub(lambda found: _doubled(results[int(found[1])], quote), part[0])
        return part[0]

    return _SQL_PART.sub(written, statement)


def _doubled(text: str, quote: str = "'") -> str:
    return text.replace(quote, quote * 2)
