"""A thread's messages by position, and its state at each position, as JSON."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple

from thinkact.attachments import attachments_in
from thinkact.compat import is_state_channel
from thinkact.journal.saver import Journal
from thinkact.metadata import EDITED_ARGUMENTS, note_heading
from thinkact.models.tool_calling.replies import thought_of
from thinkact.tool_calls.outcomes import outcome_of

_ROLES = {"human": "user", "ai": "assistant"}


def positions_of(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    """Group messages by position: a user's message, a reply, or the results of a reply's calls."""
    groups: list[list[BaseMessage]] = []
    for message in messages:
        if groups and isinstance(message, ToolMessage) and isinstance(groups[-1][0], ToolMessage):
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def checkpoint_with(journal: Journal, thread: str, latest: str, message: BaseMessage) -> Checkpoint:
    """Find the first checkpoint that holds `message`, or else the `latest` one.

    If that state was edited before the thread went on, as in a fork, it is the edited one.
    """

    def load(checkpoint_id: str) -> Any:
        config = {"thread_id": thread, "checkpoint_id": checkpoint_id}
        return journal.get_tuple({"configurable": config})

    lineage = journal.threads.lineage(thread, latest)
    first = bisect_left(lineage[:-1], True, key=lambda key: message.id in _message_ids(load(key)))
    found: CheckpointTuple = load(lineage[first])
    for later in map(load, lineage[first + 1 :]):
        ids = _message_ids(later)
        is_edit = later.metadata.get("source") == "update" and ids <= _message_ids(found)
        if not (is_edit and message.id in ids):
            break
        found = later
    return found.checkpoint


def _message_ids(saved: CheckpointTuple) -> set[str | None]:
    return {message.id for message in saved.checkpoint["channel_values"].get("messages", [])}


def message_json(message: BaseMessage) -> dict[str, Any]:
    data: dict[str, Any] = {
        "id": message.id,
        "role": _ROLES.get(message.type, message.type),
        "text": str(message.text),
    }
    if files := attachments_in(message):
        data["attachments"] = [file.as_json() for file in files]
    if isinstance(message, AIMessage):
        data["thought"] = thought_of(message)
        data["calls"] = [
            {"call_id": call["id"], "tool": call["name"], "arguments": call["args"]}
            for call in message.tool_calls
        ]
        if note := note_heading(message):
            data |= {"note": note, "thought": data["text"], "text": ""}
    elif isinstance(message, ToolMessage):
        data |= {"call_id": message.tool_call_id, "tool": message.name}
        data["status"] = outcome_of(message)
        if (edited := EDITED_ARGUMENTS.get(message)) is not None:
            data["edited_arguments"] = edited
    return data


def history_json(messages: Sequence[BaseMessage], start: int = 0) -> list[dict[str, Any]]:
    """Each message from the index `start` on, with its position in the field "step"."""
    if start >= len(messages):
        return []
    placed = [(at, message) for at, group in enumerate(positions_of(messages)) for message in group]
    return [{"step": at, **message_json(message)} for at, message in placed[start:]]


def state_json(checkpoint: Checkpoint, latest: Sequence[BaseMessage]) -> dict[str, Any]:
    """`latest` are the thread's messages now, which tell of the edits that a checkpoint lacks."""
    stored = checkpoint["channel_values"]
    values = {name: value for name, value in stored.items() if is_state_channel(name)}
    values["messages"] = history_json(values.get("messages", []))
    edits = _edits_in(latest)
    for message in values["messages"]:
        for part in (message, *message.get("calls", ())):
            if (key := (message["id"], part.get("call_id"))) in edits:
                part["edited_arguments"] = edits[key]
    return {"checkpoint_id": checkpoint["id"], "time": checkpoint["ts"], "values": values}


def _edits_in(messages: Sequence[BaseMessage]) -> dict[tuple[str | None, str], dict[str, Any]]:
    """By the id of the reply or the result, and that of the call, which a model may use again."""
    edits: dict[tuple[str | None, str], dict[str, Any]] = {}
    reply_id = None
    for message in messages:
        if not isinstance(message, ToolMessage):
            reply_id = message.id
        elif (edited := EDITED_ARGUMENTS.get(message)) is not None:
            edits |= {(key, message.tool_call_id): edited for key in (reply_id, message.id)}
    return edits
