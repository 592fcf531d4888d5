"""Showing the arguments that ran, for a call that was edited in `HumanInTheLoopMiddleware`.

The middleware leaves the model's arguments in the thread, so the edit comes from the decision log.
"""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.checkpoint.base import CheckpointTuple

from thinkact.journal.decision_log import DecisionLog
from thinkact.journal.saver import Journal
from thinkact.metadata import EDITED_ARGUMENTS


def with_reviewed_edits(
    journal: Journal, saved: CheckpointTuple, messages: list[BaseMessage]
) -> list[BaseMessage]:
    """The messages, with `EDITED_ARGUMENTS` on a copy of each edited call's result."""
    # The middleware always adds such a node. Other threads are spared the query.
    if not any(node.endswith(".after_model") for node in saved.checkpoint["versions_seen"]):
        return messages
    log = DecisionLog(journal.database).of_thread(saved.config["configurable"]["thread_id"])
    latest = {(decision.call_id, decision.fingerprint): decision for decision in log}
    if not (edits := {call: one.arguments for call, one in latest.items() if one.type == "edit"}):
        return messages
    from thinkact.tool_calls.decisions import fingerprint  # Slow to import.

    shown = []
    of_reply: dict[str | None, dict[str, Any] | None] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            of_reply = {
                call["id"]: edits.get((call["id"] or "", fingerprint(call["name"], call["args"])))
                for call in message.tool_calls
            }
        elif isinstance(message, ToolMessage):
            arguments = of_reply.get(message.tool_call_id)
            if arguments is not None and EDITED_ARGUMENTS.get(message) is None:
                message = message.model_copy()
                EDITED_ARGUMENTS.set(message, arguments)
        shown.append(message)
    return shown
