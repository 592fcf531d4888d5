"""The two long-lived processes: a server, which may also do the runs, and a worker alone."""

import asyncio
import logging
import os
import socket
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI

from thinkact.errors import SetupError, missing_extra
from thinkact.garbage import freeze_libraries, tune_for_serving
from thinkact.journal.saver import Journal, open_journal
from thinkact.runs.build import build_agent, load_agent
from thinkact.runs.dispatch import Dispatcher, InProcessDispatcher
from thinkact.runs.settings import Settings
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.waiting import WaitingThreads
from thinkact.runs.worker import Worker
from thinkact.server.app import create_app
from thinkact.server.cors import checked_origin
from thinkact.server.lifetime import Lifetime
from thinkact.server.monitoring import count_run, measure_processes, monitoring_router, set_up_logs
from thinkact.server.security import is_loopback
from thinkact.server.supervisor import Reporter, Supervisor
from thinkact.server.users import Users, parse_api_keys, user_with_key
from thinkact.server.webhook import Webhook, check_url
from thinkact.testing import ScriptedModel
from thinkact.text import suggest
from thinkact.tools.sql.scratch import remove_abandoned_folders
from thinkact.tools.workdir import USER_PLACEHOLDER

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
    processes: int = 1

    def run(self, reporter: Reporter | None = None) -> None:
        """`reporter` is given in a process that a supervisor has started."""
        users = parse_api_keys(os.environ.get("THINKACT_API_KEYS", ""))
        if self.serves and not users and not is_loopback(self.host):
            raise SetupError(
                f"Anyone could use the agent's tools at {self.host}. "
                'Set THINKACT_API_KEYS="user:key,..." first, or leave out --host.'
            )
        self._check_approvers(users)
        if self.processes > 1 and not self.agent and self.settings.has_embedded_model:
            raise SetupError(
                f"--processes would load the embedded model {self.processes} times, and one copy "
                "uses every core already. Leave it out, or serve the model apart with --base-url."
            )
        self.allowed_origins = tuple(map(checked_origin, self.allowed_origins))
        for flag, url in (("--webhook", self.webhook), ("--public-url", self.public_url)):
            if url:
                check_url(flag, url)
        remove_abandoned_folders()
        freeze_libraries()
        tune_for_serving()
        with open_journal(self.settings.journal_location) as journal, self._listen() as listener:
            if not self.works and journal.database.path:
                raise SetupError("--no-worker needs a postgresql:// journal, which workers share.")
            if not self.serves and journal.database.path:
                raise SetupError(
                    "A worker needs a postgresql:// journal. With SQLite, serve does the work."
                )
            if self.processes > 1:
                set_up_logs()
                asyncio.run(self._supervise(journal, listener))
                return
            journal.locks.expire_when_silent()
            worker = self._create_worker(journal)
            set_up_logs()
            self._warn_of_shared_workdir(users)
            asyncio.run(self._main(worker, users, listener, reporter))

    def _check_approvers(self, users: Users) -> None:
        if not self.approvers:
            return
        names = sorted(set(users.values()))
        if not names:
            raise SetupError(
                '--approver names a user, and there are none. Set THINKACT_API_KEYS="user:key,...".'
            )
        for name in sorted(self.approvers - {*names}):
            if ":" in name or user_with_key(users, name):
                raise SetupError("--approver takes a user's name, without the key.")
            raise SetupError(
                f"--approver {name!r} is not a user in THINKACT_API_KEYS{suggest(name, names)}. "
                "Name one of its users with each --approver."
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

    def _warn_of_shared_workdir(self, users: Users) -> None:
        folder = self.settings.workdir if self.serves and not self.agent else None
        if folder and USER_PLACEHOLDER not in folder and len(set(users.values())) > 1:
            log.warning(
                "All users can read the files in %s. For a folder each, give --workdir '%s'.",
                folder,
                Path(folder, USER_PLACEHOLDER),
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

    async def _main(
        self,
        worker: Worker,
        users: Users,
        listener: socket.socket | None,
        reporter: Reporter | None,
    ) -> None:
        loop, lifetime = asyncio.get_running_loop(), Lifetime(is_supervised=bool(reporter))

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
        worker.on_end = count_run
        async with _open_dispatcher(worker.journal) as dispatcher:
            working, background = [], [worker.watch()]
            if self.works:
                working.append(dispatcher.work(worker, self.concurrency, self.drain_seconds))
            if self.webhook and listener:
                secret = os.environ.get("THINKACT_WEBHOOK_SECRET", "")
                link = self.public_url or self._url(listener)
                background.append(Webhook(threads, self.webhook, secret, link).run())
            if reporter:
                reporter.report_on(worker)
            else:
                log.info("%s", self._greeting(listener))
            await lifetime.run(app, listener, worker, working, background)

    async def _supervise(self, journal: Journal, listener: socket.socket | None) -> None:
        lifetime, each = Lifetime(), replace(self, processes=1, port=None)
        supervisor = Supervisor(journal, self.processes, each.run, self.drain_seconds, count_run)
        app = FastAPI(openapi_url=None)
        app.include_router(monitoring_router(supervisor))
        measure_processes(supervisor.process_ids)
        log.info("%s", self._greeting(listener))
        await lifetime.run(app, listener, supervisor, [supervisor.run()])

    def _greeting(self, listener: socket.socket | None) -> str:
        working = f"Working in {self.processes} processes." if self.processes > 1 else "Working."
        if listener is None:
            return working
        url = self._url(listener)
        return f"Serving at {url}" if self.serves else f"{working} Health and metrics are at {url}"

    def _url(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{listener.getsockname()[1]}"


def _open_dispatcher(journal: Journal) -> AbstractAsyncContextManager[Dispatcher]:
    if journal.database.path:
        return nullcontext(InProcessDispatcher())
    if not find_spec("procrastinate"):
        raise missing_extra("Serving from Postgres", "postgres")
    from thinkact.runs.queue import Queue

    return Queue(journal.database)
