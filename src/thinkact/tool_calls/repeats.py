"""Whether a call would repeat an earlier one. The model can make the same call under a new id."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from thinkact.context import current_context
from thinkact.invocation import Invocation
from thinkact.journal.contract import Ledger, LedgerEntry, Status
from thinkact.metadata import SUBAGENT, USAGE, pattern_data, stop_reason_of
from thinkact.tool_calls.arguments import Arguments
from thinkact.tool_calls.decisions import Reason, fingerprint
from thinkact.tool_calls.files import attached
from thinkact.tool_calls.outcomes import calls_in, latest_calls, outcome_of, with_subagent_calls
from thinkact.tool_calls.programs import split_id
from thinkact.tool_calls.results import TEXTS, decision_text, result_for

_ACTED = ("success", "unknown")


@dataclass(frozen=True)
class Verdict:
    """What to do with a call: run it, ask a person, or give a result in its place."""

    result: Any = None
    """Given to the model in place of running the call."""
    ask: Reason | None = None
    """Why a person must decide first."""
    unsettled: list[LedgerEntry] = field(default_factory=list)
    """Earlier calls like this one whose outcome is unknown."""


RUN = Verdict()


def run_id_of(messages: Sequence[BaseMessage]) -> str:
    """The id of the latest run, which is that of the user's message that started it."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            return message.id or ""
        if usage := USAGE.get(message):
            return str(usage["run"])
    return ""


def judge(
    entry: LedgerEntry,
    arguments: Arguments,
    invocation: Invocation,
    messages: Sequence[BaseMessage],
    is_asked: bool,
) -> Verdict:
    """Compare a call with its twins: earlier ones with the same tool, arguments and attachments.

    `is_asked` tells whether the call needs approval. An idempotent call may get a twin's key.
    """
    if entry.kind == "read" and not is_asked:
        return RUN
    ledger, thread = invocation.ledger, invocation.thread
    statuses: list[Status] = ["started"]
    if entry.kind == "write" or is_asked:
        statuses += ["succeeded", "rejected", "failed", "waiting", "approved", "cleared"]
    spellings = {fingerprint(entry.tool, spelling) for spelling in arguments.spellings()}
    found = ledger.alike(thread, spellings, statuses)
    others = [other for other in found if not _is_same_entry(other, entry)]
    twins = [other for other in others if _is_twin(other, arguments, spellings)]
    for other in [twin for twin in twins if _attaches_other_content(twin, entry)]:
        others.remove(other)
        twins.remove(other)
    if entry.status in ("new", "waiting") and (refusal := _already_refused(entry, others, twins)):
        return Verdict(refusal)
    if entry.is_repeatable:
        if entry.kind == "idempotent":
            entry.key = _inherited_key(entry, twins, spellings, invocation) or entry.key
        return RUN

    # A program may have changed something since, which the thread does not show yet.
    may_skip = entry.kind == "write" and entry.status == "new" and not current_context().inner_call
    if may_skip and (needless := _needless_repeat(entry, twins, ledger, messages)):
        return Verdict(needless)

    # The same call with other arguments: a middleware, or an edit of the state, changed them.
    versions = [
        v
        for v in ledger.of_call(thread, entry.call_id)
        if v.asked_fingerprint != entry.asked_fingerprint
    ]
    unsettled = [other for other in (*twins, *versions) if other.outcome_is_unknown]
    if entry.kind != "write":
        unsettled = [other for other in unsettled if other.call_id not in invocation.tracked_calls]
    if unsettled:
        return Verdict(ask="unknown_outcome", unsettled=unsettled)
    own = next((call for call in latest_calls(messages) if call["id"] == entry.call_id), None)
    is_rewritten = (
        own is not None and fingerprint(own["name"], own["args"]) != entry.asked_fingerprint
    )
    is_resumed = entry.call_id not in invocation.tracked_calls
    if is_rewritten and is_resumed and any(version.may_have_happened for version in versions):
        return Verdict(ask="repeat")

    if entry.kind == "undeclared":
        return _judge_undeclared(entry, invocation)
    done = [twin for twin in twins if twin.may_have_happened]
    return _judge_repeated_write(entry, done, messages) if done else RUN


def was_used_in_earlier_round(tools: set[str], messages: Sequence[BaseMessage]) -> bool:
    """Whether one of `tools` acted before a pattern's current attempt or revised plan.

    It goes by the name alone, since a reworded mail has other arguments and is still a repeat.
    """
    current_round, acted = None, set()
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, ToolMessage):
            if tools & _tools_that_may_have_acted(message):
                acted.add(message.tool_call_id)
        elif calls := getattr(message, "tool_calls", None):
            its_round = pattern_data(message).get("round")
            if not (current_round := current_round or its_round):
                break
            if its_round != current_round and any(call["id"] in acted for call in calls):
                return True
    return False


def _tools_that_may_have_acted(result: ToolMessage) -> set[str | None]:
    if subagent := SUBAGENT.get(result):
        calls = with_subagent_calls(subagent["calls"])
        return {result.name, *(call["tool"] for call in calls if call["status"] in _ACTED)}
    return {result.name} if outcome_of(result) in _ACTED else set()


