"""`Result`: how a thread's latest run stands or ended. It is read from the journal alone."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from thinkact.attachments import restore_text_files
from thinkact.compat import (
    count_tasks,
    error_class_name,
    pending_interrupts,
    written_in_latest_run,
)
from thinkact.errors import SetupError
from thinkact.journal.contract import lease_on
from thinkact.journal.saver import Journal
from thinkact.limits import Usage
from thinkact.metadata import stop_reason_of
from thinkact.runs.inner_calls import call_json, inner_entries, late_outcome
from thinkact.runs.json_values import as_json_value
from thinkact.runs.reviewed_edits import with_reviewed_edits
from thinkact.tool_calls.outcomes import calls_in, open_calls, results_in
from thinkact.tool_calls.outputs import outputs_of

if TYPE_CHECKING:
    from langgraph.types import Interrupt

    from thinkact.models.failures import ModelFailure

Status = Literal["answered", "paused", "stopped", "failed", "running", "new"]

_FAILURES = ("invalid_reply", "empty_reply", "refusal")
_CANCELS = ("Cancelled", "CancelledError", "NodeCancelledError")  # Ours, asyncio's, LangGraph's.


@dataclass
class Result:
    thread: str | None
    status: Status
    stop_reason: str | None = None
    answer: str | None = None
    questions: list["Interrupt"] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: str | None = None
    failure: "ModelFailure | None" = None
    messages: list[BaseMessage] = field(default_factory=list)
    """Of the whole thread."""
    checkpoint: str | None = None
    has_late_result: bool = False
    """It paused over a call that timed out, and whose result has come in since."""
    queued: dict[str, str] = field(default_factory=dict)
    """Messages that a server has accepted and that are not in the thread yet, by id."""
    inner_results: list[ToolMessage] = field(default_factory=list)
    """Those of the calls of a program that has not ended."""
    structured_response: Any = None
    """As JSON, if the latest run has ended with one."""

    @property
    def short_ids(self) -> dict[str, str]:
        """By a waiting call's id: that id without its program's, where this tells it apart."""
        ids = [question.value["call_id"] for question in self.questions]
        endings = {call_id: call_id.rpartition(".")[2] for call_id in ids}
        counts = Counter(endings.values())
        return {whole: end if end and counts[end] == 1 else whole for whole, end in endings.items()}

    @property
    def first_task(self) -> str:
        return next((str(message.text) for message in self.messages if message.type == "human"), "")

    @property
    def notes(self) -> list[str]:
        """What a reader of the latest run's results must know, whatever the answer says."""
        results = results_in([*self.messages[_start_of_run(self.messages) :], *self.inner_results])
        return list(dict.fromkeys(note for result in results for note in outputs_of(result).notes))

    def as_json(self) -> dict[str, Any]:
        counts = ("model_calls", "input_tokens", "output_tokens")
        structured = self.structured_response
        return {
            "thread": self.thread,
            "status": self.status,
            "stop_reason": self.stop_reason,
            "answer": self.answer,
            **({} if structured is None else {"structured_response": structured}),
            "pending": [question.value for question in self.questions],
            "calls": self.calls,
            "usage": {name: getattr(self.usage, name) for name in counts},
            **({"notes": notes} if (notes := self.notes) else {}),
            **({"queued": list(self.queued.values())} if self.queued else {}),
            **({"error": self.error} if self.error else {}),
        }


def read_result(journal: Journal, thread: str) -> Result:
    if result := find_result(journal, thread):
        return result
    raise SetupError(
        f"There is no thread {thread!r} in {journal.database.label}. See: thinkact threads"
    )


def find_result(journal: Journal, thread: str, *, with_interrupts: bool = False) -> Result | None:
    """`with_interrupts` adds the graph's own to the questions."""
    is_running = not lease_on(journal.locks, thread) and journal.locks.is_held(thread)
    saved = journal.get_tuple({"configurable": {"thread_id": thread}})
    if saved is None:
        return None
    messages = list(map(restore_text_files, saved_messages(saved)))
    messages = with_reviewed_edits(journal, saved, messages)
    result = Result(thread, "running", usage=Usage.in_run(messages), messages=messages)
    result.checkpoint = saved.checkpoint["id"]
    late = [] if is_running else _late_results(journal, thread, saved)
    if not is_running:
        result.questions, is_paused = _find_questions(journal, thread, saved, messages)
        if is_paused and with_interrupts:
            from thinkact.runs.interrupts import open_questions  # Slow to import.

            result.questions += open_questions(saved, messages)
        result.has_late_result = bool(late)
        if is_paused or late:
            result.status = "paused"
        elif reason := _stop_reason(saved, messages):
            last = messages[-1]
            result.stop_reason, result.answer = (
                reason,
                "" if last.type == "human" else str(last.text),
            )
            structured = written_in_latest_run(saved, "structured_response")
            result.structured_response = as_json_value(structured)
            result.status = "failed" if reason in _FAILURES else "stopped"
            result.status = "answered" if reason == "answered" else result.status
        else:
            is_error = error_class_name(saved) not in (None, *_CANCELS)
            result.status, result.stop_reason = "failed", "error" if is_error else "interrupted"
    waiting_ids = {question.value["call_id"] for question in result.questions}
    waiting_ids |= {message.tool_call_id for message in late}
    result.calls = _calls_of_run([*messages, *late], waiting_ids)
    for call in () if is_running else result.calls:
        if call["status"] != "pending":
            continue
        if call["call_id"] not in waiting_ids:
            call |= late_outcome(journal, thread, call["call_id"])
        if inner := inner_entries(journal, thread, call["call_id"]):
            call["calls"] = [call_json(entry) for entry in inner]
            # They are unredacted, so not for an agent with the user's own middleware.
            if journal.threads.settings(thread).get("code"):
                result.inner_results += results_in([entry.result for entry in inner])
    return result


