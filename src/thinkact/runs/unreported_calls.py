"""The calls that programs made, also where a program has given no result."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.journal.saver import Journal
from thinkact.tool_calls.declaration import RUN_PYTHON
from thinkact.tool_calls.outcomes import calls_in

InnerCalls = dict[str, list[dict[str, Any]]]
"""By the id of the program's call, and each as `calls_in` lists it."""


def unreported_calls(journal: Journal, thread: str, messages: Sequence[BaseMessage]) -> InnerCalls:
    """The writes so far of each program that is running, paused or was broken off.

    They come from the ledger, and without their results, which no middleware has seen there.
    """
    programs = (call for call in calls_in(messages) if call["tool"] == RUN_PYTHON)
    found: InnerCalls = {call["call_id"]: [] for call in programs if "calls" not in call}
    for entry in journal.ledger.happened(thread) if found else ():
        program_id = entry.call_id.rpartition(".")[0]
        if entry.thread == thread and program_id in found:
            call = {"call_id": entry.call_id, "tool": entry.tool, "arguments": entry.arguments}
            status = "success" if entry.status == "succeeded" else "unknown"
            found[program_id].append(call | {"status": status, "result": None})
    return {program_id: calls for program_id, calls in found.items() if calls}
