"""What LangGraph stores in a checkpoint and its pending writes, and how it serializes that."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from langgraph.constants import START

if TYPE_CHECKING:
    from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
    from langgraph.types import Interrupt

INTERRUPT_CHANNEL, ERROR_CHANNEL = "__interrupt__", "__error__"
"""Where a checkpoint's pending writes hold a task's pause and its error."""
_SENDS_CHANNEL = "__pregel_tasks"
_SERDE_TYPES = "langgraph.checkpoint.serde.types"


def is_internal_channel(name: str) -> bool:
    return name.startswith("__")


def is_state_channel(name: str) -> bool:
    """Whether it is a key of the graph's state, and not one of LangGraph's triggers."""
    return not name.startswith(("__", "branch:", "join:"))


def pending_interrupts(saved: CheckpointTuple) -> list[Interrupt]:
    """The interrupts of a checkpoint's unfinished tasks, read without the graph."""
    writes = saved.pending_writes or []
    finished = {task for task, channel, _ in writes if not is_internal_channel(channel)}
    pauses = {task: value for task, channel, value in writes if channel == INTERRUPT_CHANNEL}
    return [pending for task, value in pauses.items() if task not in finished for pending in value]


def pauses_of_step(saved: CheckpointTuple) -> list[Sequence[Interrupt]]:
    """For each task that paused after a checkpoint, its last interrupts. They stay once it ends."""
    writes = saved.pending_writes or ()
    return [value for _, channel, value in writes if channel == INTERRUPT_CHANNEL]


def writes_that_withdraw(saved: CheckpointTuple, ids: Collection[str]) -> dict[str, list[Any]]:
    """By task: the writes that take the interrupts with these ids off a checkpoint.

    LangGraph leaves an answered one there until its task ends, and a task that raises it again
    puts it back.
    """
    return {
        task: [(INTERRUPT_CHANNEL, [pending for pending in value if pending.id not in ids])]
        for task, channel, value in saved.pending_writes or ()
        if channel == INTERRUPT_CHANNEL and any(pending.id in ids for pending in value)
    }


def error_class_name(saved: CheckpointTuple) -> str | None:
    """The class of the exception that ended a checkpoint's task. Only its `repr` is stored."""
    errors = [value for _, channel, value in saved.pending_writes or () if channel == ERROR_CHANNEL]
    return str(errors[-1]).partition("(")[0] if errors else None


def written_in_latest_run(saved: CheckpointTuple, key: str) -> Any:
    """The value of a key of the state, or None if it dates from before the latest input."""
    versions: dict[str, Any] = saved.checkpoint["channel_versions"]
    is_new = key in versions and (START not in versions or versions[key] > versions[START])
    return saved.checkpoint["channel_values"].get(key) if is_new else None


def unapplied_input(saved: CheckpointTuple) -> Any:
    """A run's input, if the run got no further than storing it. The next input overwrites it."""
    is_input = saved.metadata.get("source") == "input"
    return saved.checkpoint["channel_values"].get(START) if is_input else None


def count_tasks(checkpoint: Checkpoint) -> int:
    """How many tasks are due after a checkpoint, read without the graph. Zero once a run has ended.

    A deferred node counts as soon as it is triggered, though it runs after all others.
    """
    values = checkpoint["channel_values"]
    nodes = sum(_triggers_a_node(name, value) for name, value in values.items())
    return nodes + len(values.get(_SENDS_CHANNEL, ()))


def _triggers_a_node(channel: str, value: Any) -> bool:
    if not channel.startswith("join:"):
        return channel == START or channel.startswith("branch:")
    # "join:a+b:c" holds those of a and b that have ended. For a deferred c, they come with a flag.
    ended = value if isinstance(value, set) else value[0]
    return set("+".join(ended).split("+")) == set(channel.split(":")[1].split("+"))


def is_node_task(task_path: str) -> bool:
    """Whether it runs a node or START. A `Command` as input and a `@task` in a node do not."""
    return task_path.count("~") == 1


def may_construct(serde: Any, module: str, name: str) -> bool:
    """Whether LangGraph's serializer would build this class, given LANGGRAPH_STRICT_MSGPACK."""
    from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES

    allowed = serde._allowed_msgpack_modules
    if allowed is True or (module, name) == (_SERDE_TYPES, "_DeltaSnapshot"):
        return True
    return (module, name) in SAFE_MSGPACK_TYPES or (module, name) in (allowed or ())


def is_transcript(value: Any) -> bool:
    """Whether it belongs to a transcript channel, which LangGraph stores in a way of its own."""
    return type(value).__module__ == _SERDE_TYPES and type(value).__name__.startswith("_Transcript")
