"""Making a new thread from an earlier position in another."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.constants import START
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from thinkact.attachments import attached_blocks, content_of
from thinkact.compat import count_tasks, model_node_behind_hooks, pauses_of_step
from thinkact.errors import SetupError
from thinkact.graph import Graph
from thinkact.journal.contract import WITHOUT_STATE, holding
from thinkact.journal.saver import Journal
from thinkact.metadata import USAGE, pattern_data
from thinkact.runs.errors import Forbidden
from thinkact.runs.graph_input import messages_for
from thinkact.runs.history import checkpoint_with, positions_of
from thinkact.runs.result import read_result
from thinkact.text import sendable
from thinkact.tool_calls.decisions import is_question
from thinkact.tool_calls.outcomes import open_calls
from thinkact.tool_calls.results import tool_result


def fork(
    journal: Journal,
    get_agent: Callable[[], Graph],
    source: str,
    target: str,
    at: int | None,
    *,
    message: str | None = None,
    result: str | None = None,
    arguments: Any = None,
    call_id: str | None = None,
    has_approvers: bool = False,
) -> None:
    """Copy `source` up to a position into `target`, with at most one edit at that position."""
    latest = read_result(journal, source)
    history = positions_of(latest.messages)
    if not history:
        raise SetupError(f"The thread {source!r} has no messages, so it has no step to fork at.")
    last = len(history) - 1
    at = last if at is None else at
    if not 0 <= at <= last:
        raise SetupError(f"There is no step {at}: the thread's steps go from 0 to {last}.")
    if sum(edit is not None for edit in (message, result, arguments)) > 1:
        raise SetupError("A step takes one edit. Give one of --message, --result and --arguments.")
    if result is not None:
        history[at] = _edit_result(history[at], at, result, call_id)
    elif arguments is not None:
        history[at] = [_edit_arguments(history[at][0], at, arguments, call_id)]
    elif call_id is not None:
        raise SetupError("--call says which call to edit. Use it with --result or --arguments.")
    elif message is not None:
        history[at] = [_edit_message(history[at][0], at, message)]

    kept = list(chain.from_iterable(history[: at + 1]))
    origin = checkpoint_with(journal, source, latest.checkpoint or "", kept[-1])
    agent = get_agent()  # Only now, since its model can take minutes to fetch.
    given = messages_for(agent, kept)
    is_as_saved = origin["channel_values"].get("messages") in (kept, given)
    goes_on = not is_as_saved or count_tasks(origin)
    if has_approvers and goes_on and _follows_own_interrupt(journal, source, origin["id"]):
        raise Forbidden(
            f"Step {at} comes after a decision in its run, so a fork from there could repeat what "
            "was approved, with nobody asked. Fork at an earlier step, such as your message."
        )
    # A hand-built graph's replies name no node, but its checkpoint knows where to go on.
    needs_node = not is_as_saved or any(map(USAGE.get, kept))
    if (node := _last_node(kept, agent)) not in agent.nodes and needs_node:
        raise SetupError(f"Step {at} was made by another pattern. Fork at the user's message.")
    with holding(journal.locks, target):
        journal.threads.copy(source, target, through=origin)
        if not is_as_saved:
            update = {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *given]}
            agent.update_state({"configurable": {"thread_id": target}}, update, as_node=node)


def _follows_own_interrupt(journal: Journal, thread: str, checkpoint_id: str) -> bool:
    """Whether the graph's own `interrupt()` paused the run on its way to this checkpoint.

    A fork asks again before it repeats a call in the ledger. But nothing records what the answer
    to such an interrupt allowed, so a fork would repeat that unasked.
    """
    for earlier in reversed(journal.threads.lineage(thread, checkpoint_id)):
        place = {"thread_id": thread, "checkpoint_id": earlier, WITHOUT_STATE: True}
        saved = journal.get_tuple({"configurable": place})
        if saved is None or saved.metadata.get("source") == "input":
            break
        # A fork does not take the last checkpoint's writes. A server empties a pause it answers.
        pauses = pauses_of_step(saved) if earlier != checkpoint_id else []
        if any(not pause or not all(map(is_question, pause)) for pause in pauses):
            return True
    return False


def _last_node(messages: list[BaseMessage], agent: Graph) -> str:
    """The node after which the graph goes on. After a model's node, the open calls are made."""
    last = messages[-1]
    if isinstance(last, ToolMessage) and not open_calls(messages):
        return "tools"
    if not isinstance(last, AIMessage | ToolMessage):
        return START
    reply = next(message for message in reversed(messages) if isinstance(message, AIMessage))
    if USAGE.get(reply) is None and (node := model_node_behind_hooks(agent)):
        return node  # A hook of the user's wrote the reply, so it names no node.
    return pattern_data(reply).get("node", "model")


def _edit_message(old: BaseMessage, at: int, text: str) -> BaseMessage:
    if not isinstance(old, HumanMessage):
        raise SetupError(f"--message replaces a user's message, and step {at} is not one.")
    if not text.strip():
        raise SetupError("The message is empty. Say what you want done.")
    return HumanMessage(content_of(sendable(text), attached_blocks(old)), id=old.id)


def _edit_result(
    messages: list[BaseMessage], at: int, text: str, call_id: str | None
) -> list[BaseMessage]:
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
    if not results:
        raise SetupError(f"--result replaces a tool's result, and step {at} is not one.")
    old = results[_choose_call(list(results), call_id, at)]
    new = tool_result(old.tool_call_id, old.name or "", "success", text)
    new.id = old.id
    return [new if message is old else message for message in messages]


def _edit_arguments(old: BaseMessage, at: int, arguments: Any, call_id: str | None) -> BaseMessage:
    if not (isinstance(old, AIMessage) and old.tool_calls):
        raise SetupError(f"--arguments replaces those of a call, and step {at} makes none.")
    if not isinstance(arguments, dict):
        raise SetupError('The arguments must be a JSON object, such as {"name": "value"}.')
    new = old.model_copy(deep=True)
    calls = {str(call["id"]): call for call in new.tool_calls}
    calls[_choose_call(list(calls), call_id, at)]["args"] = sendable(arguments)
    return new


def _choose_call(ids: list[str], wanted: str | None, at: int) -> str:
    matches = [call_id for call_id in ids if wanted in (None, call_id)]
    if len(matches) != 1:
        raise SetupError(f"Say which call of step {at} to edit, with --call: {', '.join(ids)}.")
    return matches[0]
