"""Running accepted requests: in order on each thread, and many threads at once."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessageChunk
from langgraph.types import Command

from thinkact import flow
from thinkact.context import current_user, with_context
from thinkact.errors import FormatChanged, JournalError, ThreadBusy
from thinkact.flow import finish_in_thread
from thinkact.graph import Graph
from thinkact.journal.contract import acquire
from thinkact.journal.requests import Request
from thinkact.journal.saver import Journal
from thinkact.runs.drafts import DraftWriter
from thinkact.runs.graph_input import input_for, messages_for, resume_values
from thinkact.runs.interrupts import is_graphs_own
from thinkact.runs.ordering import next_request
from thinkact.runs.result import Result, find_result
from thinkact.runs.run_context import hide_context_in_warnings, parse_context, run_config
from thinkact.runs.uploads.agents import with_uploads
from thinkact.text import explain

MAX_ATTEMPTS = 10
"""Attempts in a row that add no message. Such a run may be what kills its workers."""
_TICK_SECONDS = 0.2

log = logging.getLogger("thinkact")


@dataclass
class _ActiveRun:
    request: Request
    task: asyncio.Task[None] = field(init=False)


@dataclass
class Worker:
    journal: Journal
    agent: Graph
    settings: dict[str, Any] | None = None
    """Stored with each thread, so that the command can resume it."""
    name: str | None = None
    """Keeps apart agents that share a journal. It runs the requests that have the same name."""
    on_end: Callable[[str, float], None] = lambda status, seconds: None
    is_draining: bool = False
    active_runs: dict[str, _ActiveRun] = field(default_factory=dict)
    _is_outdated: bool = False

    def __post_init__(self) -> None:
        hide_context_in_warnings()
        self._drafts = DraftWriter(self.journal.requests)

    def count_active_runs(self) -> int:
        return len(self.active_runs)

    def why_not_ready(self) -> str | None:
        return "journal upgraded" if self.is_outdated() else None

    def is_outdated(self) -> bool:
        """Whether the journal's format has changed under this process, which is logged once."""
        try:
            self.journal.database.check_format()
            self._is_outdated = False
        except FormatChanged as error:
            if not self._is_outdated:
                log.error("%s This process does no more runs.", error)
            self._is_outdated = True
        return self._is_outdated

    async def advance(self, thread: str) -> None:
        """Run a thread's open requests. Always safe: a locked thread is left to its holder."""
        try:
            # Asked again after the release, for a request that came as the lock was let go.
            while await finish_in_thread(self._next_request, thread):
                lease = await flow.arun(acquire(self.journal.locks, thread, seconds=0))
                try:
                    with with_context(lease=lease):
                        while request := await finish_in_thread(self._next_request, thread):
                            await self._handle(request)
                finally:
                    await finish_in_thread(lease.release)
        except ThreadBusy:
            pass
        except JournalError as error:
            log.warning("The run on %r will be taken up again: %s", thread, error)

    async def watch(self) -> None:
        """Publish what the models are writing, and stop the runs that users have cancelled."""
        await asyncio.gather(self._drafts.keep_saving(), self._stop_cancelled_runs())

    async def _stop_cancelled_runs(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if runs := list(self.active_runs.values()):
                with suppress(JournalError):
                    cancelled = await asyncio.to_thread(self.journal.requests.cancelled)
                    for run in runs:
                        if run.request.id in cancelled and not run.request.is_cancelled:
                            run.request.is_cancelled = True
                            run.task.cancel()

    def _next_request(self, thread: str) -> Request | None:
        if self.is_draining or not (requests := self.journal.requests.open_in(thread)):
            return None
        if not any(r.is_cancelled or r.work.get("worker") == self.name for r in requests):
            return None
        request = next_request(requests, find_result(self.journal, thread, with_interrupts=True))
        if request is None:
            self.journal.requests.hold(requests)
        return request

    async def _handle(self, request: Request) -> None:
        started = time.monotonic()
        user = await finish_in_thread(self.journal.threads.user_of, request.thread)
        with with_context(queued_request=request, user=user):
            outcome = await self._run(request)
            result = await finish_in_thread(self._end, request, outcome)
            status: str = "failed" if "error" in outcome else result.status
            status = "cancelled" if "is_cancelled" in outcome else status
            log.info("Run %s. %s", status, outcome.get("error", ""))
            self.on_end(status, time.monotonic() - started)

    async def _run(self, request: Request) -> dict[str, Any]:
        if request.is_cancelled:
            return {"is_cancelled": True}
        await finish_in_thread(self._begin, request)
        if request.work["tries"] > MAX_ATTEMPTS:
            return {"error": f"The run was broken off {MAX_ATTEMPTS} times at one step."}
        run = self.active_runs[request.thread] = _ActiveRun(request)
        run.task = asyncio.create_task(self._run_graph(run))
        try:
            await run.task
        except asyncio.CancelledError:
            if not request.is_cancelled or ((task := asyncio.current_task()) and task.cancelling()):
                raise  # The process is leaving. The request stays open for the next one.
            return {"is_cancelled": True}
        except JournalError:
            raise
        except Exception as error:
            log.debug("The run failed.", exc_info=error)
            return {"error": explain(error)}
        finally:
            del self.active_runs[request.thread]
            self._drafts.forget(request)
        return {}

    def _begin(self, request: Request) -> None:
        """Count the attempt, and store what the thread's later runs need."""
        before = find_result(self.journal, request.thread) if request.attempts else None
        stored, work = before.messages if before else [], request.work
        tries = work.get("tries", 0) if work.get("reached") == len(stored) else 0
        work.update(tries=tries + 1, reached=len(stored))
        self.journal.requests.begin(request)
        if self.settings is not None:
            self.journal.threads.set_settings(request.thread, self.settings)
        if work.get("context") is not None:
            self.journal.threads.set_context(request.thread, work["context"])

    async def _run_graph(self, run: _ActiveRun) -> None:
        journal, request = self.journal, run.request
        stored = await finish_in_thread(journal.threads.context, request.thread)
        context = parse_context(stored, self.agent) if self.agent.context_schema else None
        await self._stream(await finish_in_thread(input_for, journal, request), context, run)
        # If a crashed attempt had not used an answer yet, the graph has now asked for it again.
        if request.attempts and (values := await finish_in_thread(resume_values, journal, request)):
            await self._stream(Command(resume=values), context, run)

    async def _stream(self, graph_input: Any, context: Any, run: _ActiveRun) -> None:
        thread = run.request.thread
        prepared = with_uploads(self.agent, self.journal, thread, graph_input)
        agent, graph_input = await flow.arun(prepared)
        if isinstance(graph_input, dict):
            graph_input = {"messages": messages_for(agent, graph_input["messages"])}
        config = run_config(thread, current_user())
        events: Any = agent.astream(graph_input, config, context=context, stream_mode="messages")
        async with aclosing(events):
            async for message, _ in events:
                if isinstance(message, AIMessageChunk):
                    self._drafts.add_chunk(run.request, message)

    def _end(self, request: Request, outcome: dict[str, Any]) -> Result:
        thread = request.thread
        result = find_result(self.journal, thread, with_interrupts=True) or Result(thread, "failed")
        self.journal.threads.set_interrupts(thread, sum(map(is_graphs_own, result.questions)))
        self.journal.requests.end(request, {**outcome, "checkpoint": result.checkpoint})
        return result
