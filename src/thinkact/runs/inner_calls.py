"""What only the ledger has: the calls of a program that has not ended, and late results."""

from typing import Any

from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.journal.saver import Journal
from thinkact.tool_calls.outcomes import outcome_of, results_in


def inner_entries(journal: Journal, thread: str, call_id: str) -> list[LedgerEntry]:
    """Those that have begun come first. A call that is no program has none."""
    entries = (entry for entry in journal.ledger.inside(thread, call_id) if entry.run != NO_RUN)
    return sorted(entries, key=lambda entry: not entry.attempts)


def late_outcome(journal: Journal, thread: str, call_id: str) -> dict[str, Any]:
    """What to correct in a call that has run, though its run ended without the result."""
    for entry in journal.ledger.of_call(thread, call_id)[-1:]:
        if entry.attempts and entry.is_finished:
            edit = {"arguments": entry.arguments, "edited": True} if entry.is_edited else {}
            return {"status": call_json(entry)["status"], **edit}
    return {}


def call_json(entry: LedgerEntry) -> dict[str, Any]:
    """As `calls_in` lists a call. The ledger does not keep a read's arguments."""
    result = next(iter(results_in(entry.result)), None)
    # A person's word that it took effect leaves no result.
    without_result = "success" if entry.status == "succeeded" else "pending"
    return {
        "call_id": entry.call_id,
        "tool": entry.tool,
        "arguments": entry.arguments,
        "status": outcome_of(result) if result else without_result,
        "result": None,
    }