def _late_results(journal: Journal, thread: str, saved: CheckpointTuple) -> list[ToolMessage]:
    """The results that tools have given since the run paused over their unknown outcomes."""
    if error_class_name(saved):
        return []
    questions = [q.value for q in pending_interrupts(saved) if isinstance(q.value, dict)]
    lost = [q["call_id"] for q in questions if q.get("reason") == "unknown_outcome"]
    entries = (entry for call_id in lost for entry in journal.ledger.of_call(thread, call_id)[-1:])
    return results_in([entry.result for entry in entries])


def saved_messages(saved: CheckpointTuple) -> list[BaseMessage]:
    """The thread's messages, with the results of parallel calls whose step has not ended."""
    values = saved.checkpoint["channel_values"]
    messages = [*_messages_in(values), *_messages_in(values.get(START))]
    for _, channel, value in saved.pending_writes or ():
        messages += [m for m in _messages_in({channel: value}) if isinstance(m, ToolMessage)]
    return list({message.id or id(message): message for message in messages}.values())


def _messages_in(values: Any) -> list[BaseMessage]:
    # Any graph can use the journal, so there may be no messages, or something else by the name.
    found = values.get("messages") if isinstance(values, dict) else None
    return [m for m in found if isinstance(m, BaseMessage)] if isinstance(found, list) else []


def _find_questions(
    journal: Journal, thread: str, saved: CheckpointTuple, messages: list[BaseMessage]
) -> tuple[list["Interrupt"], bool]:
    """Return the questions about calls, and whether these or a plain `interrupt()` pause the run.

    The ledger has the last word: after a crash the checkpoint's questions can be out of date.
    """
    interrupts = pending_interrupts(saved)
    call_ids = [str(call["id"]) for call in open_calls(messages)]
    if not (interrupts or call_ids):
        return [], False
    from thinkact.tool_calls.decisions import is_question, question  # Slow to import.

    asked = {pending.value["call_id"]: pending for pending in filter(is_question, interrupts)}
    # Older journals hold questions without sources.
    sources = {key: pending.value.setdefault("sources", []) for key, pending in asked.items()}
    # A subagent's calls are not among the messages.
    unknown_ids = [entry.call_id for entry in journal.ledger.unknown(thread)] if call_ids else []
    questions = []
    for call_id in dict.fromkeys([*call_ids, *asked, *unknown_ids]):
        for entry in journal.ledger.of_call(thread, call_id)[-1:]:
            if entry.outcome_is_unknown:
                questions.append(question(entry, "unknown_outcome", sources.get(call_id, ())))
            elif call_id in asked and entry.status in ("waiting", "approved"):
                reason = asked[call_id].value["reason"]
                if entry.status == "waiting" or reason != "approval":
                    questions.append(asked[call_id])
    return questions, bool(questions) or not all(map(is_question, interrupts))


def _stop_reason(saved: CheckpointTuple, messages: list[BaseMessage]) -> str | None:
    last = messages[-1] if messages else None
    if isinstance(last, AIMessage) and not last.tool_calls:
        return stop_reason_of(last)
    if last is None or open_calls(messages):
        return None
    checkpoint = saved.checkpoint
    if "stop_reason" not in checkpoint["channel_versions"]:
        # Another library's graph stores no reason, and may end on a structured answer's result.
        return None if count_tasks(checkpoint) else "answered"
    stored: str | None = checkpoint["channel_values"].get("stop_reason")
    return stored if isinstance(last, ToolMessage) else None


def _start_of_run(messages: list[BaseMessage]) -> int:
    return max((n for n, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)


def _calls_of_run(messages: list[BaseMessage], waiting_ids: set[str]) -> list[dict[str, Any]]:
    """The calls of the latest run, after any calls of earlier runs that still wait."""
    start = _start_of_run(messages)
    earlier = calls_in([*messages[:start], *results_in(messages[start:])]) if waiting_ids else []
    return [call for call in earlier if call["call_id"] in waiting_ids] + calls_in(messages[start:])
