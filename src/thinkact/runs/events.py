"""The stream of a thread's events: messages, deltas of the reply being written, and statuses."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, Literal, NamedTuple

from thinkact.journal.saver import Journal
from thinkact.runs.result import Result
from thinkact.runs.snapshots import snapshots


class Event(NamedTuple):
    id: str
    """A client that reconnects gives it to `follow` as `after`."""
    kind: Literal["message", "delta", "status"]
    data: dict[str, Any]
    result: Result
    """Other streams have the same `data` and `result`, so copy them to change them."""


class _Cursor(NamedTuple):
    """How much a client has: whole messages, and characters of the reply that is being written."""

    messages: int = 0
    thought_chars: int = 0
    text_chars: int = 0
    draft_id: str = ""

    @classmethod
    def parse(cls, event_id: str) -> "_Cursor":
        try:
            messages, thought, text, draft_id = (*event_id.split(".", 3), "0", "0", "")[:4]
            return cls(max(0, int(messages)), int(thought), int(text), draft_id)
        except ValueError:
            return cls()

    def __str__(self) -> str:
        return ".".join(map(str, self)) if self.draft_id else str(self.messages)


async def follow(journal: Journal, thread: str, after: str = "") -> AsyncIterator[Event]:
    """Yield the events since `after`, until the thread stops running. The last one is a status."""
    cursor, is_first = _Cursor.parse(after), True
    async with aclosing(snapshots(journal, thread)) as changes:
        async for snapshot, draft in changes:
            result = snapshot.result
            for message in snapshot.history_from(cursor.messages):
                cursor = _Cursor(cursor.messages + 1)
                yield Event(str(cursor), "message", message, result)
            if result.status != "running" or is_first:
                yield Event(str(cursor), "status", result.as_json(), result)
            if result.status != "running":
                return
            is_first = False
            if draft and draft["id"] not in snapshot.message_ids:
                seen = cursor if cursor.draft_id == draft["id"] else _Cursor()
                thought = draft["thought"][seen.thought_chars :]
                text = draft["text"][seen.text_chars :]
                if thought or text:
                    lengths = len(draft["thought"]), len(draft["text"])
                    cursor = _Cursor(cursor.messages, *lengths, draft["id"])
                    delta = {"id": draft["id"], "thought": thought, "text": text}
                    yield Event(str(cursor), "delta", delta, result)
