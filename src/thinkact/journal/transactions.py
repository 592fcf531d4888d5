"""Transactions on one thread, and the writes that wait to join the next one.

A commit waits for the disk, so a step makes one only where something depends on it. Any other
write, such as a span, is deferred: it is committed with the run's next write, or as the run ends,
or else within 0.1 s. So the journal never holds a run's write without those before it. Only a
tool's outcome is committed apart from the others, since it may come after its run has ended.
"""

import logging
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from thinkact.journal.blobs import BlobStore, NewBlobs
from thinkact.journal.contract import Lease, lease_on
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks, ThreadRow
from thinkact.journal.sql import Sql

_DELAY_SECONDS = 0.05

log = logging.getLogger("thinkact")


@dataclass
class Transaction:
    sql: Sql
    thread: ThreadRow
    blobs: NewBlobs = field(default_factory=NewBlobs)
    """Saved together, at the end."""
    on_commit: list[Callable[[], None]] = field(default_factory=list)

    def save_blobs(self) -> None:
        BlobStore(self.sql, self.thread.family).save(self.blobs)


Write = Callable[[Transaction], None]


@dataclass
class _Run:
    deferred: dict[Hashable, Write] = field(default_factory=dict)
    """Oldest first. They stay here until they are committed."""
    due_at: float = 0
    committed_at: float = 0
    mutex: threading.RLock = field(default_factory=threading.RLock)


class ThreadWriter:
    def __init__(self, database: Database, locks: ThreadLocks) -> None:
        self._database, self._locks = database, locks
        self._runs: weakref.WeakKeyDictionary[Lease, _Run] = weakref.WeakKeyDictionary()
        self._watched: set[Lease] = set()
        """Those that the timer looks at. It runs while there are any."""
        self._mutex = threading.Lock()

    def transaction(self, thread: str) -> AbstractContextManager[Transaction]:
        """It begins with the deferred writes, and is refused to a run that has lost its lock."""
        return self._transaction(thread, self._locks.lease_for(thread))

    def commit(self, thread: str, write: Write) -> None:
        with self.transaction(thread) as transaction:
            write(transaction)

    def defer(self, thread: str, write: Write, key: Hashable = None) -> None:
        """Have `write` join the run's next transaction. Outside a run it is committed now."""
        lease = self._locks.lease_for(thread)
        # As Python exits, starting the timer's thread would wait for ever.
        if lease is None or lease.is_released or lease.is_lost or sys.is_finalizing():
            self.commit(thread, write)
            return
        run = self._run_of(lease)
        with run.mutex:
            run.due_at = run.due_at if run.deferred else time.monotonic() + _DELAY_SECONDS
            run.deferred[key or write] = write
        lease.before_release = self._try_to_commit_deferred
        with self._mutex:
            if not self._watched:
                threading.Thread(target=self._commit_when_due, daemon=True).start()
            self._watched.add(lease)

    def replace_deferred(self, thread: str, key: Hashable, write: Write) -> bool:
        """Put `write` in the place of the one with this key. False if that is committed."""
        run = self._run_of(self._locks.lease_for(thread))
        with run.mutex:
            if is_deferred := key in run.deferred:
                run.deferred[key] = write
            return is_deferred

    def commit_deferred(self, thread: str) -> None:
        """Let the calling run read all that it has written."""
        if lease := lease_on(self._locks, thread):
            self._commit_deferred(lease)

    def seconds_since_commit(self, thread: str) -> float:
        """How long ago the run last made sure that it still has its lock."""
        return time.monotonic() - self._run_of(self._locks.lease_for(thread)).committed_at

    @contextmanager
    def _transaction(self, thread: str, lease: Lease | None) -> Iterator[Transaction]:
        run, began = self._run_of(lease), time.monotonic()
        with run.mutex:
            with self._database.writing_directly() as sql:
                transaction = Transaction(sql, self._locks.lock_row_for(lease, sql, thread))
                for write in run.deferred.values():
                    write(transaction)
                yield transaction
                transaction.save_blobs()
            run.deferred.clear()
            run.committed_at = began
            for callback in transaction.on_commit:
                callback()

    def _run_of(self, lease: Lease | None) -> _Run:
        with self._mutex:
            return (
                (self._runs.get(lease) or self._runs.setdefault(lease, _Run())) if lease else _Run()
            )

    def _commit_deferred(self, lease: Lease) -> None:
        if self._run_of(lease).deferred and not lease.is_released:
            with self._transaction(lease.thread, lease):
                pass

    def _try_to_commit_deferred(self, lease: Lease) -> None:
        try:
            self._commit_deferred(lease)
        except Exception as error:
            # They stay deferred. If the run goes on, its next commit fails too, and says why.
            log.debug("Deferred writes were not saved: %s", error)

    def _commit_when_due(self) -> None:
        while True:
            time.sleep(_DELAY_SECONDS)
            with self._mutex:
                watched = list(self._watched)
            for lease in watched:
                if self._run_of(lease).due_at <= time.monotonic():
                    self._try_to_commit_deferred(lease)
            with self._mutex:
                self._watched = {
                    lease
                    for lease in self._watched
                    if self._runs[lease].deferred and not (lease.is_released or lease.is_lost)
                }
                if not self._watched:
                    return
