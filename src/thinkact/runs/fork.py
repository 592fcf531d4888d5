"""A new thread from an earlier step of another."""

from collections.abc import Callable

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from thinkact.effects.graph import Graph
from thinkact.effects.observations import observation
from thinkact.errors import SetupError
from thinkact.journal.contract import holding
from thinkact.journal.saver import Journal
from thinkact.loop.history import open_calls
from thinkact.runs.history import first_holding, steps_of
from thinkact.runs.result import read_result
from thinkact.text import sendable


def fork(
    journal: Journal,
    get_agent: Callable[[], Graph],
    source: str,
    target: str,
    at: int | None,
    *,
    message: str | None = None,
    result: str | None = None,
    call_id: str | None = None,
) -> None:
    """Make `target` from `source` up to step `at`, whose text may be replaced."""
    latest = read_result(journal, source)
    steps = steps_of(latest.messages)
    if not steps:
        raise SetupError(f"The thread {source!r} has no messages, so it has no step to fork at.")
    at = len(steps) - 1 if at is None else at
    if not 0 <= at < len(steps):
        raise SetupError(
            f"There is no step {at}: the thread's steps go from 0 to {len(steps) - 1}."
        )
    edits = {each.id: each for each in _edits(steps[at], at, message, result, call_id)}
    kept = [edits.get(each.id, each) for step in steps[: at + 1] for each in step]
    origin = first_holding(journal, source, latest.checkpoint or "", kept[-1])
    agent = get_agent()  # Only now, since its model can take minutes to fetch.
    with holding(journal.locks, target):
        journal.threads.copy(source, target, through=origin)
        if origin["channel_values"].get("messages") != kept:
            config: RunnableConfig = {"configurable": {"thread_id": target}}
            rewritten = [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]
            agent.update_state(config, {"messages": rewritten}, as_node=_author(kept))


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