def _is_twin(other: LedgerEntry, arguments: Arguments, spellings: set[str]) -> bool:
    """Whether an entry that was found by one of `spellings` does the same as this call."""
    if other.given is None:  # Of format 1 or of a deleted thread: only fingerprints can tell.
        return not other.is_edited or other.run_fingerprint in spellings
    # A fresh id or time that a default or a validator adds does not make it another call.
    return all(
        other.arguments.get(name) == arguments.resolved.get(name)
        or other.given.get(name, ...) == arguments.given.get(name, ...)
        for name in other.arguments | arguments.resolved
    )


def _attaches_other_content(twin: LedgerEntry, entry: LedgerEntry) -> bool:
    """A fork's copy of this very call stays a twin, as does one whose files are forgotten."""
    sent = attached(twin.files)
    return bool(sent) and sent != attached(entry.files) and twin.call_id != entry.call_id


def _inherited_key(
    entry: LedgerEntry, twins: list[LedgerEntry], spellings: set[str], invocation: Invocation
) -> str | None:
    """The key of this call before a fork, or of a try that was lost and has not succeeded since."""
    ledger, thread = invocation.ledger, invocation.thread
    for copy in ledger.in_forks(thread, entry.call_id, entry.asked_fingerprint):
        if copy.key and (
            copy.run_fingerprint in spellings or not (copy.is_edited or entry.is_edited)
        ):
            return copy.key
    started = (twin for twin in twins if twin.status == "started")
    lost_keys = [twin.key for twin in started if twin.call_id not in invocation.tracked_calls]
    if not lost_keys:
        return None
    succeeded = {twin.key for twin in ledger.alike(thread, spellings, ["succeeded"])}
    return next((key for key in lost_keys if key not in succeeded), None)


def _judge_undeclared(entry: LedgerEntry, invocation: Invocation) -> Verdict:
    """Let an undeclared tool be called twice, but keep a fork from making one call again."""
    copies = invocation.ledger.in_forks(invocation.thread, entry.call_id, entry.asked_fingerprint)
    if not copies:
        return RUN
    if copies[-1].result and not entry.is_edited:
        return Verdict(copies[-1].result)
    return Verdict(ask="repeat")


def _is_same_entry(one: LedgerEntry, other: LedgerEntry) -> bool:
    return (one.thread, one.call_id, one.asked_fingerprint) == (
        other.thread,
        other.call_id,
        other.asked_fingerprint,
    )


def _already_refused(
    entry: LedgerEntry, others: list[LedgerEntry], twins: list[LedgerEntry]
) -> ToolMessage | None:
    for other in others:
        if (other.thread, other.run) != (entry.thread, entry.run):
            continue
        if other in twins and other.status == "rejected":
            return result_for(entry, "rejected", decision_text("already_rejected"))
        if other not in twins and other.is_edited:
            return result_for(entry, "rejected", decision_text("already_edited"))
    return None


def _needless_repeat(
    entry: LedgerEntry, twins: list[LedgerEntry], ledger: Ledger, messages: Sequence[BaseMessage]
) -> ToolMessage | None:
    """The result of a write that this run has asked for already, with no other change since."""
    in_run = (twin for twin in twins if (twin.thread, twin.run) == (entry.thread, entry.run))
    by_id = {twin.call_id: twin for twin in in_run}
    if not by_id:
        return None
    in_step = {call["id"] for call in latest_calls(messages)}
    earlier = list(takewhile(lambda call: call["call_id"] != entry.call_id, calls_in(messages)))
    for call in reversed(with_subagent_calls(earlier)):
        call_id = call["call_id"]
        if twin := by_id.get(call_id):
            if call_id in in_step:
                return result_for(entry, "skipped", TEXTS["duplicate"].format(call_id=call_id))
            if twin.status == "succeeded":
                return result_for(entry, "skipped", TEXTS["already_succeeded"])
        elif "calls" not in call:  # A subagent is judged by its own calls.
            versions = ledger.of_call(entry.thread or "", call_id)
            if any(version.kind != "read" and version.may_have_happened for version in versions):
                break
    return None


def _calls_of_finished_program(result: ToolMessage) -> list[str]:
    """Not those of one that failed: a new request may only be to finish its job."""
    report = SUBAGENT.get(result) if result.status == "success" else None
    ids = [call["call_id"] for call in report["calls"]] if report else []
    return ids if ids and split_id(ids[0])[0] else []


def _judge_repeated_write(
    entry: LedgerEntry, done: list[LedgerEntry], messages: Sequence[BaseMessage]
) -> Verdict:
    in_thread: set[str] = set()
    in_answered_run: set[str] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            in_thread |= {message.tool_call_id, *_calls_of_finished_program(message)}
        elif stop_reason_of(message) == "answered":
            in_answered_run |= in_thread
    # Once a run has been answered, asking for the same thing again is the user's own wish.
    # Not so after a run that broke off, nor on another branch of the thread's history.
    if all(twin.call_id in in_answered_run and twin.run != entry.run for twin in done):
        return RUN
    return Verdict(ask="repeat")
