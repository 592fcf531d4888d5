"""Between a program's values and a tool's arguments and results."""

import json
from collections.abc import Collection, Sized
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from thinkact.artifacts import Table
from thinkact.models.tool_calling.schemas import ToolSchema, check_storable
from thinkact.text import one_line, sendable
from thinkact.tool_calls.declaration import kind_of, language_of
from thinkact.tool_calls.outcomes import own_text
from thinkact.tool_calls.results import TEXTS
from thinkact.tools.code.limits import MAX_OUTPUT_CHARS


@dataclass(frozen=True)
class Call:
    """A call as the program made it."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class NoResult:
    """What a program gets from a call that has not run. It may keep or print it, and no more."""

    name: str = "CallHasNoResult"
    """Of its class in the sandbox."""


NO_RESULT = NoResult()


class BadValue(Exception):
    """The message is raised in the program."""


def arguments_of(call: Call, schema: ToolSchema) -> dict[str, Any]:
    """The call's arguments as JSON holds them, mended as a model's would be."""
    by_position = dict(zip(schema.properties, call.args, strict=False))
    if len(by_position) < len(call.args) or by_position.keys() & call.kwargs.keys():
        raise BadValue(f"Call it with keyword arguments: {schema.signature()}")
    try:
        if is_too_large(given := by_position | call.kwargs):
            raise ValueError(f"they have over {MAX_OUTPUT_CHARS:,} characters")
        text = json.dumps(given, default=_as_json, ensure_ascii=False)
        return schema.mend(check_storable(sendable(json.loads(text))))
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValue(f"The arguments of {call.name} cannot be passed: {error}.") from None


def is_too_large(value: Any) -> bool:
    """Measured before it is written out: a small value that shares its parts can be a huge text."""
    room, due = MAX_OUTPUT_CHARS, [value]
    while due and room >= 0:
        item = due.pop()
        item = getattr(item, "attributes", item)  # An instance of the program's own class.
        if isinstance(item, int):
            room -= item.bit_length() // 4
        elif isinstance(item, Sized):
            room -= len(item)
            if isinstance(item, Collection) and not isinstance(item, str | bytes):
                due += chain(item, item.values()) if isinstance(item, dict) else item
    return room < 0


def _as_json(value: Any) -> Any:
    if getattr(value, "name", None) == NO_RESULT.name:
        return NO_RESULT.name
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"a {type(value).__name__} is not text, a number, a list or a dict")


def value_of(result: ToolMessage, tool: BaseTool) -> Any:
    """A successful result as data. If a middleware rewrote the text, that is all there is."""
    text, returned = own_text(result), return_type(tool)
    if (table := Table.of(result)) and language_of(tool) != "arithmetic":
        return _records(table)
    if table:  # The calculator keeps its one value as text.
        with suppress(ValueError):
            return json.loads(str(table.rows[0][0]).lower())
    match result.artifact:
        case {"kind": "thinkact.mcp", "structured_content": data}:
            # A server wraps a value that is no object.
            return data["result"] if isinstance(data, dict) and [*data] == ["result"] else data
    if text == TEXTS["empty"]:
        return [] if (get_origin(returned) or returned) is list else ""
    if returned is not str:
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            # A code such as 1.10 is not the number 1.1.
            if isinstance(value, dict | list) or json.dumps(value) == text:
                return value
    if _returns_rows(tool):
        raise BadValue(f"{tool.name} gave no rows, but this: {one_line(text, 500)}")
    return text


def _records(table: Table) -> list[dict[str, Any]]:
    if not table.is_whole:
        raise BadValue(
            f"The result is too large: a program gets at most {len(table.rows):,} such rows at "
            "once. Aggregate in SQL, select fewer columns, or use ORDER BY with LIMIT and OFFSET."
        )
    if (records := table.records()) is None:
        raise BadValue("Two columns of the result have one name. Rename one with AS.")
    return records


def _returns_rows(tool: BaseTool) -> bool:
    return kind_of(tool) == "read" and language_of(tool) == "sql"


def return_type(tool: BaseTool) -> Any:
    """The type of what a program gets from the tool, as far as it is declared."""
    if _returns_rows(tool):
        return list[dict[str, Any]]
    if language_of(tool) == "arithmetic":
        return float
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None:
        return Any
    if tool.response_format != "content":
        return str
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, TypeError):  # A name that is only imported for type checking.
        return Any
