"""A graph's own interrupts as questions, and the decisions on those as its resume values.

An action of LangChain's `HumanInTheLoopMiddleware` becomes a call that waits for approval. Any
other interrupt becomes a question with the reason "interrupt", which takes any JSON value.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage, ToolCall
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from thinkact.compat import pending_interrupts, writes_that_withdraw
from thinkact.journal.saver import Journal
from thinkact.runs.json_values import as_json_value
from thinkact.tool_calls.decisions import fingerprint, is_question
from thinkact.tool_calls.outcomes import latest_calls

_EARLY_DECISION = "__thinkact_decision__"
"""A pending write under a question's id: a decision that waits for the rest of its interrupt."""
_WITHDRAWAL = "__thinkact_withdrawal__"
"""A pending write for each time that the checkpoint's questions were withdrawn."""
_DEFAULT_DESCRIPTION = "Tool execution requires approval"
"""The middleware writes the call after it, which a question shows anyway."""
_REVIEW_DECISIONS = ("approve", "edit", "reject", "respond")


@dataclass(frozen=True)
class _OwnInterrupt:
    id: str
    kind: Literal["batched", "per_call", "plain"]
    """The first two are the modes of `HumanInTheLoopMiddleware`."""
    questions: list[Interrupt]

    def resume_value(self, decisions: Mapping[str, dict[str, Any]]) -> Any:
        if self.kind == "plain":
            return decisions[self.questions[0].id]["value"]
        reviews = [_review(decisions[q.id], q.value["tool"]) for q in self.questions]
        return {"decisions": reviews} if self.kind == "batched" else reviews[0]


def is_graphs_own(question: Interrupt) -> bool:
    return "choices" in question.value


def open_questions(saved: CheckpointTuple, messages: Sequence[BaseMessage]) -> list[Interrupt]:
    """What the graph's own interrupts ask, and nobody has decided. Each has `choices`."""
    decided = _early_decisions(saved)
    asked = (question for own in _own_interrupts(saved, messages) for question in own.questions)
    return [question for question in asked if question.id not in decided]


def take_decisions(
    journal: Journal,
    saved: CheckpointTuple,
    messages: Sequence[BaseMessage],
    decisions: Mapping[str, dict[str, Any]],
) -> dict[str, Any]:
    """Return resume values by interrupt id, for the interrupts that are now decided in full.

    Those are taken off the checkpoint. If the run breaks off, it must not seem to wait for them:
    LangGraph would give a second answer to the task's next interrupt.
    """
    known, values = {**decisions, **_early_decisions(saved)}, {}
    writes: dict[str, list[Any]] = {}
    for own in _own_interrupts(saved, messages):
        if all(question.id in known for question in own.questions):
            values[own.id] = own.resume_value(known)
        else:
            early = (question.id for question in own.questions if question.id in decisions)
            writes |= {key: [(_EARLY_DECISION, decisions[key])] for key in early}
    for task, task_writes in (writes | writes_that_withdraw(saved, values)).items():
        journal.put_writes(saved.config, task_writes, task)
    return values


def withdraw_questions(
    journal: Journal, saved: CheckpointTuple, messages: Sequence[BaseMessage]
) -> None:
    """Take the graph's own interrupts off the checkpoint. If it is resumed, it raises them again.

    Their questions then have new ids, so no decision from before counts for them.
    """
    if ids := [own.id for own in _own_interrupts(saved, messages)]:
        journal.put_writes(saved.config, [(_WITHDRAWAL, None)], uuid.uuid4().hex)
        for task, writes in writes_that_withdraw(saved, ids).items():
            journal.put_writes(saved.config, writes, task)


def _early_decisions(saved: CheckpointTuple) -> dict[str, Any]:
    writes = saved.pending_writes or ()
    return {key: decision for key, channel, decision in writes if channel == _EARLY_DECISION}


def _own_interrupts(
    saved: CheckpointTuple, messages: Sequence[BaseMessage]
) -> Iterator[_OwnInterrupt]:
    thread = saved.config["configurable"]["thread_id"]
    unmatched = list(latest_calls(messages))
    withdrawals = sum(channel == _WITHDRAWAL for _, channel, _ in saved.pending_writes or ())
    for pending in pending_interrupts(saved):
        if is_question(pending):
            continue
        kind, asked = _read(as_json_value(pending.value), as_json_value(pending.response_schema))
        questions = []
        for position, fields in enumerate(asked):
            # LangGraph's id is a position, which a fork shares and where the value may change.
            question_id = fingerprint(thread, pending.id, position, fields, withdrawals)
            call_id = _take_call_id(fields, unmatched) or question_id
            questions.append(Interrupt({**fields, "call_id": call_id, "sources": []}, question_id))
        yield _OwnInterrupt(pending.id, kind, questions)


def _read(
    value: Any, schema: Any
) -> tuple[Literal["batched", "per_call", "plain"], list[dict[str, Any]]]:
    """Tell an interrupt's kind by its value, and give the fields of each of its questions."""
    match value:
        case {"action_requests": [_, *_] as actions, "review_configs": [*configs]} if all(
            isinstance(part, dict) for part in (*actions, *configs)
        ):
            allowed = {str(c.get("action_name")): c.get("allowed_decisions") for c in configs}
            asked = [_approval(action, allowed.get(str(action.get("name")))) for action in actions]
            if all(asked):
                return "batched", asked
        case {"type": "tool_approval", "tool_call_id": str(call_id)}:
            if approval := _approval(value, _decision_types(schema)):
                return "per_call", [approval | {"call_id": call_id}]
    fields = {"tool": "", "arguments": {}, "reason": "interrupt", "choices": ["respond"]}
    return "plain", [fields | {"value": value} | ({"response_schema": schema} if schema else {})]


def _approval(action: dict[str, Any], allowed: Any) -> dict[str, Any]:
    """Empty if the action is not of the middleware's form."""
    match action, allowed:
        case {"name": str(tool), "args": dict(arguments)}, [_, *_]:
            choices = [choice for choice in _REVIEW_DECISIONS if choice in allowed]
            fields = {"tool": tool, "arguments": arguments, "reason": "approval"}
            text = str(action.get("description") or "").partition(f"\n\nTool: {tool}\nArgs: ")[0]
            text = text.removeprefix(_DEFAULT_DESCRIPTION)
            return fields | {"choices": choices} | ({"description": text} if text else {})
    return {}


def _decision_types(schema: Any) -> list[str]:
    """The decisions that the `response_schema` of a per-call interrupt allows."""
    match schema:
        case {"discriminator": {"mapping": dict(by_type)}}:
            return list(by_type)
        case {"properties": {"type": {"const": str(only)}}}:
            return [only]
    return []


def _take_call_id(fields: dict[str, Any], unmatched: list[ToolCall]) -> str | None:
    """Find the call that a question is about. That of a subagent is not among the messages."""
    for call in unmatched:
        is_same = call["name"] == fields["tool"] and call["args"] == fields["arguments"]
        if is_same and fields.get("call_id") in (None, call["id"]):
            unmatched.remove(call)
            return call["id"]
    return None


def _review(decision: dict[str, Any], tool: str) -> dict[str, Any]:
    """A decision in the middleware's form."""
    if decision["type"] == "edit":
        return {"type": "edit", "edited_action": {"name": tool, "args": decision["arguments"]}}
    message = decision["value"] if decision["type"] == "respond" else decision.get("reason")
    return {"type": decision["type"]} | ({} if message is None else {"message": message})
