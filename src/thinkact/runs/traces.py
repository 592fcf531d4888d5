"""A thread's trace: its spans, tied to its steps and their prompts."""

from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.journal.saver import Journal
from thinkact.runs.history import first_holding, message_json, numbered, steps_of
from thinkact.runs.result import Result
from thinkact.text import one_line
from thinkact.trace.spans import Prompt, Span, tree


def read_trace(journal: Journal, thread: str, messages: list[BaseMessage]) -> list[Span]:
    steps = {m.id: (number, m) for number, step in enumerate(steps_of(messages)) for m in step}
    runs = tree(journal.spans.of(thread))
    for span in (each for run in runs for each in (run, *run.children)):
        number, message = steps.get(span.step, (None, None))
        if message is not None:
            span.details["step"] = number
            span.name = one_line(message.text, 200) if span.kind == "run" else f"step {number}"
    return runs


def model_calls(runs: list[Span], step: int | None = None) -> list[Span]:
    """All of them, or those that led to one step."""
    return [
        span
        for run in runs
        for parent in run.children
        if step is None or parent.details.get("step") == step
        for _, span in parent.walk()
        if span.kind == "model"
    ]


def state_at(journal: Journal, thread: str, latest: Result, step: int) -> dict[str, Any] | None:
    steps = steps_of(latest.messages)
    if step >= len(steps) or not latest.checkpoint:
        return None
    checkpoint = first_holding(journal, thread, latest.checkpoint, steps[step][-1])
    values = checkpoint["channel_values"]
    return {
        "step": step,
        "checkpoint_id": checkpoint["id"],
        "time": checkpoint["ts"],
        "values": {
            **{k: v for k, v in values.items() if not k.startswith(("__", "branch:", "join:"))},
            "messages": numbered(values.get("messages", [])),
        },
    }


def prompt_json(prompt: Prompt) -> dict[str, Any]:
    messages = [
        message_json(each) | ({} if isinstance(each.content, str) else {"content": each.content})
        for each in prompt.messages
    ]
    return {"messages": messages, "options": prompt.options, "reply": prompt.reply}
