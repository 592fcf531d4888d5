"""Giving threads to a worker in the same process, which is all that SQLite needs."""

import asyncio
import logging
from contextlib import suppress
from typing import Protocol

from thinkact.errors import JournalError
from thinkact.runs.worker import Worker

_POLL_SECONDS = 0.5

log = logging.getLogger("thinkact")


class Dispatcher(Protocol):
    async def announce(self, thread: str) -> None:
        """Wake a worker. This only saves time: the request is in the journal, and is found."""

    async def work(self, worker: Worker, concurrency: int, drain_seconds: float) -> None:
        """Give threads to the worker until cancelled. Runs then get `drain_seconds` to end."""


class InProcessDispatcher:
    def __init__(self) -> None:
        self._announced = asyncio.Event()

    async def announce(self, thread: str) -> None:
        self._announced.set()

    async def work(self, worker: Worker, concurrency: int, drain_seconds: float) -> None:
        active: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._announced.clear()
                active = {name: task for name, task in active.items() if not task.done()}
                has_room = len(active) < concurrency
                with suppress(JournalError):
                    found = await asyncio.to_thread(unclaimed_threads, worker) if has_room else []
                    active = {name: task for name, task in active.items() if not task.done()}
                    for thread in found:
                        if thread not in active and len(active) < concurrency:
                            active[thread] = asyncio.create_task(worker.advance(thread))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._announced.wait()
        finally:
            await drain(worker, set(active.values()), drain_seconds)


def unclaimed_threads(worker: Worker) -> list[str]:
    """Threads with open requests and no holder: new, or left by a process that died."""
    if worker.is_outdated():
        return []
    return worker.journal.locks.free_among(worker.journal.requests.threads_with_work())


async def drain(worker: Worker, runs: set[asyncio.Task[None]], seconds: float) -> None:
    """Start no more runs, wait for these to end, and cancel those that take too long."""
    worker.is_draining = True
    if runs := {run for run in runs if not run.done()}:
        log.info("Waiting up to %g s for %d runs to end.", seconds, len(runs))
        _, late = await asyncio.wait(runs, timeout=seconds)
        for run in late:
            run.cancel()
        await asyncio.gather(*late, return_exceptions=True)
