"""Learning of any process's writes to the journal, on one connection."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from thinkact.errors import JournalError
from thinkact.journal.database import Database
from thinkact.journal.locks import locks_folder
from thinkact.journal.notifications import CHANNEL

_TICK_SECONDS = 0.02
_HEARTBEAT_SECONDS = 1
_RECONNECT_SECONDS = 0.5

OnChange = Callable[[str | None], None]
"""Takes the `thread_key` of a thread that may have changed, as text, or None if any may have."""

log = logging.getLogger("thinkact")


def listen(database: Database, on_change: OnChange, stop: threading.Event) -> None:
    """Report changes until `stop` is set. Some may be missed, such as the death of a process."""
    while not stop.is_set():
        try:
            with database.translating_errors(), database.engine.connect() as connection:
                driver = connection.connection.driver_connection
                try:
                    if database.path:
                        _watch_files(driver, locks_folder(database.path), on_change, stop)
                    else:
                        _receive_notifications(driver, on_change, stop)
                finally:
                    connection.invalidate()  # Or it would go on listening in the pool.
        except JournalError as error:
            log.debug("Not listening for changes: %s", error)
            stop.wait(_RECONNECT_SECONDS)


def _receive_notifications(driver: Any, on_change: OnChange, stop: threading.Event) -> None:
    driver.execute(f"LISTEN {CHANNEL}")
    on_change(None)  # What was sent before now is lost.
    while not stop.is_set():
        for notification in driver.notifies(timeout=_HEARTBEAT_SECONDS):
            on_change(notification.payload)
        driver.execute("SELECT 1")  # Finds a dead connection, and keeps a proxy from closing it.


def _watch_files(driver: Any, locks: Path, on_change: OnChange, stop: threading.Event) -> None:
    """A commit on another connection changes `data_version`, and a lock's release its folder."""
    seen = None
    while not stop.wait(_TICK_SECONDS):
        locks_changed = locks.stat().st_mtime if locks.exists() else 0
        # A folder's time is coarse, so a second change may leave it as it is.
        is_recent = time.time() - locks_changed < _TICK_SECONDS
        found = driver.execute("PRAGMA data_version").fetchall(), locks_changed, is_recent
        if found != seen:
            seen = found
            on_change(None)
