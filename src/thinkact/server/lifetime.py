"""How a long-lived process serves until a signal comes, and in which order it then stops."""

import asyncio
import signal
import socket
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import uvicorn
from fastapi import FastAPI

from thinkact.server.monitoring import Monitored

Work = Coroutine[Any, Any, Any]

_JOURNAL_THREADS = 8
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # Signals go to `Lifetime`, which lets the runs end first.


class Lifetime:
    """Make it on the event loop. From then on, SIGTERM and Ctrl-C ask the process to stop."""

    def __init__(self, *, is_supervised: bool = False) -> None:
        # A second signal exits at once, which is safe. But under a supervisor one signal may
        # come twice: from the supervisor, and to the whole process group.
        self._on_second_signal = signal.SIG_IGN if is_supervised else signal.SIG_DFL
        loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(_JOURNAL_THREADS))
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._stop.set))

    async def run(
        self,
        app: FastAPI,
        listener: socket.socket | None,
        monitored: Monitored,
        working: Sequence[Work],
        background: Sequence[Work] = (),
    ) -> None:
        """Go on until a signal comes or a part fails. `working` is then cancelled and awaited."""
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2
        )
        server, start = _Server(config), asyncio.create_task
        serving = [start(server.serve([listener]))] if listener else []
        runs = list(map(start, working))
        tasks = [*serving, *runs, *map(start, background), start(self._stop.wait())]
        ended, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")

        for number in _STOP_SIGNALS:
            signal.signal(number, self._on_second_signal)
        monitored.is_draining = True
        # The server stops after the runs, so that clients see them end.
        for task in runs:
            task.cancel()
        await asyncio.gather(*runs, return_exceptions=True)
        server.handle_exit(signal.SIGTERM, None)
        await asyncio.gather(*serving)
        for task in (*ended, *runs):
            if not task.cancelled():
                task.result()
