"""Giving threads to a worker in the same process, which is all that SQLite needs."""

import asyncio
import logging
from contextlib import suppress
from typing import Protocol

from thinkact.errors import JournalError
from thinkact.runs.worker import Worker

_LOOK_SECONDS = 0.5

log = logging.getLogger("thinkact")


class Dispatcher(Protocol):
    async def open(self) -> None: ...

    async def announce(self, thread: str) -> None:
        """A hint, for speed. The request is in the journal, and is found without it."""

    async def work(self, worker: Worker, concurrency: int, drain_seconds: float) -> None:
        """Until cancelled. Runs then get `drain_seconds` to end."""

    async def close(self) -> None: ...


class InProcess:
    def __init__(self) -> None:
        self._news = asyncio.Event()

    async def open(self) -> None:
        pass

    async def announce(self, thread: str) -> None:
        self._news.set()

    async def work(self, worker: Worker, concurrency: int, drain_seconds: float) -> None:
        active: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._news.clear()
                with suppress(JournalError):
                    for thread in await asyncio.to_thread(unattended, worker):
                        active = {name: task for name, task in active.items() if not task.done()}
                        if thread not in active and len(active) < concurrency:
                            active[thread] = asyncio.create_task(worker.advance(thread))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        await self._news.wait()
        finally:
            await drain(worker, set(active.values()), drain_seconds)

    async def close(self) -> None:
        pass


def unattended(worker: Worker) -> list[str]:
    """Threads with open requests and no holder: new, or left by a process that died."""
    journal = worker.journal
    return journal.locks.free_among(journal.requests.threads_with_work())


async def drain(worker: Worker, runs: set[asyncio.Task[None]], seconds: float) -> None:
    worker.is_draining = True
    if runs := {each for each in runs if not each.done()}:
        log.info("Waiting up to %g s for %d runs to end.", seconds, len(runs))
        _, late = await asyncio.wait(runs, timeout=seconds)
        for each in late:
            each.cancel()
        await asyncio.gather(*late, return_exceptions=True)
