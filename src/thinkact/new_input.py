"""What a durable graph does with new input, before LangGraph takes it."""

import logging
import uuid
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import START, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from thinkact import compat, flow
from thinkact.errors import JournalError, ThreadBusy
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.journal.contract import NO_RUN, WITHOUT_STATE, lease_on
from thinkact.limits import Limits
from thinkact.message_size import as_messages, check_messages
from thinkact.text import explain

Graph = CompiledStateGraph[Any, Any, Any, Any]

log = logging.getLogger("thinkact")


def with_message_ids(graph: Graph, given: Any) -> Any:
    """Give new messages their ids now, so each is stored once and is the same in a replay."""
    if not _has_messages(graph, given):
        return given
    messages = as_messages(given["messages"])
    for message in messages:
        message.id = message.id or uuid.uuid4().hex
    return {**given, "messages": messages}


def check_size(graph: Graph, given: Any, limits: Limits) -> None:
    update: Any = given.update if isinstance(given, Command) else given
    if _has_messages(graph, update):
        check_messages(update["messages"], limits)


def prepare_thread(graph: Graph, config: RunnableConfig, invocation: Invocation) -> Flow[None]:
    """Keep new input from deciding or dropping what it should not. The caller holds the lock."""
    saver: Any = compat.inherited_checkpointer(config.get("configurable", {}), graph.checkpointer)
    # Input at a chosen checkpoint starts a branch, and leaves the latest one as it is.
    if invocation.locks and not config.get("configurable", {}).get("checkpoint_id"):
        latest: RunnableConfig = {"configurable": {"thread_id": invocation.thread}}
        peek = {"configurable": {**latest["configurable"], WITHOUT_STATE: True}}
        saved = yield from flow.wait(lambda: saver.get_tuple(peek), lambda: saver.aget_tuple(peek))
        lease = lease_on(invocation.locks, invocation.thread)
        if saved and lease and lease.was_awaited and compat.pending_interrupts(saved):
            raise paused_meanwhile(invocation.thread)
        if saved:
            yield from _keep_earlier_input(graph, saved, latest)
    yield from flow.offload(_mark_stray_calls, invocation)


def paused_meanwhile(thread: str) -> ThreadBusy:
    return ThreadBusy(
        f"Another run on the thread {thread!r} came first, and now waits for a decision. Nothing "
        "was added to the thread. Decide first, or send the message again to reject what waits."
    )


def _has_messages(graph: Graph, given: Any) -> bool:
    takes_messages = compat.reducer_of(graph, "messages") is add_messages
    return takes_messages and isinstance(given, dict) and "messages" in given


def _keep_earlier_input(graph: Graph, saved: CheckpointTuple, config: RunnableConfig) -> Flow[None]:
    """Put into the state the input of a run that was killed before its first node."""
    if (earlier := compat.unapplied_input(saved)) is None:
        return
    try:
        yield from flow.wait(
            lambda: graph.update_state(config, earlier, START),
            lambda: graph.aupdate_state(config, earlier, START),
        )
    except JournalError:
        raise
    except Exception as error:
        # Then its run failed in the same way, and was not killed.
        log.warning("The graph refuses the last run's input, so it is dropped: %s", explain(error))


def _mark_stray_calls(invocation: Invocation) -> None:
    """Mark unknown outcomes for `CloseOpenCalls`. New input drops the tasks that would ask."""
    for entry in invocation.ledger.unknown(invocation.thread):
        invocation.ledger.record_decision(replace(entry, run=NO_RUN))
