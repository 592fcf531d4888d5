"""What the ledger knows of a program's calls, which are not among a thread's messages."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from thinkact.invocation import Invocation
from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.limits import Usage
from thinkact.metadata import SUBAGENT, SUBAGENT_EVIDENCE, SUBAGENT_OUTPUTS, Outcome
from thinkact.prompts import load_prompts
from thinkact.provenance.evidence import for_caller
from thinkact.tool_calls.decisions import fingerprint
from thinkact.tool_calls.outcomes import calls_in, results_in
from thinkact.tool_calls.outputs import stored_outputs
from thinkact.tool_calls.results import TEXTS, result_for, with_text

PROMPTS = load_prompts("code")
_WORDS = {"success": "done", "skipped": "done before, not repeated", "error": "failed"}


def inner_id(program_id: str, digest: str) -> str:
    return f"{program_id}.{digest}"


def split_id(call_id: str) -> tuple[str, str]:
    """The program's id and the call's digest. The first is empty for a call of the model's."""
    program_id, _, digest = call_id.rpartition(".")
    return program_id, digest


def start_time(invocation: Invocation, program_id: str) -> datetime:
    """When the program first ran. That is its clock in every replay."""
    if (stored := _load_note(invocation, program_id, "clock")) is None:
        stored = datetime.now().astimezone().isoformat()
        _store_note(invocation, program_id, "clock", stored)
    return datetime.fromisoformat(stored)


def note_shown(invocation: Invocation, program_id: str, call_ids: Iterable[str]) -> None:
    """Remember which calls are put to a person, for `withdraw_unreached`."""
    known = _load_note(invocation, program_id, "shown") or []
    if new := sorted({*call_ids} - {*known}):
        _store_note(invocation, program_id, "shown", [*known, *new])


def withdraw_unreached(invocation: Invocation, program_id: str, reached: Collection[str]) -> int:
    """Close the calls that a person was shown and the program never came to. Returns how many."""
    ledger, shown = invocation.ledger, _load_note(invocation, program_id, "shown") or []
    ids = (call_id for call_id in shown if call_id not in reached)
    entries = (
        entry for call_id in ids for entry in ledger.of_call(invocation.thread, call_id)[-1:]
    )
    unreached = [entry for entry in entries if not entry.attempts]
    for entry in unreached:
        if not entry.is_finished:
            result = result_for(entry, "rejected", PROMPTS["withdrawn"])
            # In no run, since the next program may well ask for the same call.
            ledger.record(replace(entry, status="rejected", run=NO_RUN, result=result))
    return len(unreached)


def _load_note(invocation: Invocation, program_id: str, name: str) -> Any:
    entries = invocation.ledger.of_call(invocation.thread, inner_id(program_id, name))
    return entries[-1].result if entries else None


def _store_note(invocation: Invocation, program_id: str, name: str, value: Any) -> None:
    """A note is stored as the result of a read, so that it lives and goes with its thread."""
    call_id, asked = inner_id(program_id, name), fingerprint(name)
    entry = LedgerEntry(invocation.thread, call_id, asked, asked, name, {}, "read", NO_RUN, "")
    invocation.ledger.record(replace(entry, status="succeeded", result=value))


def changes_by(invocation: Invocation, program_ids: Collection[str]) -> list[LedgerEntry]:
    """The calls by which these programs may have changed something, here or in a fork."""
    entries = invocation.ledger.happened(invocation.thread)
    return [entry for entry in entries if split_id(entry.call_id)[0] in program_ids]


def as_messages(invocation: Invocation, entries: Iterable[LedgerEntry]) -> list[BaseMessage]:
    """Each call and its result, as a thread would hold them."""
    messages: list[BaseMessage] = []
    for entry in {entry.call_id: entry for entry in entries}.values():
        outcome: Outcome = "success" if entry.status == "succeeded" else "unknown"
        versions = invocation.ledger.of_call(entry.thread or "", entry.call_id)
        stored = results_in([v.result for v in versions if v.status == "succeeded"])
        text = TEXTS["done" if outcome == "success" else "may_have_happened"]
        call = tool_call(name=entry.tool, args=entry.arguments, id=entry.call_id)
        result = stored[-1] if stored else result_for(entry, outcome, text)
        messages += [AIMessage("", tool_calls=[call]), result]
    return messages


def count_calls(calls: Sequence[dict[str, Any]], unreached: int) -> list[str]:
    """Lines for the model, which tell how the calls of each tool ended."""
    by_tool: dict[str, Counter[str]] = {}
    for call in calls:
        by_tool.setdefault(call["tool"], Counter())[call["status"]] += 1
    lines = [
        f"Calls of {tool}: {'; '.join(f'{n} {_WORDS.get(s, s)}' for s, n in counts.items())}."
        for tool, counts in by_tool.items()
    ]
    return [*lines, PROMPTS["unreached"].format(count=unreached)] if unreached else lines


def attach_calls(
    result: ToolMessage, messages: Sequence[BaseMessage], calls: Sequence[dict[str, Any]]
) -> None:
    """Store a program's calls in its result, as for a subagent. The ledger has their results."""
    without_results = [{**call, "result": None} for call in calls]
    SUBAGENT.set(result, {"usage": Usage().amounts(), "calls": without_results})
    SUBAGENT_EVIDENCE.set(result, for_caller(messages, str(result.text)))
    SUBAGENT_OUTPUTS.set(result, stored_outputs(messages))


def with_changes_made(result: ToolMessage, invocation: Invocation) -> ToolMessage:
    """Add what a program has changed to a result that stands in for its own, as after a crash."""
    if SUBAGENT.get(result):
        return result
    program_id = result.tool_call_id
    changes = changes_by(invocation, [program_id])
    has_ended = result.status == "success"
    made = {entry.call_id for entry in changes}
    unreached = 0 if has_ended else withdraw_unreached(invocation, program_id, made)
    if not (changes or unreached):
        return result
    messages = as_messages(invocation, changes)
    calls = calls_in(messages)
    lines = [] if has_ended else count_calls(calls, unreached)
    lines += [PROMPTS["not_repeated"]] if changes and not has_ended else []
    result = with_text(result, "\n".join([result.text, *lines]))
    attach_calls(result, messages, calls)
    return result
