"""The two long-lived processes: a server, which may also do the runs, and a worker alone."""

import asyncio
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import uvicorn
from fastapi import FastAPI

from thinkact.errors import SetupError, missing_extra
from thinkact.journal.saver import Journal, open_journal
from thinkact.runs.build import build_agent, load_agent
from thinkact.runs.dispatch import Dispatcher, InProcessDispatcher
from thinkact.runs.settings import Settings
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.waiting import WaitingThreads
from thinkact.runs.worker import Worker
from thinkact.server.app import create_app
from thinkact.server.cors import checked_origin
from thinkact.server.monitoring import monitoring_router, set_up_logs
from thinkact.server.security import is_loopback
from thinkact.server.users import Users, parse_api_keys
from thinkact.server.webhook import Webhook, check_url
from thinkact.testing import ScriptedModel
from thinkact.text import suggest
from thinkact.tools.sql.scratch import remove_abandoned_folders

_JOURNAL_THREADS = 8
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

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
    max_runs: int = 0
    allowed_origins: tuple[str, ...] = ()
    approvers: frozenset[str] = frozenset()
    webhook: str | None = field(default=None, repr=False)
    public_url: str | None = None

    def run(self) -> None:
        users = parse_api_keys(os.environ.get("THINKACT_API_KEYS", ""))
        if self.serves and not users and not is_loopback(self.host):
            raise SetupError(
                f"Anyone could use the agent's tools at {self.host}. "
                'Set THINKACT_API_KEYS="user:key,..." first, or leave out --host.'
            )
        self._check_approvers(users)
        self.allowed_origins = tuple(map(checked_origin, self.allowed_origins))
        for flag, url in (("--webhook", self.webhook), ("--public-url", self.public_url)):
            if url:
                check_url(flag, url)
        remove_abandoned_folders()
        with open_journal(self.settings.journal_location) as journal, self._listen() as listener:
            if not self.works and journal.database.path:
                raise SetupError("--no-worker needs a postgresql:// journal, which workers share.")
            if not self.serves and journal.database.path:
                raise SetupError(
                    "A worker needs a postgresql:// journal. With SQLite, serve does the work."
                )
            journal.locks.expire_when_silent()
            worker = self._create_worker(journal)
            set_up_logs()
            asyncio.run(self._main(worker, users, listener))

    def _check_approvers(self, users: Users) -> None:
        if not self.approvers:
            return
        names = sorted(set(users.values()))
        if not names:
            raise SetupError(
                '--approver names a user, and there are none. Set THINKACT_API_KEYS="user:key,...".'
            )
        for name in sorted(self.approvers - {*names}):
            raise SetupError(
                f"--approver {name!r} is not a user in THINKACT_API_KEYS{suggest(name, names)}."
            )
        if self.settings.yes or self.settings.auto:
            flag, which = (
                ("yes", "every write")
                if self.settings.yes
                else ("auto", "a write to any destination that its user names")
            )
            raise SetupError(
                f"--{flag} runs {which} without asking, so it cannot go with --approver. "
                f"Leave it out, also from THINKACT_{flag.upper()} and thinkact.toml."
            )

    def _listen(self) -> AbstractContextManager[socket.socket | None]:
        if self.port is None:
            return nullcontext()
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise SetupError(
                f"Cannot listen on {self.host}:{self.port}: {cause}. Change --port or --host."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def _create_worker(self, journal: Journal) -> Worker:
        if self.agent:
            return Worker(journal, load_agent(self.agent, journal))
        # A server that does no work needs the tools and the graph's shape, but no model.
        agent = build_agent(self.settings, journal, None if self.works else ScriptedModel([]))
        return Worker(journal, agent, self.settings.for_thread())

    async def _main(self, worker: Worker, users: Users, listener: socket.socket | None) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(_JOURNAL_THREADS))
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))

        def announce(thread: str) -> None:
            asyncio.run_coroutine_threadsafe(dispatcher.announce(thread), loop)

        threads = UserThreads(worker.journal, worker.agent, self.max_runs, announce)
        threads.approvers, threads.waiting = self.approvers, WaitingThreads({*users.values()})
        app = (
            create_app(threads, users, worker.settings)
            if self.serves
            else FastAPI(openapi_url=None)
        )
        app.state.allowed_origins = self.allowed_origins
        app.include_router(monitoring_router(worker))
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2
        )
        server = _Server(config)
        async with _open_dispatcher(worker.journal) as dispatcher:
            start = asyncio.create_task
            serving = [start(server.serve([listener]))] if listener else []
            working = []
            if self.works:
                working.append(start(dispatcher.work(worker, self.concurrency, self.drain_seconds)))
            tasks: list[asyncio.Task[Any]] = [start(worker.watch()), start(stop.wait())]
            if self.webhook and listener:
                secret = os.environ.get("THINKACT_WEBHOOK_SECRET", "")
                link = self.public_url or self._url(listener)
                tasks.append(start(Webhook(threads, self.webhook, secret, link).run()))
            log.info("%s", self._greeting(listener))
            ended, _ = await asyncio.wait(tasks + serving + working, return_when="FIRST_COMPLETED")

            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)  # A second one exits at once, which is safe.
            # The server stops after the runs, so that clients see them end.
            worker.is_draining = True
            for task in working:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
            server.handle_exit(signal.SIGTERM, None)
            await asyncio.gather(*serving)
        for task in ended:
            task.result()

    def _greeting(self, listener: socket.socket | None) -> str:
        if listener is None:
            return "Working."
        url = self._url(listener)
        return f"Serving at {url}" if self.serves else f"Working. Health and metrics are at {url}"

    def _url(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{listener.getsockname()[1]}"


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # Signals go to `Hosting`, which lets the runs end first.


def _open_dispatcher(journal: Journal) -> AbstractAsyncContextManager[Dispatcher]:
    if journal.database.path:
        return nullcontext(InProcessDispatcher())
    if not find_spec("procrastinate"):
        raise missing_extra("Serving from Postgres", "postgres")
    from thinkact.runs.queue import Queue

    return Queue(journal.database)
