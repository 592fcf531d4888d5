"""Turning an accepted request into the graph's input, given how far the thread has come."""

from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command

from thinkact.attachments import attached_blocks, inline_text_files
from thinkact.graph import Graph
from thinkact.journal.requests import Request
from thinkact.journal.saver import Journal
from thinkact.metadata import USAGE
from thinkact.runs.history import positions_of
from thinkact.runs.interrupts import open_questions, take_decisions
from thinkact.runs.result import saved_messages
from thinkact.tool_calls.outcomes import open_calls
from thinkact.tool_calls.results import TEXTS, tool_result


def input_for(journal: Journal, request: Request) -> Any:
    """None lets the graph go on, as when a crashed attempt has stored the messages already."""
    if decisions := request.work.get("decisions"):
        # Each of thinkact's own questions takes the decision under its id, and no other is used.
        return Command(resume=decisions | resume_values(journal, request))
    if not (messages := request.work.get("messages")):
        return None
    saved = journal.get_tuple({"configurable": {"thread_id": request.thread}})
    stored = saved_messages(saved) if saved else []
    if any(message.id == messages[-1]["id"] for message in stored):
        return None
    return {"messages": [*(_missing_results(saved, stored) if saved else ()), *messages]}


def messages_for(agent: Graph, messages: list[Any]) -> list[Any]:
    """The messages as `agent` is given them.

    thinkact's agent, which has `stop_reason`, fits files to its model. Another graph passes them to
    its client as they are, and `ChatOpenAI` refuses a text file's block at every later call too.
    """
    if "stop_reason" in agent.channels:
        return messages
    pairs = zip(messages, convert_to_messages(messages), strict=True)
    return [inline_text_files(read) if attached_blocks(read) else given for given, read in pairs]


def resume_values(journal: Journal, request: Request) -> dict[str, Any]:
    """The request's answers to those of the graph's own interrupts that wait now."""
    decisions = request.work.get("decisions")
    return values_for_interrupts(journal, request.thread, decisions) if decisions else {}


def values_for_interrupts(
    journal: Journal, thread: str, decisions: dict[str, Any]
) -> dict[str, Any]:
    """Resume values by interrupt id, of decisions by question id."""
    saved = journal.get_tuple({"configurable": {"thread_id": thread}})
    return take_decisions(journal, saved, saved_messages(saved), decisions) if saved else {}


def _missing_results(saved: CheckpointTuple, messages: list[BaseMessage]) -> list[BaseMessage]:
    """Results for the calls that new input leaves open, or providers would refuse the thread.

    thinkact's own model node does this from the ledger, and its replies have `USAGE`.
    """
    groups = positions_of(messages)
    results = groups.pop() if groups and isinstance(groups[-1][0], ToolMessage) else []
    if not groups or USAGE.get(reply := groups[-1][0]) is not None:
        return []
    # New input drops the results of a step that has not ended.
    in_state = saved.checkpoint["channel_values"].get("messages")
    kept = {id(message) for message in in_state} if isinstance(in_state, list) else set()
    missing = [result for result in results if id(result) not in kept]
    asked = (question.value for question in open_questions(saved, messages))
    unapproved = {question["call_id"] for question in asked if question["reason"] == "approval"}
    broken_off = f"{TEXTS['interrupted']} {TEXTS['may_have_happened']}"
    for call in open_calls([reply, *results]):
        if call["id"] in unapproved:
            result = tool_result(call["id"], call["name"], "rejected", TEXTS["rejected_by_message"])
        else:
            result = tool_result(call["id"], call["name"], "unknown", broken_off)
        # The usual id would replace an earlier result, where a model reuses its call ids.
        missing.append(result.model_copy(update={"id": f"{result.id}-{reply.id}"}))
    return missing
