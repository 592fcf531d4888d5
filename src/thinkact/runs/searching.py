"""Listing a user's threads, and finding those that hold some words."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.journal.listing import ThreadInfo
from thinkact.journal.saver import Journal
from thinkact.journal.scanning import ruled_out
from thinkact.metadata import stop_reason_of
from thinkact.runs.progress import ThreadState, read_thread_state
from thinkact.runs.result import Result
from thinkact.text import one_line

_BATCH = 200


def search(
    journal: Journal, prefix: str, limit: int, cursor: str | None, words: str, status: str | None
) -> tuple[list[dict[str, Any]], str | None]:
    """A page of the matching threads, newest first, and a cursor if a further one matches."""
    wanted = words.casefold().split()

    def matches() -> Iterator[tuple[ThreadInfo, dict[str, Any]]]:
        for info in _candidates(journal, prefix, cursor, wanted, status):
            if not (state := read_thread_state(journal, info.name)):
                continue
            result = state.result
            result.thread = info.name.removeprefix(prefix)
            # A thread that has only files so far goes by their names.
            files = [] if result.messages else [f.name for f in journal.uploads.of(info.name)]
            texts = [result.thread, *result.queued.values(), *files]
            if status in (None, result.status) and _has(wanted, texts, result.messages):
                yield info, _summary(info, state, files)

    found = list(islice(matches(), limit + 1))
    next_cursor = found[limit - 1][0].cursor if found[limit:] else None
    return [summary for _, summary in found[:limit]], next_cursor


def _candidates(
    journal: Journal, prefix: str, cursor: str | None, words: list[str], status: str | None
) -> Iterator[ThreadInfo]:
    """All threads after the cursor, but for some that are quickly seen not to match."""

    def cannot_match(name: str, messages: list[BaseMessage]) -> bool:
        is_answered = bool(messages) and _is_answer(messages[-1])
        if is_answered and status not in (None, "answered"):
            return True
        return not _has(words, [name.removeprefix(prefix)], messages)

    listing, may_wait = journal.listing, None
    if status == "paused":
        undecided = listing.recent(prefix=prefix, may_wait=True, with_accepted=True)
        may_wait = listing.in_mid_step(prefix) | {info.name for info in undecided}
    size = _BATCH
    while batch := listing.recent(size, prefix=prefix, cursor=cursor, with_accepted=True):
        # Each query sorts all threads, so there must be few of them.
        cursor, size = batch[-1].cursor, size * 8
        batch = [info for info in batch if may_wait is None or info.name in may_wait]
        for start in range(0, len(batch), _BATCH):
            part = {info.name: info for info in batch[start : start + _BATCH]}
            skipped = ruled_out(journal, list(part), cannot_match) if words or status else set()
            yield from (info for name, info in part.items() if name not in skipped)


def _is_answer(message: BaseMessage) -> bool:
    return stop_reason_of(message) == "answered" and not getattr(message, "tool_calls", None)


def task_of(state: ThreadState, max_chars: int) -> str:
    """The thread's first message, even if no worker has taken it up yet."""
    return one_line(
        state.result.first_task or next(iter(state.result.queued.values()), ""), max_chars
    )


def pending_calls(result: Result) -> list[dict[str, Any]]:
    return [{**question.value, "question": question.id} for question in result.questions]


def _summary(info: ThreadInfo, state: ThreadState, files: list[str]) -> dict[str, Any]:
    return {
        "thread": state.result.thread,
        "status": state.result.status,
        "updated": info.updated.isoformat(timespec="seconds"),
        "task": task_of(state, 200) or one_line(", ".join(files), 200),
        "is_fork": info.is_fork,
        "pending": pending_calls(state.result),
    }


def _has(words: list[str], texts: Sequence[str], messages: Sequence[BaseMessage]) -> bool:
    """Whether each word is in one of the texts, or in a message or its calls' arguments."""
    if not words:
        return True
    parts: list[Any] = list(texts)
    for message in messages:
        parts += [message.text, *(call["args"] for call in getattr(message, "tool_calls", ()))]
    text = " ".join(map(str, parts)).casefold()
    return all(word in text for word in words)
