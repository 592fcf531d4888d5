"""The two long-lived processes: a server, which may also work, and a worker alone."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import uvicorn
from fastapi import FastAPI

from thinkact.errors import SetupError, missing_extra
from thinkact.journal.saver import Journal, open_journal
from thinkact.runs.build import build_agent, load_agent
from thinkact.runs.dispatch import Dispatcher, InProcess
from thinkact.runs.settings import Settings
from thinkact.runs.worker import Worker
from thinkact.server.access import Users, is_loopback
from thinkact.server.app import create_app
from thinkact.server.operations import operations_router, set_up_logs
from thinkact.testing import ScriptedModel

_JOURNAL_THREADS = 8
_STOPS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger("thinkact")


@dataclass
class Hosting:
    settings: Settings
    serves: bool
    works: bool
    agent: str | None
    host: str
    port: int | None
    concurrency: int
    drain_seconds: float
    most_runs: int = 0

    def run(self) -> None:
        users = Users(os.environ.get("THINKACT_API_KEYS", ""))
        if self.serves and not users and not is_loopback(self.host):
            raise SetupError(
                f"Anyone could use the agent's tools at {self.host}. "
                'Set THINKACT_API_KEYS="user:key,..." first, or leave out --host.'
            )
        with open_journal(self.settings.journal_location) as journal, self._socket() as listener:
            if not self.works and journal.database.path:
                raise SetupError("--no-worker needs a postgresql:// journal, which workers share.")
            if not self.serves and journal.database.path:
                raise SetupError(
                    "A worker needs a postgresql:// journal. With SQLite, serve does the work."
                )
            journal.locks.expire_when_silent()
            worker = self._worker(journal)
            set_up_logs()
            asyncio.run(self._host(worker, users, listener))

    @contextmanager
    def _socket(self) -> Iterator[socket.socket | None]:
        if self.port is None:
            yield None
            return
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise SetupError(
                f"Cannot listen on {self.host}:{self.port}: {cause}. Change --port or --host."
            ) from None
        with listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield listener

    def _worker(self, journal: Journal) -> Worker:
        if self.agent:
            return Worker(journal, load_agent(self.agent, journal))
        # A server that does no work needs the tools and the graph's shape, but no model.
        agent = build_agent(self.settings, journal, None if self.works else ScriptedModel([]))
        return Worker(journal, agent, self.settings.for_thread())

    async def _host(self, worker: Worker, users: Users, listener: socket.socket | None) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(_JOURNAL_THREADS))
        for number in _STOPS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        dispatcher = _dispatcher(worker.journal)
        await dispatcher.open()

        def announce(thread: str) -> None:
            asyncio.run_coroutine_threadsafe(dispatcher.announce(thread), loop)

        app = FastAPI(openapi_url=None)
        if self.serves:
            app = create_app(worker.journal, worker.agent, users, self.most_runs, announce)
        app.include_router(operations_router(worker))
        server = _Server(
            uvicorn.Config(
                app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2
            )
        )
        beside: list[asyncio.Task[Any]] = [
            asyncio.create_task(worker.watch()),
            asyncio.create_task(stop.wait()),
        ]
        serving = [asyncio.create_task(server.serve([listener]))] if listener else []
        working = []
        if self.works:
            work = dispatcher.work(worker, self.concurrency, self.drain_seconds)
            working.append(asyncio.create_task(work))
        log.info("%s", self._greeting(listener))
        ended, _ = await asyncio.wait([*beside, *serving, *working], return_when="FIRST_COMPLETED")
        for number in _STOPS:
            signal.signal(number, signal.SIG_DFL)  # A second one leaves at once, which is safe too.
        # It answers while it drains, so that clients see their runs end.
        worker.is_draining = True
        for task in working:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        server.handle_exit(signal.SIGTERM, None)
        await asyncio.gather(*serving)
        await dispatcher.close()
        for task in ended:
            task.result()

    def _greeting(self, listener: socket.socket | None) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        address = f"http://{host}:{listener.getsockname()[1]}" if listener else ""
        if self.serves:
            return f"Serving at {address}"
        return f"Working. Health and metrics are at {address}" if address else "Working."


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Runs are drained first, and then it is told to leave.


def _dispatcher(journal: Journal) -> Dispatcher:
    if journal.database.path:
        return InProcess()
    if not find_spec("procrastinate"):
        raise missing_extra("Serving from Postgres", "postgres")
    from thinkact.runs.queue import Queue

    return Queue(journal.database)
