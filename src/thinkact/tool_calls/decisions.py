"""Putting a call to a person, and reading the decision."""

import getpass
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.tools import BaseTool
from langgraph.types import Interrupt, interrupt
from pydantic import BaseModel, ValidationError

from thinkact.compat import GraphInterrupt
from thinkact.context import current_context
from thinkact.errors import DecisionError, SetupError
from thinkact.invocation import Invocation
from thinkact.journal.contract import Decider, LedgerEntry, LoggedDecision
from thinkact.models.tool_calling.schemas import check_storable, schema_of
from thinkact.provenance.source import Source
from thinkact.text import sendable
from thinkact.tool_calls.edit_check import check_edit
from thinkact.tool_calls.validation import argument_problems
from thinkact.trace.spans import Span

Reason = Literal["approval", "unknown_outcome", "repeat"]

CHOICES: dict[Reason, tuple[str, ...]] = {
    "approval": ("approve", "edit", "reject"),
    "unknown_outcome": ("done", "retry", "reject"),
    "repeat": ("approve", "retry", "done", "edit", "reject"),
}
_FIELDS = {"call_id", "tool", "arguments", "reason"}
_DECISION_FIELDS = {"type", "arguments", "reason", "result", "by"}

log = logging.getLogger("thinkact")


@dataclass(frozen=True)
class Decision:
    type: str
    arguments: dict[str, Any]
    note: str
    """The reason for a rejection, or the result of a call that is said to be done."""
    by: str
    """Who decided, if a program that uses the library says so."""


def fingerprint(*parts: Any) -> str:
    """A stable hash of JSON values, such as a tool's name and its arguments."""
    # Lone surrogates become "?", as in a checkpoint, so that a reloaded call still matches.
    text = json.dumps(parts, sort_keys=True, ensure_ascii=False, default=str)
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def question(entry: LedgerEntry, reason: Reason, sources: Sequence[Source] = ()) -> Interrupt:
    """The interrupt that asks about a call. Its id is a hash of all that the person agrees to.

    LangGraph's own ids are positions, so an old answer could fit a new question.
    """
    value = {"call_id": entry.call_id, "tool": entry.tool, "arguments": entry.arguments}
    files = {"files": deepcopy(entry.files)} if entry.files else {}
    why = {"why": entry.why} if entry.why and reason == "repeat" else {}
    question_id = fingerprint(
        entry.thread, entry.call_id, entry.run_fingerprint, reason, entry.attempts, *entry.files
    )
    details = {"reason": reason, **why, "sources": list(sources), **files}
    return Interrupt(value | details, question_id)


def logged(
    thread: str, pending: Interrupt, answer: Mapping[str, Any], decider: Decider
) -> LoggedDecision:
    """A checked answer to a question, as the journal keeps it."""
    call = pending.value
    return LoggedDecision(
        thread=thread,
        call_id=call["call_id"],
        tool=call["tool"],
        reason=call["reason"],
        fingerprint=fingerprint(call["tool"], call["arguments"]),
        type=answer["type"],
        arguments=answer["arguments"] if answer["type"] == "edit" else call["arguments"],
        note=str(answer.get("reason") or answer.get("result") or answer.get("value", "")),
        by=decider.name,
        via=decider.via,
        time=decider.time,
    )


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def is_question(pending: Interrupt) -> bool:
    optional = {"sources", "files", "why"}
    return isinstance(pending.value, dict) and pending.value.keys() - optional == _FIELDS


def is_decision(answer: Any) -> bool:
    return isinstance(answer, dict) and any(answer.get("type") in c for c in CHOICES.values())


def ask(
    invocation: Invocation,
    entry: LedgerEntry,
    reason: Reason,
    tool: BaseTool | None,
    has_task_per_call: bool,
    sources: Sequence[Source] = (),
) -> Decision:
    """Return the decision on this very question, or pause the graph if there is none."""
    pending = question(entry, reason, sources)
    details = span_details(entry) | {"reason": reason, "question": pending.id[:12]}
    span, decision = Span("wait", entry.tool, details=details), None
    try:
        decision = _decision(invocation, pending, entry, tool, has_task_per_call)
        return decision
    finally:
        span.end(decision=decision and decision.type)
        invocation.recorder.add(span)


