"""Listing a user's threads, and finding those that hold some words."""

from itertools import islice
from typing import Any

from thinkact.journal.listing import ThreadInfo
from thinkact.journal.saver import Journal
from thinkact.runs.progress import ThreadState, read_thread_state
from thinkact.runs.result import Result
from thinkact.text import one_line

_MAX_SEARCHED = 500


def search(
    journal: Journal, prefix: str, limit: int, cursor: str | None, words: str, status: str | None
) -> tuple[list[dict[str, Any]], str | None]:
    recent = journal.listing.recent(
        _MAX_SEARCHED + 1,
        prefix=prefix,
        cursor=cursor,
        may_wait=status == "paused",
        with_accepted=True,
    )
    found = []
    for searched, info in enumerate(islice(recent, _MAX_SEARCHED), 1):
        if state := read_thread_state(journal, info.name):
            state.result.thread = info.name.removeprefix(prefix)
        if state and status in (None, state.result.status) and _has(state, words):
            found.append(_summary(info, state))
        if len(found) == limit or searched == _MAX_SEARCHED:
            return found, info.cursor if searched < len(recent) else None
    return found, None


def task_of(state: ThreadState, max_chars: int) -> str:
    """The thread's first message, even if no worker has taken it up yet."""
    return one_line(
        state.result.first_task or next(iter(state.result.queued.values()), ""), max_chars
    )


def pending_calls(result: Result) -> list[dict[str, Any]]:
    return [{**question.value, "question": question.id} for question in result.questions]


def _summary(info: ThreadInfo, state: ThreadState) -> dict[str, Any]:
    return {
        "thread": state.result.thread,
        "status": state.result.status,
        "updated": info.updated.isoformat(timespec="seconds"),
        "task": task_of(state, 200),
        "is_fork": info.is_fork,
        "pending": pending_calls(state.result),
    }


def _has(state: ThreadState, words: str) -> bool:
    if not words:
        return True
    texts = [state.result.thread or "", *state.result.queued.values()]
    for message in state.result.messages:
        texts += [message.text, *(str(call["args"]) for call in getattr(message, "tool_calls", ()))]
    text = " ".join(texts).casefold()
    return all(word in text for word in words.casefold().split())
