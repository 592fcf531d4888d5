"""Interrupting a query from another thread, once it passes a limit."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from thinkact.tools.sql.catalog import QueryFailed

_POLL_SECONDS = 0.05


@contextmanager
def watchdog(check: Callable[[], None], interrupt: Callable[[], object]) -> Iterator[None]:
    """Call `interrupt` once `check` raises QueryFailed, and end the block with that error."""
    finished = threading.Event()
    failures: list[QueryFailed] = []

    def watch() -> None:
        while not finished.wait(_POLL_SECONDS):
            try:
                check()
            except QueryFailed as failure:
                failures.append(failure)
            # Again and again, since an interrupt between two fetches is lost.
            if failures:
                with suppress(Exception):
                    interrupt()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        # Even without an error: MySQL's SLEEP and BENCHMARK return a value when interrupted.
        if failures:
            raise failures[0]
