"""A new thread from an earlier step of another."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from thinkact.effects.observations import observation
from thinkact.errors import SetupError
from thinkact.journal.contract import holding
from thinkact.journal.saver import Journal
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
    at = len(steps) - 1 if at is None else at
    if not 0 <= at < len(steps):
        raise SetupError(
            f"The steps of {source} go from 0 to {len(steps) - 1}. "
            f"See: thinkact threads show {source}"
        )
    edits = _edits(steps[at], at, message, result, call_id)
    kept = [each for step in steps[: at + 1] for each in step]
    origin = _first_holding(journal, latest, {each.id for each in steps[at]})
    held = origin.checkpoint["channel_values"].get("messages", [])
    kept_ids, held_ids = {each.id for each in kept}, {each.id for each in held}
    changes = [
        *(RemoveMessage(each.id) for each in held if each.id not in kept_ids),
        *(each for each in kept if each.id not in held_ids),
        *edits,
    ]
    agent = runner.agent
    with holding(journal.locks, runner.thread):
        journal.threads.copy(source, runner.thread, through=origin.checkpoint["id"])
        if changes:
            node = {AIMessage: "model", ToolMessage: "tools"}.get(type(kept[-1]), START)
            agent.update_state(runner.config, {"messages": changes}, as_node=node)


def _first_holding(
    journal: Journal, saved: CheckpointTuple, ids: set[str | None]
) -> CheckpointTuple:
    while saved.parent_config and (parent := journal.get_tuple(saved.parent_config)):
        if not ids <= {each.id for each in parent.checkpoint["channel_values"].get("messages", [])}:
            break
        saved = parent
    return saved


def _edits(
    step: list[BaseMessage], at: int, message: str | None, result: str | None, call_id: str | None
) -> list[BaseMessage]:
    if message is not None:
        if not isinstance(step[0], HumanMessage) or result is not None:
            raise SetupError(f"--message replaces a user's message, and step {at} is not one.")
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
