"""Several worker processes under one supervisor, which replaces those that die."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkact.errors import SetupError, ThinkactError
from thinkact.journal.locks import SILENCE_SECONDS
from thinkact.journal.saver import Journal
from thinkact.runs.worker import Worker
from thinkact.text import explain

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_REPORT_SECONDS = 0.2
_FIRST_DELAY_SECONDS = 0.5
_MAX_DELAY_SECONDS = 30
_EXIT_SECONDS = 10
"""How long a process may take to exit, once its time to drain is over."""

log = logging.getLogger("thinkact")


class _Report(NamedTuple):
    active_runs: int
    ended_runs: list[tuple[str, float]]
    """The status and the seconds of each, since the last report."""


class Reporter:
    """In a worker process: tells the supervisor how it stands, and exits if that is gone."""

    def __init__(self, pipe: "Connection[Any, Any]") -> None:
        self._pipe, self._mutex = pipe, threading.Lock()
        self._worker: Worker | None = None
        self._ended: deque[tuple[str, float]] = deque()

    def report_on(self, worker: Worker) -> None:
        """Call it once the process has started up."""
        worker.on_end = lambda status, seconds: self._ended.append((status, seconds))
        self._worker = worker

    def run(self, work: Callable[["Reporter"], None]) -> None:
        threading.Thread(target=self._report_while_supervised, daemon=True).start()
        try:
            work(self)
        except Exception as error:
            kind = SetupError if isinstance(error, SetupError) else ThinkactError
            self._send(kind(explain(error)))
            if os.environ.get("THINKACT_DEBUG"):
                raise
            raise SystemExit(1) from None
        finally:
            self._report()

    def _report_while_supervised(self) -> None:
        supervisor = multiprocessing.parent_process()
        while supervisor and supervisor.is_alive():
            self._report()
            supervisor.join(_REPORT_SECONDS)
        os._exit(1)  # As safe as the kill that the supervisor got.

    def _report(self) -> None:
        if self._worker:
            with self._mutex:
                ended = [self._ended.popleft() for _ in range(len(self._ended))]
            self._send(_Report(self._worker.count_active_runs(), ended))

    def _send(self, message: _Report | ThinkactError) -> None:
        with self._mutex, suppress(OSError):
            self._pipe.send(message)


def _run_child(work: Callable[[Reporter], None], pipe: "Connection[Any, Any]") -> None:
    Reporter(pipe).run(work)


class _Child:
    """The supervisor's view of one worker process."""

    def __init__(self, work: Callable[[Reporter], None]) -> None:
        self.active_runs = 0
        self.reported_at: float | None = None
        self.error: ThinkactError | None = None
        # Not forked, since the supervisor has threads and connections.
        context = multiprocessing.get_context("spawn")
        self._pipe, its_end = context.Pipe(duplex=False)
        self.process = context.Process(target=_run_child, args=(work, its_end))
        # It inherits this, so that Ctrl-C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            with its_end:
                self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)

    @property
    def is_working(self) -> bool:
        return bool(self.reported_at and time.monotonic() - self.reported_at < SILENCE_SECONDS)

    async def follow(self, on_end: Callable[[str, float], None]) -> None:
        """Read its reports until it has exited."""
        is_alive = True
        while is_alive:
            await asyncio.sleep(_REPORT_SECONDS / 2)
            is_alive = self.process.is_alive()
            with suppress(EOFError, OSError):
                while self._pipe.poll():
                    self._take(self._pipe.recv(), on_end)
        self._pipe.close()

    def why_ended(self) -> ThinkactError:
        code = self.process.exitcode or 0
        how = f"got the signal {-code}" if code < 0 else f"exited with the code {code}"
        return self.error or ThinkactError(f"A worker process {how}.")

    def _take(self, message: _Report | ThinkactError, on_end: Callable[[str, float], None]) -> None:
        if isinstance(message, ThinkactError):
            self.error = message
            return
        self.active_runs, self.reported_at = message.active_runs, time.monotonic()
        for status, seconds in message.ended_runs:
            on_end(status, seconds)


@dataclass
class Supervisor:
    journal: Journal
    """Only to tell whether it can be reached."""
    processes: int
    work: Callable[[Reporter], None]
    """What each process does. It is pickled."""
    drain_seconds: float
    on_end: Callable[[str, float], None]
    is_draining: bool = False
    _children: dict[int, _Child] = field(default_factory=dict)

    def count_active_runs(self) -> int:
        return sum(child.active_runs for child in list(self._children.values()))

    def why_not_ready(self) -> str | None:
        self.journal.database.check_format()
        count = sum(child.is_working for child in list(self._children.values()))
        return None if count == self.processes else f"{count} of {self.processes} processes work"

    def process_ids(self) -> dict[str, int | None]:
        children = {str(n): child.process.pid for n, child in list(self._children.items())}
        return {"supervisor": os.getpid(), **children}

    async def run(self) -> None:
        """Keep the processes running until cancelled, or until one fails to start up at first."""
        try:
            async with asyncio.TaskGroup() as group:
                for number in range(1, self.processes + 1):
                    group.create_task(self._keep_running(number))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None  # The others are likely to say the same.

    async def _keep_running(self, number: int) -> None:
        delay, has_worked = _FIRST_DELAY_SECONDS, False
        while True:
            began = time.monotonic()
            child = await self._run_once(number)
            has_worked = has_worked or child.reported_at is not None
            if not has_worked:
                raise child.why_ended()
            if child.reported_at and child.reported_at - began > _MAX_DELAY_SECONDS:
                delay = _FIRST_DELAY_SECONDS
            log.warning("%s Process %d starts again in %g s.", child.why_ended(), number, delay)
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_DELAY_SECONDS)

    async def _run_once(self, number: int) -> _Child:
        child = self._children[number] = _Child(self.work)
        try:
            await child.follow(self.on_end)
        except asyncio.CancelledError:
            child.process.terminate()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.drain_seconds + _EXIT_SECONDS):
                    await child.follow(self.on_end)
            raise
        finally:
            child.process.kill()
            del self._children[number]
        return child
