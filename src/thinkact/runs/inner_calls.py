"""The calls of a program that has not ended. Only the ledger has them, until it has a result."""

from typing import Any

from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.journal.saver import Journal
from thinkact.tool_calls.outcomes import outcome_of, results_in


def inner_entries(journal: Journal, thread: str, call_id: str) -> list[LedgerEntry]:
    """Those that have begun come first. A call that is no program has none."""
    entries = (entry for entry in journal.ledger.inside(thread, call_id) if entry.run != NO_RUN)
    return sorted(entries, key=lambda entry: not entry.attempts)


def call_json(entry: LedgerEntry) -> dict[str, Any]:
    """As `calls_in` lists a call. The ledger does not keep a read's arguments."""
    result = next(iter(results_in(entry.result)), None)
    return {
        "call_id": entry.call_id,
        "tool": entry.tool,
        "arguments": entry.arguments,
        "status": outcome_of(result) if result else "pending",
        "result": None,
    }
