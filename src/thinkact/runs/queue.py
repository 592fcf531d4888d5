"""Giving threads to workers anywhere, through Procrastinate. A job says "advance this thread"."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Status

from thinkact.errors import JournalError
from thinkact.journal.database import Database
from thinkact.journal.locks import SILENCE_SECONDS
from thinkact.runs.dispatch import drain, unclaimed_threads
from thinkact.runs.worker import Worker

# A schema of our own, in case an application in the same database uses Procrastinate too.
_SCHEMA = "thinkact_queue"
_SETUP_LOCK = 0x7468696E6B71
_SWEEP_SECONDS = 2
_SWEEPS_WHEN_FULL = 5
"""A worker that has no room looks for unclaimed work only at every so many sweeps."""
_CONNECTIONS = 3
_DATABASE_ERRORS = (ConnectorException, JournalError, psycopg.Error, TimeoutError)

log = logging.getLogger("thinkact")


def _ignore_lost_connection(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Drop the error of a job that Procrastinate could not close, since the sweep closes it."""
    if not isinstance(context.get("exception"), ConnectorException):
        loop.default_exception_handler(context)


async def _use_our_schema(connection: psycopg.AsyncConnection[Any]) -> None:
    # As a statement, since PgBouncer refuses the `options` of a connection.
    await connection.execute(f"SET search_path = {_SCHEMA}")
    await connection.commit()


async def _while_up_to_date(worker: Worker, take_jobs: Callable[[], Awaitable[None]]) -> None:
    """Take jobs only while the journal has our format, and else leave them to newer workers."""

    async def wait_until(is_outdated: bool) -> None:
        while True:
            with suppress(JournalError):
                if await asyncio.to_thread(worker.is_outdated) == is_outdated:
                    return
            await asyncio.sleep(_SWEEP_SECONDS)

    while True:
        taking, outdated = asyncio.ensure_future(take_jobs()), asyncio.create_task(wait_until(True))
        try:
            done, _ = await asyncio.wait([taking, outdated], return_when="FIRST_COMPLETED")
        finally:
            taking.cancel()
            outdated.cancel()
            await asyncio.gather(taking, outdated, return_exceptions=True)
        if taking in done:
            return taking.result()
        await wait_until(False)


class Queue:
    """A dispatcher whose jobs only wake workers. The journal orders requests and locks threads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        url = database.engine.url.set(drivername="postgresql")
        connector = procrastinate.PsycopgConnector(
            conninfo=url.render_as_string(hide_password=False),
            configure=_use_our_schema,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=5,
        )
        self._app = procrastinate.App(connector=connector)

    async def __aenter__(self) -> "Queue":
        await asyncio.to_thread(self._create_schema)
        await self._app.open_async()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._app.close_async()

    async def announce(self, thread: str) -> None:
        # One waiting job is enough for a thread, and the sweep makes up for one that is lost.
        with suppress(AlreadyEnqueued, *_DATABASE_ERRORS):
            job = self._app.configure_task("advance", queueing_lock=ascii(thread))
            await job.defer_async(thread=thread)

    async def work(self, worker: Worker, concurrency: int, drain_seconds: float) -> None:
        runs: set[asyncio.Task[None]] = set()

        @self._app.task(name="advance")
        async def advance(thread: str) -> None:
            # Its own task, since Procrastinate aborts the job whenever it loses the database.
            run = asyncio.create_task(worker.advance(thread))
            runs.add(run)
            run.add_done_callback(runs.discard)
            await asyncio.shield(run)

        take_jobs = partial(
            self._app.run_worker_async,
            concurrency=concurrency,
            delete_jobs="always",
            fetch_job_polling_interval=1,
            install_signal_handlers=False,
            shutdown_graceful_timeout=0,
            update_heartbeat_interval=SILENCE_SECONDS / 3,
        )
        asyncio.get_running_loop().set_exception_handler(_ignore_lost_connection)
        sweeping = asyncio.create_task(self._sweep(worker, lambda: len(runs) < concurrency))
        try:
            while True:
                with suppress(*_DATABASE_ERRORS):
                    await _while_up_to_date(worker, take_jobs)
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError
                log.warning("The queue cannot be reached; trying again.")
                await asyncio.sleep(1)
        finally:
            sweeping.cancel()
            await drain(worker, runs, drain_seconds)

    async def _sweep(self, worker: Worker, has_room: Callable[[], bool]) -> None:
        """Find work whose job was never made, or was taken by a worker that is gone."""
        jobs = self._app.job_manager
        for sweep in count():
            with suppress(*_DATABASE_ERRORS):
                if has_room() or sweep % _SWEEPS_WHEN_FULL == 0:
                    await self._announce_unclaimed(worker)
                for job in await jobs.get_stalled_jobs(seconds_since_heartbeat=2 * SILENCE_SECONDS):
                    await jobs.finish_job(job, Status.FAILED, delete_job=True)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _announce_unclaimed(self, worker: Worker) -> None:
        todo = await self._app.job_manager.list_jobs_async(status="todo")
        queued = {job.task_kwargs["thread"] for job in todo}
        for thread in await asyncio.to_thread(unclaimed_threads, worker):
            if thread not in queued:
                await self.announce(thread)

    def _create_schema(self) -> None:
        with self._database.writing() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")
            exists = f"SELECT count(*) FROM pg_namespace WHERE nspname = '{_SCHEMA}'"
            if not connection.exec_driver_sql(exists).scalar():
                connection.connection.cursor().execute(
                    f"CREATE SCHEMA {_SCHEMA}; SET LOCAL search_path = {_SCHEMA}; "
                    + self._app.schema_manager.get_schema()
                )
