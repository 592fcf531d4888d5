"""A thread's trace: its spans, tied to its positions and its prompts."""

from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.attachments import Attachment, is_attachment
from thinkact.journal.saver import Journal
from thinkact.runs.history import message_json, positions_of
from thinkact.text import one_line
from thinkact.trace.spans import Prompt, Span, tree


def read_trace(journal: Journal, thread: str, messages: list[BaseMessage]) -> list[Span]:
    """A tree of spans for each run. Runs and steps get their message's position and a name.

    A step that failed left no message. It gets the position that its reply would have had.
    """
    groups = positions_of(messages)
    by_id = {message.id: (at, message) for at, group in enumerate(groups) for message in group}
    results = {at for at, group in enumerate(groups) if group[0].type == "tool"}
    runs = tree(journal.spans.of(thread))
    for run in runs:
        position = None
        for span in (run, *run.children):
            if span.step in by_id:
                position, message = by_id[span.step]
                span.details["step"] = position
                span.name = one_line(message.text, 200) if span is run else f"step {position}"
            elif position is not None and "error" in span.details:
                attempted = position + (2 if position + 1 in results else 1)
                span.details["attempted_step"] = attempted
                span.name = f"step {attempted} (no reply)"
    return runs


def model_calls(runs: list[Span], position: int | None = None) -> list[Span]:
    """The spans of all model calls, or of those for the reply at one position, even failed ones."""
    return [
        span
        for run in runs
        for step in run.children
        if position in (None, step.details.get("step"), step.details.get("attempted_step"))
        for span in _model_calls_in(step)
    ]


def call_names(runs: list[Span]) -> dict[int | None, str]:
    """Name each model call after its step, as in "Step 3, model call 1 of 2". By the span's id."""
    names = {}
    for step in (step for run in runs for step in run.children):
        calls = _model_calls_in(step)
        name = "A step that the thread no longer has" if step.name == "step" else step.name
        for number, span in enumerate(calls, 1):
            which = f", model call {number} of {len(calls)}" if calls[1:] else ""
            names[span.id] = name.capitalize() + which
    return names


def _model_calls_in(step: Span) -> list[Span]:
    return [span for _, span in step.walk() if span.kind == "model"]


def prompts_of(journal: Journal, thread: str, calls: list[Span]) -> list[tuple[Span, Any]]:
    """Pair each model call with its prompt as JSON, leaving out those that have none stored."""
    pairs = ((span, journal.spans.prompt(thread, span.id or 0)) for span in calls)
    return [(span, prompt_json(prompt)) for span, prompt in pairs if prompt]


def prompt_json(prompt: Prompt) -> dict[str, Any]:
    messages = [message_json(message) for message in prompt.messages]
    for data, message in zip(messages, prompt.messages, strict=True):
        if not isinstance(message.content, str):
            data["content"] = list(map(_without_bytes, message.content))
    return {"messages": messages, "options": prompt.options, "reply": prompt.reply}


def _without_bytes(block: Any) -> Any:
    if not is_attachment(block):
        return block
    file = Attachment.of(block)
    text = {"text": file.text} if file.is_text_file else {}
    return {"type": block["type"], **file.as_json(), **text}
