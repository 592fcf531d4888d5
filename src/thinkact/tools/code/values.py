"""Between a program's values and a tool's arguments and results."""

import json
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from thinkact.artifacts import Table
from thinkact.metadata import IS_PLACEHOLDER
from thinkact.models.tool_calling.schemas import ToolSchema, check_storable
from thinkact.text import sendable
from thinkact.tool_calls.declaration import kind_of, language_of
from thinkact.tool_calls.outcomes import own_text
from thinkact.tool_calls.results import TEXTS
from thinkact.tools.code.limits import MAX_OUTPUT_CHARS
from thinkact.tools.code.sandbox import Call, CallHasNoResult


class BadValue(Exception):
    """The message is raised in the program."""


def arguments_of(call: Call, schema: ToolSchema) -> dict[str, Any]:
    """The call's arguments as JSON holds them, mended as a model's would be."""
    by_position = dict(zip(schema.properties, call.args, strict=False))
    if len(by_position) < len(call.args) or by_position.keys() & call.kwargs.keys():
        raise BadValue(f"Call it with keyword arguments: {schema.signature()}")
    try:
        text = json.dumps(by_position | call.kwargs, default=_as_json, ensure_ascii=False)
        if len(text) > MAX_OUTPUT_CHARS:
            raise ValueError(f"they have over {MAX_OUTPUT_CHARS:,} characters")
        return schema.mend(check_storable(sendable(json.loads(text))))
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValue(f"The arguments of {call.name} cannot be passed: {error}.") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, CallHasNoResult):
        return CallHasNoResult.__name__
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"a {type(value).__name__} is not text, a number, a list or a dict")


def value_of(result: ToolMessage, tool: BaseTool) -> Any:
    """A successful result as data. A middleware that rewrote a table's text has dropped it."""
    text, returned = own_text(result), return_type(tool)
    if (table := Table.of(result)) and language_of(tool) != "arithmetic":
        return _records(table)
    if table:  # The calculator keeps its one value as text.
        with suppress(ValueError):
            return json.loads(str(table.rows[0][0]).lower())
    if text == TEXTS["empty"]:
        return [] if (get_origin(returned) or returned) is list else ""
    if returned is not str and not IS_PLACEHOLDER.get(result):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            # A code such as 1.10 is not the number 1.1.
            if isinstance(value, dict | list) or json.dumps(value) == text:
                return value
    return text


def _records(table: Table) -> list[dict[str, Any]]:
    if not table.is_whole:
        raise BadValue(
            f"The result is too large: a program gets at most {len(table.rows):,} such rows at "
            "once. Aggregate in SQL, select fewer columns, or use ORDER BY with LIMIT and OFFSET."
        )
    if len({*table.columns}) < len(table.columns):
        raise BadValue("Two columns of the result have one name. Rename one with AS.")
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def return_type(tool: BaseTool) -> Any:
    """The type of what a program gets from the tool, as far as it is declared."""
    if kind_of(tool) == "read" and (language := language_of(tool)):
        return list[dict[str, Any]] if language == "sql" else float
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None or tool.response_format != "content":
        return str
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, TypeError):  # A name that is only imported for type checking.
        return Any
