"""A thread's state each time that it changes. The streams of one thread share the reading."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cache
from weakref import WeakValueDictionary

from thinkact.errors import JournalError
from thinkact.journal.requests import Draft
from thinkact.journal.saver import Journal
from thinkact.journal.versions import ThreadVersion
from thinkact.journal.watcher import OUTAGE_SECONDS, RETRY_SECONDS
from thinkact.runs.history import history_json
from thinkact.runs.progress import read_thread_state, settled
from thinkact.runs.result import Result

_REST_PER_READ = 10
"""How much longer a reader rests than the CPU time that it took, so that the run has the CPU."""
_SAVED_REST_SECONDS = 3
"""How much earlier rest counts, so that a few changes in a row are read without delay."""


class Snapshot:
    """One reading of a thread. It is shared, so nothing in it may be changed."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.message_ids = {message.id for message in result.messages}
        messages = settled(result.messages)
        self.history_from = cache(lambda start: history_json(messages, start))


@dataclass
class _SharedReader:
    journal: Journal
    thread: str
    _snapshot: Snapshot | None = None
    _updated: float | None = None
    _read_at: float = float("-inf")
    _rests_until: float = float("-inf")
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def read(self, version: ThreadVersion) -> Snapshot | None:
        """The thread at this version or a later one. None if there is no such thread."""
        async with self._turn:
            if not self._has(version):
                await asyncio.sleep(self._rests_until - time.monotonic())
                began = time.monotonic()
                self._snapshot, seconds = await self._load_patiently()
                self._updated, self._read_at = version.updated, began
                rested_from = max(self._rests_until, began - _SAVED_REST_SECONDS)
                self._rests_until = rested_from + _REST_PER_READ * seconds
            return self._snapshot

    def _has(self, version: ThreadVersion) -> bool:
        was_running = self._snapshot is not None and self._snapshot.result.status == "running"
        is_same = was_running and version.is_running and version.updated == self._updated
        return is_same or version.read_at < self._read_at

    async def _load_patiently(self) -> tuple[Snapshot | None, float]:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return await asyncio.to_thread(self._load)
            except JournalError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    def _load(self) -> tuple[Snapshot | None, float]:
        began = time.thread_time()
        state = read_thread_state(self.journal, self.thread)
        return Snapshot(state.result) if state else None, time.thread_time() - began


_readers: WeakValueDictionary[tuple[object, ...], _SharedReader] = WeakValueDictionary()


async def snapshots(journal: Journal, thread: str) -> AsyncGenerator[tuple[Snapshot, Draft]]:
    """Yield the thread and its draft, now and after changes, until the thread is deleted.

    If only the draft has changed, it is the same snapshot again.
    """
    key = asyncio.get_running_loop(), journal, thread
    reader = _readers.setdefault(key, _SharedReader(journal, thread))
    async with aclosing(journal.watcher.versions(thread)) as versions:
        async for version in versions:
            if not (snapshot := await reader.read(version)):
                return
            yield snapshot, version.draft