def span_details(entry: LedgerEntry) -> dict[str, Any]:
    """What puts a call's span in its place: in its step, or under the program that made it."""
    inner = current_context().inner_call
    return {"call_id": entry.call_id, **({"inside": inner.program_id} if inner else {})}


def _decision(
    invocation: Invocation,
    pending: Interrupt,
    entry: LedgerEntry,
    tool: BaseTool | None,
    has_task_per_call: bool,
) -> Decision:
    if pending.id in invocation.decisions:
        try:
            return read_decision(invocation.decisions.pop(pending.id), pending, tool)
        except DecisionError as error:
            invocation.decision_errors.append(str(error))
    elif not invocation.is_durable:
        return _ask_through_plain_graph(pending, entry, tool, has_task_per_call)
    raise GraphInterrupt([pending])


def _ask_through_plain_graph(
    pending: Interrupt, entry: LedgerEntry, tool: BaseTool | None, has_task_per_call: bool
) -> Decision:
    # Answers by position are safe only for the first question of a task that has one call.
    if pending.value["reason"] != "approval" or not has_task_per_call:
        raise SetupError(
            f"The call {entry.call_id} of {entry.tool} needs a person's decision "
            f"({pending.value['reason']}), which this graph cannot take safely. Wrap the outermost "
            "graph in thinkact.durable(), and resume the thread."
        )
    while True:
        try:
            return read_decision(interrupt(pending.value), pending, tool)
        except DecisionError as error:
            log.warning("%s", error)


def read_decision(answer: Any, pending: Interrupt, tool: BaseTool | None) -> Decision:
    """Check a person's answer to a question. Raises DecisionError if it cannot be applied."""
    call = f"The call {pending.value['call_id']} of {pending.value['tool']}"
    reason, asked = pending.value["reason"], pending.value["arguments"]
    fields = answer if isinstance(answer, dict) else {}
    if fields.get("type") not in CHOICES[reason]:
        raise DecisionError(
            f"{call} still waits ({reason}). A decision on it is {{'type': ...}} with one of: "
            f"{', '.join(CHOICES[reason])}."
        )
    # A misspelt "arguments" beside "approve" would run the call as it was.
    if unknown := sorted(map(str, fields.keys() - _DECISION_FIELDS)):
        raise DecisionError(
            f"{call} still waits: a decision has no {unknown[0]!r}. It takes type, arguments, "
            "reason, result and by."
        )
    arguments, by = fields.get("arguments"), str(fields.get("by") or "")
    if fields["type"] != "edit":
        if arguments is not None and arguments != asked:
            raise DecisionError(f"{call} still waits: to change its arguments, use type 'edit'.")
        note = fields.get("reason") or fields.get("result") or ""
        return Decision(fields["type"], asked, str(note), by)
    try:
        return Decision("edit", _checked_edit(arguments, tool), "", by)
    except (ValueError, TypeError) as error:
        raise DecisionError(f"{call} still waits, as the edit is not valid: {error}.") from None


def _checked_edit(arguments: Any, tool: BaseTool | None) -> dict[str, Any]:
    if not isinstance(arguments, dict):
        raise ValueError("it needs 'arguments', an object with all of the call's arguments")
    checked: dict[str, Any] = check_storable(sendable(json.loads(json.dumps(arguments))))
    if tool and (schema := schema_of(tool)):
        checked = schema.mend(checked)
        if problems := argument_problems(tool, checked) or _validator_problems(tool, checked):
            raise ValueError(problems)
    check_edit(tool, checked)
    return checked


def _validator_problems(tool: BaseTool, arguments: dict[str, Any]) -> str:
    """What the tool's own validators say, which can refuse what its JSON Schema allows."""
    try:
        if isinstance(tool.args_schema, type) and issubclass(tool.args_schema, BaseModel):
            tool.args_schema.model_validate(arguments, by_name=True)
    except ValidationError as error:
        # What is missing by now is an argument that the graph injects.
        found = (problem for problem in error.errors() if problem["type"] != "missing")
        return "; ".join(
            ": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in found
        )
    return ""
