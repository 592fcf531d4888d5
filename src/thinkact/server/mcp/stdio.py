"""The stdio transport. It answers the handshake at once, and loads the agent meanwhile."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

import anyio
from mcp.server.stdio import stdio_server

from thinkact.errors import SetupError
from thinkact.flow import in_daemon_thread
from thinkact.server.mcp.tools import create_server
from thinkact.text import explain, printable

if TYPE_CHECKING:
    from thinkact.runs.result import Result
    from thinkact.runs.user_threads import UserThreads
    from thinkact.runs.worker import Worker

_CONCURRENCY = 20
_MAX_RUNS = 1000
_DRAIN_SECONDS = 1
"""How long runs may go on after stdin is closed. Clients soon kill a server that stays."""
_EXIT_SECONDS = 5

log = logging.getLogger("thinkact")


def serve(load_worker: Callable[[], "Worker"], where: Callable[["Result"], str]) -> None:
    """Serve until stdin is closed. A run that has not ended by then stays in the journal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would wait for a line of input.
    with _take_stdout() as protocol_output:
        asyncio.run(_serve(load_worker, where, protocol_output))


def _take_stdout() -> TextIO:
    """Return stdout, and send to stderr whatever else is written there, by Python or by C.

    The SDK does so too, but undoes it before the last buffers are flushed.
    """
    protocol_output = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    return protocol_output


async def _serve(
    load_worker: Callable[[], "Worker"], where: Callable[["Result"], str], protocol_output: TextIO
) -> None:
    ready: asyncio.Future[UserThreads] = asyncio.Future()
    server = create_server(lambda: asyncio.shield(ready), where)
    async with stdio_server(stdout=anyio.wrap_file(protocol_output)) as (reader, writer):
        working = asyncio.create_task(_load_and_work(load_worker, ready))
        await server.run(reader, writer, server.create_initialization_options())
    # Python would wait for a download or a blocking step, neither of which can be cancelled.
    if not ready.done():
        os._exit(0)
    deadline = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    deadline.daemon = True
    deadline.start()
    working.cancel()
    with suppress(asyncio.CancelledError):
        await working


async def _load_and_work(
    load_worker: Callable[[], "Worker"], ready: "asyncio.Future[UserThreads]"
) -> None:
    try:
        worker = await asyncio.wrap_future(in_daemon_thread(load_worker))
    except (Exception, SystemExit) as error:
        message = f"The agent could not be loaded. {explain(error)}"
        log.error("%s", printable(message), exc_info=bool(os.environ.get("THINKACT_DEBUG")))
        ready.set_exception(SetupError(message))
        ready.exception()  # Or asyncio reports it again, if no tool is called.
        return
    from thinkact.runs.dispatch import InProcessDispatcher
    from thinkact.runs.user_threads import UserThreads

    loop, dispatcher = asyncio.get_running_loop(), InProcessDispatcher()

    def announce(thread: str) -> None:
        asyncio.run_coroutine_threadsafe(dispatcher.announce(thread), loop)

    with worker.journal as journal:
        threads = UserThreads(journal, worker.agent, _MAX_RUNS, announce, worker_name=worker.name)
        ready.set_result(threads)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(worker.watch())
            tasks.create_task(dispatcher.work(worker, _CONCURRENCY, _DRAIN_SECONDS))
