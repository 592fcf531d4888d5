"""A new thread from an earlier step of another."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.constants import START
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from thinkact.effects.observations import observation
from thinkact.errors import SetupError
from thinkact.journal.contract import holding
from thinkact.journal.saver import Journal
from thinkact.loop.history import open_calls
from thinkact.runs.result import latest_checkpoint, messages_of
from thinkact.runs.runner import Runner
from thinkact.text import sendable


def steps_of(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    """A step is a user's message, a reply of the model, or the results of that reply's calls."""
    steps: list[list[BaseMessage]] = []
    for message in messages:
        if steps and isinstance(message, ToolMessage) and isinstance(steps[-1][0], ToolMessage):
            steps[-1].append(message)
        else:
            steps.append([message])
    return steps


def fork(
    runner: Runner,
    source: str,
    at: int | None,
    *,
    message: str | None = None,
    result: str | None = None,
    call_id: str | None = None,
) -> None:
    """Make `runner`'s thread from `source` up to step `at`, whose text may be replaced."""
    journal = runner.journal
    latest = latest_checkpoint(journal, source)
    steps = steps_of(messages_of(latest))
    if not steps:
        raise SetupError(f"The thread {source!r} has no messages, so it has no step to fork at.")
    at = len(steps) - 1 if at is None else at
    if not 0 <= at < len(steps):
        raise SetupError(
            f"The steps of {source} go from 0 to {len(steps) - 1}. "
            f"See: thinkact threads show {source}"
        )
    edits = {each.id: each for each in _edits(steps[at], at, message, result, call_id)}
    kept = [edits.get(each.id, each) for step in steps[: at + 1] for each in step]
    lineage = journal.threads.lineage(source, latest.checkpoint["id"])
    held_at = partial(_messages_at, journal, source)
    # The first checkpoint that holds the step. If the latest does not, that is used all the same.
    first = bisect_left(
        lineage[:-1], True, key=lambda each: kept[-1].id in {m.id for m in held_at(each)}
    )
    agent = runner.agent
    with holding(journal.locks, runner.thread):
        journal.threads.copy(source, runner.thread, through=lineage[first])
        if held_at(lineage[first]) != kept:
            rewritten = [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]
            agent.update_state(runner.config, {"messages": rewritten}, as_node=_author(kept))


def _messages_at(journal: Journal, thread: str, checkpoint_id: str) -> list[BaseMessage]:
    saved = journal.get({"configurable": {"thread_id": thread, "checkpoint_id": checkpoint_id}})
    return list(saved["channel_values"].get("messages", [])) if saved else []


def _author(messages: list[BaseMessage]) -> str:
    """The node after which the graph goes on. After "model", the calls that are open are made."""
    if isinstance(messages[-1], ToolMessage):
        return "model" if open_calls(messages) else "tools"
    return "model" if isinstance(messages[-1], AIMessage) else START


def _edits(
    step: list[BaseMessage], at: int, message: str | None, result: str | None, call_id: str | None
) -> list[BaseMessage]:
    if message is not None and result is not None:
        raise SetupError("A step is a message or a result. Give --message or --result, not both.")
    if call_id is not None and result is None:
        raise SetupError("--call says which result to replace. Give the new one with --result.")
    if message is not None:
        if not isinstance(step[0], HumanMessage):
            raise SetupError(f"--message replaces a user's message, and step {at} is not one.")
        if not message.strip():
            raise SetupError("The message is empty. Say what you want done.")
        return [HumanMessage(sendable(message), id=step[0].id)]
    if result is None:
        return []
    results = [each for each in step if isinstance(each, ToolMessage)]
    chosen = [each for each in results if call_id in (None, each.tool_call_id)]
    if not results:
        raise SetupError(f"--result replaces a tool's result, and step {at} is not one.")
    if len(chosen) != 1:
        listed = ", ".join(each.tool_call_id for each in results)
        raise SetupError(f"Say which result of step {at} to replace, with --call: {listed}.")
    edited = observation(chosen[0].tool_call_id, chosen[0].name or "", "success", result)
    return [edited.model_copy(update={"id": chosen[0].id})]
