"""What the ledger knows of calls that have no result in the thread: running, paused or stopped."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.journal.saver import Journal
from thinkact.runs.inner_calls import call_json, inner_entries
from thinkact.tool_calls.declaration import RUN_PYTHON
from thinkact.tool_calls.outcomes import calls_in, open_calls, with_subagent_calls

InnerCalls = dict[str, list[dict[str, Any]]]
"""By the id of a call: the call itself, or the writes of its program or subagent.

Each is as `calls_in` lists it.
"""


def unreported_calls(journal: Journal, thread: str, messages: Sequence[BaseMessage]) -> InnerCalls:
    """Those that have begun or were edited. One that is in flight has the status "pending"."""
    found: dict[str, list[LedgerEntry]] = {}
    for call in open_calls(messages):
        call_id = call["id"] or ""
        if call["name"] == RUN_PYTHON:
            found[call_id] = [e for e in inner_entries(journal, thread, call_id) if _is_write(e)]
        else:
            own = journal.ledger.of_call(thread, call_id)[-1:]
            found[call_id] = [entry for entry in own if entry.attempts or entry.is_edited]
    # The ledger does not say which subagent made a call, so they go to the first that may have.
    callers = [id_ for id_, own in found.items() if any(_may_have_called(e, id_) for e in own)]
    if callers:
        known = {call["call_id"] for call in with_subagent_calls(calls_in(messages))}
        known |= {entry.call_id for entries in found.values() for entry in entries}
        happened = (entry for entry in journal.ledger.happened(thread) if entry.thread == thread)
        found[callers[0]] += [e for e in happened if e.call_id not in known and e.run != NO_RUN]
    return {
        call_id: [_json(entry) for entry in entries if entry.kind != "read" or entry.is_edited]
        for call_id, entries in found.items()
    }


def _is_write(entry: LedgerEntry) -> bool:
    return bool(entry.attempts) and entry.kind != "read"


def _may_have_called(entry: LedgerEntry, call_id: str) -> bool:
    """Whether it is an open call that is safe to start again, as a subagent's is."""
    return entry.call_id == call_id and entry.is_repeatable and not entry.is_finished


def _json(entry: LedgerEntry) -> dict[str, Any]:
    return call_json(entry) | {"edited": entry.is_edited, "has_begun": bool(entry.attempts)}
