"""Waking those who follow a thread when it changes. All of a process's streams share one watcher.

`listening.py` says when to look, and `versions.py` what has changed. A slow poll finds the rest.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from thinkact.journal.database import Database
from thinkact.journal.listening import listen
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.notifications import thread_key
from thinkact.journal.versions import ThreadVersion, read_versions

POLL_SECONDS = 5.0
OUTAGE_SECONDS = 30
"""How long a stream waits for a database that may be restarting."""
RETRY_SECONDS = 0.2
_REST_SECONDS = 0.02
_REST_PER_LOOK = 5
"""How much longer it rests than the CPU time that a look took, so that the runs have the CPU."""
_CLOSE_SECONDS = 0.1


@dataclass(eq=False)
class _Subscription:
    thread: str
    loop: asyncio.AbstractEventLoop
    latest: ThreadVersion | Exception | None = None
    has_news: asyncio.Event = field(default_factory=asyncio.Event)

    def send(self, news: ThreadVersion | Exception) -> None:
        self.latest = news
        with suppress(RuntimeError):  # Its event loop has closed.
            self.loop.call_soon_threadsafe(self.has_news.set)


class ThreadWatcher:
    """It has two threads and a connection, from the first stream until a poll finds none."""

    def __init__(self, database: Database, locks: ThreadLocks) -> None:
        self._database, self._locks = database, locks
        self._subscriptions: dict[str, set[_Subscription]] = {}
        """By the key of their thread."""
        self._keys_to_check: set[str] = set()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._mutex = threading.RLock()

    async def versions(self, thread: str) -> AsyncGenerator[ThreadVersion]:
        """Yield the thread's version now, and its latest after each change."""
        key = str(thread_key(thread))
        subscription = _Subscription(thread, asyncio.get_running_loop())
        try:
            with self._mutex:
                self._subscriptions.setdefault(key, set()).add(subscription)
                self._check_soon(key)
                if not self._threads:
                    self._start()
            while True:
                await subscription.has_news.wait()
                subscription.has_news.clear()
                if isinstance(news := subscription.latest, Exception):
                    raise news
                if news:
                    yield news
        finally:
            with self._mutex:
                self._subscriptions[key].remove(subscription)
                if not self._subscriptions[key]:
                    del self._subscriptions[key]

    def close(self) -> None:
        with self._mutex:
            threads, self._threads = self._threads, []
            self._stop.set()
            self._wake.set()
        for thread in threads:
            thread.join(_CLOSE_SECONDS)

    def _start(self) -> None:
        stop = self._stop = threading.Event()
        # Apart, so that a listening connection that hangs cannot hold up the poll.
        self._threads = [
            threading.Thread(target=listen, args=(self._database, self._check_soon, stop)),
            threading.Thread(target=self._keep_checking, args=(stop,)),
        ]
        for thread in self._threads:
            thread.daemon = True
            thread.start()

    def _check_soon(self, key: str | None) -> None:
        """Have one thread checked, or with None all that are followed."""
        with self._mutex:
            if keys := self._subscriptions.keys() & {key} if key else set(self._subscriptions):
                self._keys_to_check |= keys
                self._wake.set()

    def _keep_checking(self, stop: threading.Event) -> None:
        poll_at, worked_at = time.monotonic() + POLL_SECONDS, time.monotonic()
        while True:
            self._wake.wait(poll_at - time.monotonic())
            began, is_poll = time.thread_time(), time.monotonic() >= poll_at
            with self._mutex:
                if stop.is_set():
                    return
                if is_poll and not self._subscriptions:
                    self._threads = []
                    stop.set()
                    return
                if is_poll:
                    poll_at = time.monotonic() + POLL_SECONDS
                    self._check_soon(None)
                due = self._take_due()
            try:
                self._send_changes(due, is_poll)
                worked_at = time.monotonic()
                stop.wait(max(_REST_SECONDS, _REST_PER_LOOK * (time.thread_time() - began)))
            except Exception as error:
                if time.monotonic() - worked_at > OUTAGE_SECONDS:
                    for subscription in due:
                        subscription.send(error)
                self._check_soon(None)
                stop.wait(RETRY_SECONDS)

    def _take_due(self) -> list[_Subscription]:
        self._wake.clear()
        keys, self._keys_to_check = self._keys_to_check, set()
        return [one for key in keys for one in self._subscriptions.get(key, ())]

    def _send_changes(self, due: list[_Subscription], is_poll: bool) -> None:
        if not (names := {subscription.thread for subscription in due}):
            return
        versions = read_versions(self._database, self._locks, names)
        for subscription in due:
            version = versions[subscription.thread]
            # Who still follows a thread at rest has met a lock that came and went with no write.
            if version != subscription.latest or (is_poll and not version.is_running):
                subscription.send(version)
