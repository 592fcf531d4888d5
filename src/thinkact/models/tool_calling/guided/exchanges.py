"""A call together with its result, and the rows in that."""

import json
import re
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.artifacts import Table
from thinkact.metadata import OUTCOME, SUBAGENT


class Exchange(NamedTuple):
    """A call and its result."""

    call: ToolCall
    result: ToolMessage

    @property
    def has_failed(self) -> bool:
        return self.result.status == "error"

    @property
    def is_error(self) -> bool:
        """Whether the tool itself refused it, and not a person or the ledger."""
        return self.has_failed and not OUTCOME.get(self.result)

    @property
    def has_found_nothing(self) -> bool:
        """No rows, or a count of 0 over a name that the data does not have."""
        table = None if self.has_failed else self.table
        return bool(table and (table.is_empty or table.unknown_value))

    @property
    def table(self) -> Table | None:
        return table_in(self.result)

    @property
    def inner_calls(self) -> list[dict[str, Any]]:
        """Those that a program or a subagent made."""
        return report["calls"] if (report := SUBAGENT.get(self.result)) else []


def exchanges_in(messages: list[BaseMessage]) -> list[Exchange]:
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
    calls = (call for m in messages if isinstance(m, AIMessage) for call in m.tool_calls)
    return [Exchange(call, results[call["id"]]) for call in calls if call["id"] in results]


def table_in(result: ToolMessage) -> Table | None:
    """A result's artifact, or its text if that is a JSON list of flat records."""
    if table := Table.of(result):
        return table
    if not re.match(r"\[\s*\{", result.text):
        return None
    try:
        records = json.loads(result.text)
        columns = list(records[0])
        rows = [[record[column] for column in columns] for record in records]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    is_flat = not any(isinstance(cell, dict | list) for row in rows for cell in row)
    return Table(columns, rows) if is_flat else None
