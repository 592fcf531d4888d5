"""The writes of the programs that have no result: they are running, paused or broken off."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.journal.saver import Journal
from thinkact.runs.inner_calls import call_json, inner_entries
from thinkact.tool_calls.declaration import RUN_PYTHON
from thinkact.tool_calls.outcomes import open_calls

InnerCalls = dict[str, list[dict[str, Any]]]
"""By the id of the program's call, and each as `calls_in` lists it."""


def unreported_calls(journal: Journal, thread: str, messages: Sequence[BaseMessage]) -> InnerCalls:
    """Those that have begun. One that is in flight has the status "pending"."""
    found: InnerCalls = {}
    for call_id in (
        call["id"] or "" for call in open_calls(messages) if call["name"] == RUN_PYTHON
    ):
        entries = inner_entries(journal, thread, call_id)
        found[call_id] = [call_json(e) for e in entries if e.attempts and e.kind != "read"]
    return found
