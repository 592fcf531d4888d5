"""Keeping what the user's middleware takes out of a tool's result away from the model.

A result is more than its text: a long one has its rest in metadata, and a query has its rows as an
artifact. These two stand on either side of the user's middleware, which may know of neither.
"""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact.artifacts import Table
from thinkact.context import current_context
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.limits import Limits
from thinkact.metadata import NOTE_BEFORE
from thinkact.middleware.base import CallTool, Middleware
from thinkact.tool_calls.outcomes import results_in
from thinkact.tool_calls.results import cut_to, map_result, uncut, with_text


class ShowWholeResult(Middleware):
    """Gives the user's middleware all of a long result, and notes what it was given."""

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        call_id = request.tool_call["id"] or ""
        result = map_result((yield from call_next(request)), call_id, uncut)
        if current_context().inner_call:
            result = map_result(result, call_id, _with_all_rows)
        for message in results_in(result):
            current_invocation().result_texts[message.tool_call_id] = str(message.text)
        return result


def _with_all_rows(result: ToolMessage) -> ToolMessage:
    """A program gets rows that the text leaves out. As JSON, they are still rows once redacted."""
    table = Table.of(result)
    if not (table and table.query and result.status == "success"):
        return result
    if (records := table.records()) is None:
        return result
    note = NOTE_BEFORE.get(result) or ""
    return with_text(result, note + json.dumps(records, ensure_ascii=False))


@dataclass
class KeepRedactions(Middleware):
    """Cuts a long result as that middleware left it. Drops its rows if it rewrote the text."""

    limits: Limits

    def tool_call(self, request: ToolCallRequest, call_next: CallTool) -> Flow[Any]:
        call_id = request.tool_call["id"] or ""
        result = yield from call_next(request)
        original = current_invocation().result_texts.pop(call_id, "")
        return map_result(result, call_id, partial(self._finish, original))

    def _finish(self, original: str, result: ToolMessage) -> ToolMessage:
        if original not in result.text and _has_data(result):
            result = result.model_copy(update={"artifact": None})
        return cut_to(self.limits.result_chars, result)


def _has_data(result: ToolMessage) -> bool:
    """Whether the artifact holds what the text says, for a pattern or a program to read."""
    is_structured = isinstance(result.artifact, dict) and "structured_content" in result.artifact
    return bool(Table.of(result) or (is_structured and current_context().inner_call))
