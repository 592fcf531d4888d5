"""A program's result. Its calls are counted here, since the program's own count may be wrong."""

import json
from collections import Counter
from typing import Any

from langchain_core.messages import ToolMessage

from thinkact.limits import Usage
from thinkact.metadata import EDITED_ARGUMENTS, SUBAGENT, SUBAGENT_EVIDENCE, SUBAGENT_OUTPUTS
from thinkact.provenance.evidence import for_caller
from thinkact.text import one_line
from thinkact.tool_calls.outcomes import results_in
from thinkact.tool_calls.outputs import stored_outputs
from thinkact.tool_calls.results import tool_result
from thinkact.tools.code.program import PROMPTS, Run

_MAX_LISTED = 10
_WORDS = {"success": "done", "skipped": "done before, not repeated", "error": "failed"}


def result_of(run: Run, tool_name: str) -> ToolMessage:
    """What happened comes first, since a long output is cut."""
    messages, calls = run.calls.messages, run.calls.outcomes()
    outputs = stored_outputs(messages)
    edited = {r.tool_call_id for r in results_in(messages) if EDITED_ARGUMENTS.get(r) is not None}
    parts = [f"Error: {run.end.error}"] if run.end.error else []
    parts += [*_counts(calls), *_exceptions(calls, edited), *outputs["notes"]]
    parts += [f"Value: {run.end.value}"] if run.end.value else []
    parts += [f"Printed:\n{run.printed.rstrip()}"] if run.printed.strip() else []
    text = "\n".join(parts) or PROMPTS["no_output"]
    outcome: Any = "error" if run.end.error else "success"
    result = tool_result(run.program.call_id, tool_name, outcome, text)
    # As for a subagent, and without the results, which the ledger holds.
    without_results = [{**call, "result": None} for call in calls]
    SUBAGENT.set(result, {"usage": Usage().amounts(), "calls": without_results})
    SUBAGENT_EVIDENCE.set(result, for_caller(messages, text))
    SUBAGENT_OUTPUTS.set(result, outputs)
    return result


def _counts(calls: list[dict[str, Any]]) -> list[str]:
    by_tool: dict[str, Counter[str]] = {}
    for call in calls:
        by_tool.setdefault(call["tool"], Counter())[call["status"]] += 1
    return [
        f"Calls of {tool}: {'; '.join(f'{n} {_WORDS.get(s, s)}' for s, n in counts.items())}."
        for tool, counts in by_tool.items()
    ]


def _exceptions(calls: list[dict[str, Any]], edited: set[str]) -> list[str]:
    """The calls that did not go as the program wrote them."""
    odd = [c for c in calls if c["call_id"] in edited or c["status"] not in ("success", "skipped")]
    lines = [
        f"- {call['tool']} {one_line(json.dumps(call['arguments'], ensure_ascii=False), 150)}: "
        + ("changed by the user" if call["status"] == "success" else one_line(call["result"], 200))
        for call in odd[:_MAX_LISTED]
    ]
    return [*lines, f"- and {len(odd) - _MAX_LISTED} more"] if len(odd) > _MAX_LISTED else lines
