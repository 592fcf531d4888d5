"""What became of calls that a person has decided on."""

import json
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from thinkact.journal.contract import LedgerEntry
from thinkact.journal.decision_log import DecisionLog
from thinkact.journal.saver import Journal
from thinkact.metadata import EDITED_ARGUMENTS, IS_PLACEHOLDER
from thinkact.runs.progress import read_thread_state
from thinkact.runs.result import Result
from thinkact.text import one_line
from thinkact.tool_calls.outcomes import outcome_of, own_text, results_in

State = Literal[
    "running",
    "held",  # approved, and behind a call that still waits
    "done",
    "skipped",
    "failed",
    "rejected",
    "withdrawn",  # by a cancel or a new message
    "unknown",
    "waiting",
    "stopped",  # the run ended before the call did
    "unseen",  # not this user's to know
    "closed",  # nothing is known of it, as when its thread was deleted
]
_STATE_BY_OUTCOME: dict[str, State] = {
    "success": "done",
    "succeeded": "done",
    "skipped": "skipped",
    "error": "failed",
    "invalid": "failed",
    "failed": "failed",
    "rejected": "rejected",
    "superseded": "unknown",
    "unknown": "unknown",
}
_MAX_TEXT_CHARS = 300


class CallOutcome(TypedDict):
    state: State
    text: str
    """The tool's result or error, or why the run did not get to it."""
    edited: str | None
    """The arguments as JSON, if a person changed them."""


def call_outcomes(journal: Journal, thread: str, call_ids: Sequence[str]) -> dict[str, CallOutcome]:
    state = read_thread_state(journal, thread)
    result = state.result if state else Result(thread, "stopped")
    reported = {message.tool_call_id: message for message in results_in(result.messages)}
    waiting = {question.value.get("call_id") for question in result.questions}
    entries = _latest_entries(journal, thread, call_ids)
    decided = {one.call_id: one.type for one in DecisionLog(journal.database).of_thread(thread)}
    # The ledger's results are unredacted, so not for an agent with the user's own middleware.
    may_quote_ledger = bool(state and journal.threads.settings(thread))

    def outcome(call_id: str) -> CallOutcome:
        entry = entries.get(call_id)
        recorded = next(iter(results_in(entry.result)), None) if entry else None
        message = reported.get(call_id) or recorded
        edited = entry.arguments if entry and entry.is_edited else EDITED_ARGUMENTS.get(message)
        found = _STATE_BY_OUTCOME.get(outcome_of(message) if message else _status_of(entry))
        text = ""
        if not found:
            found = _state_without_result(result, entry, call_id in waiting)
            text = (result.error or "") if found in ("waiting", "stopped") else ""
        elif found == "rejected" and decided.get(call_id) == "withdraw":
            found = "withdrawn"
        elif IS_PLACEHOLDER.get(message):  # As when a person said that it had taken effect.
            found = "skipped" if entry and not entry.attempts else found
        elif message and found in ("done", "failed") and (may_quote_ledger or call_id in reported):
            text = own_text(message).removeprefix("Error: ")
        return {"state": found, "text": one_line(text, _MAX_TEXT_CHARS), "edited": _json(edited)}

    return {call_id: outcome(call_id) for call_id in call_ids}


def _latest_entries(
    journal: Journal, thread: str, call_ids: Sequence[str]
) -> dict[str, LedgerEntry]:
    """By call id. A program may have thousands of calls, so those are read in one query."""
    programs = {call_id.rpartition(".")[0] for call_id in call_ids} - {""}
    found = [entry for program in programs for entry in journal.ledger.inside(thread, program)]
    for call_id in (call_id for call_id in call_ids if not call_id.rpartition(".")[0]):
        found += journal.ledger.of_call(thread, call_id)
    return {entry.call_id: entry for entry in found}


def _status_of(entry: LedgerEntry | None) -> str:
    return entry.status if entry else ""


def _state_without_result(result: Result, entry: LedgerEntry | None, is_waiting: bool) -> State:
    if result.status == "running":
        return "running"
    if entry and entry.outcome_is_unknown:
        return "unknown"
    if is_waiting:
        return "waiting"
    if not entry:
        return "closed"
    return "held" if result.status == "paused" else "stopped"


def _json(arguments: dict[str, Any] | None) -> str | None:
    return None if arguments is None else json.dumps(arguments, ensure_ascii=False, default=str)
