"""A program's result. Its calls are counted here, since the program's own count may be wrong."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from thinkact.metadata import EDITED_ARGUMENTS, IS_PLACEHOLDER, NOTE_BEFORE, Outcome
from thinkact.text import one_line
from thinkact.tool_calls.outcomes import results_in
from thinkact.tool_calls.outputs import stored_outputs
from thinkact.tool_calls.programs import PROMPTS, attach_calls, count_calls
from thinkact.tool_calls.results import tool_result
from thinkact.tools.code.sandbox import End

_MAX_LISTED = 10


def summarize(
    call_id: str,
    tool_name: str,
    end: End,
    messages: list[BaseMessage],
    calls: Sequence[dict[str, Any]],
    unreached: int,
) -> ToolMessage:
    """What happened comes first, since a long output is cut."""
    lines = [f"Error: {end.error}"] if end.error else []
    lines += [*count_calls(calls, unreached), *_exceptions(calls, messages)]
    lines += stored_outputs(messages)["notes"]
    label, output = _output(end)
    note = "\n".join([*lines, label]) if output else "\n".join(lines) or PROMPTS["no_output"]
    outcome: Outcome = "error" if end.error else "success"
    if any(call["status"] == "unknown" for call in calls):
        outcome = "unknown"
    result = tool_result(call_id, tool_name, outcome, note + output)
    # So `own_text` gives the output alone, for a pattern or the guided loop to pass on.
    if outcome == "success" and output:
        NOTE_BEFORE.set(result, note)
    elif outcome == "success":
        IS_PLACEHOLDER.set(result, True)
    attach_calls(result, messages, calls)
    return result


def _output(end: End) -> tuple[str, str]:
    """The program's output, and the label that goes before it."""
    printed = end.printed.rstrip()
    if not end.value:
        return "Printed:\n", printed
    return "Value: ", f"{end.value}\nPrinted:\n{printed}" if printed else end.value


def _exceptions(calls: Sequence[dict[str, Any]], messages: list[BaseMessage]) -> list[str]:
    """The calls that did not go as the program wrote them."""
    edited = {r.tool_call_id for r in results_in(messages) if EDITED_ARGUMENTS.get(r) is not None}
    odd = [c for c in calls if c["call_id"] in edited or c["status"] not in ("success", "skipped")]
    lines = []
    for call in odd[:_MAX_LISTED]:
        arguments = one_line(json.dumps(call["arguments"], ensure_ascii=False), 150)
        has_run = call["status"] in ("success", "skipped")
        why = "changed by the user" if has_run else one_line(call["result"], 200)
        lines.append(f"- {call['tool']} {arguments}: {why}")
    return [*lines, f"- and {len(odd) - _MAX_LISTED} more"] if len(odd) > _MAX_LISTED else lines
