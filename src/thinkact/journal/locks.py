"""One writer for each thread.

The lock itself is the operating system's or Postgres's, so it dies with its holder. A token in
the thread's row fences off a holder that lost the lock and has not noticed.
"""

import os
import secrets
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from filelock import FileLock, Timeout

from thinkact.errors import JournalError, LockLost, SetupError
from thinkact.journal.contract import Lease, lease_on
from thinkact.journal.database import Database
from thinkact.journal.notifications import NOTIFY, thread_key
from thinkact.journal.sql import Sql
from thinkact.journal.tables import threads

_MAX_NAME_LENGTH = 512
SILENCE_SECONDS = 15

_LOCK_ROW = (
    "UPDATE thinkact_threads SET updated = ? WHERE name = ? "
    "RETURNING id, family, generation, owner, (SELECT version_num FROM thinkact_version)"
)
# The try succeeds only if nobody holds the lock, as when its connection has dropped.
_IS_DROPPED = "CASE WHEN owner = ? THEN pg_try_advisory_xact_lock_shared(?) END"
_LOCK_ROW_ON_POSTGRES = f"{_LOCK_ROW}, {_IS_DROPPED}, {NOTIFY}"
_TRY_LOCK = "pg_try_advisory_lock(?)"
# Slower than trying the lock, but a look must not turn a run away.
_HELD = sa.text(
    "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks "
    "JOIN pg_database ON pg_database.oid = database WHERE datname = current_database() "
    "AND locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1 "
    "AND (classid::bigint << 32 | objid::bigint) = ANY(:keys)"
)


class ThreadRow(NamedTuple):
    id: int
    family: int
    generation: int
    owner: str | None
    is_dropped: bool
    """The caller's lease is the latest, but the lock itself is gone."""


def locks_folder(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-locks")


def _lock_lost(thread: str) -> LockLost:
    return LockLost(
        f"This run has lost its lock on the thread {thread!r}, and has stopped. "
        "What it recorded is kept; resume the thread to go on."
    )


class _FileLocks:
    """A file for each held thread. It is removed on release, so that they do not pile up."""

    def __init__(self, journal: Path) -> None:
        self._folder = locks_folder(journal)
        self._held: dict[int, tuple[FileLock, os.stat_result]] = {}

    def try_lock(self, key: int) -> bool:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(self._path(key), mode=0o600, thread_local=False, fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self._held[key] = lock, self._path(key).stat()
        return True

    def unlock(self, key: int) -> None:
        # Removed while held: filelock does not count a lock on a file that is gone. If ours was
        # removed already, the file of that name is the next holder's.
        with suppress(OSError):
            if not self.is_lost(key):
                self._path(key).unlink()
        self._held.pop(key)[0].release()

    def is_lost(self, key: int) -> bool:
        try:
            lock, held = self._held[key]
            return not os.path.samestat(os.stat(lock.lock_file), held)  # noqa: PTH116 (faster)
        except (FileNotFoundError, KeyError):
            return True

    def held_among(self, keys: list[int]) -> set[int]:
        held = {key for key in keys if self._path(key).exists()}
        for key in list(held):
            # Only a try tells a living holder's file from a dead one's.
            if self.try_lock(key):
                self.unlock(key)
                held.remove(key)
        return held

    def close(self) -> None:
        pass

    def _path(self, key: int) -> Path:
        return self._folder / f"{key:x}"


class _AdvisoryLocks:
    """All of a journal's locks are on one connection, however many runs it has."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None
        self.silence_seconds: float | None = None

    def try_lock(self, key: int) -> bool:
        try:
            return bool(self._select(_TRY_LOCK, key))
        except sa.exc.DBAPIError:
            return bool(self._select(_TRY_LOCK, key))  # It was idle, and had dropped.

    def unlock(self, key: int) -> None:
        if self._connection:
            with suppress(sa.exc.DBAPIError):
                self._select(f"pg_advisory_unlock(?), {NOTIFY}", key, key)

    def held_among(self, keys: list[int]) -> set[int]:
        with self._engine.connect() as connection:
            return set(connection.scalars(_HELD, {"keys": keys}))

    def send_heartbeat(self) -> None:
        if self._connection:
            with suppress(sa.exc.DBAPIError):
                self._select("1")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate()
            connection.close()

    def _select(self, expressions: str, *keys: int) -> Any:
        try:
            if self._connection is None:
                self._connection = self._engine.connect()
                # So that the server notices a holder whose machine has vanished.
                self._connection.exec_driver_sql(
                    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; "
                    "SET tcp_keepalives_count = 3"
                )
                if self.silence_seconds:
                    limit = round(self.silence_seconds * 1000)
                    self._connection.exec_driver_sql(f"SET idle_session_timeout = {limit}")
            query = f"SELECT {expressions}".replace("?", "%s")
            return self._connection.exec_driver_sql(query, keys).scalar()
        except sa.exc.DBAPIError:
            self.close()
            raise


class ThreadLocks:
    def __init__(self, database: Database, wait_seconds: float) -> None:
        self.wait_seconds = wait_seconds
        self._database = database
        path = database.path
        self._locks = _FileLocks(path) if path else _AdvisoryLocks(database.engine)
        # A Postgres session can take its own lock twice, so the journal keeps its own count.
        self._leases: dict[str, Lease] = {}
        self._mutex = threading.RLock()
        self._closed = threading.Event()

    def try_lock(self, thread: str) -> Lease | None:
        lease = Lease(self, thread, secrets.token_hex(8), lambda: self._release(thread))
        with self._mutex, self._database.translating_errors():
            if thread in self._leases or not self._locks.try_lock(thread_key(thread)):
                return None
            self._leases[thread] = lease
        try:
            with self._database.writing_directly() as sql:
                sql.update(threads, self.lock_or_create_row(sql, thread).id, owner=lease.token)
        except BaseException:
            lease.release()
            raise
        return lease

    def is_held(self, thread: str) -> bool:
        return not self.free_among([thread])

    def free_among(self, names: list[str]) -> list[str]:
        # Looking at a file's lock means taking it for a moment. Postgres is only asked.
        mutex = self._mutex if self._database.path else nullcontext()
        with mutex, self._database.translating_errors():
            names = [name for name in names if name not in self._leases]
            held = self._locks.held_among([thread_key(name) for name in names]) if names else set()
        return [name for name in names if thread_key(name) not in held]

    def expire_when_silent(self) -> None:
        """Have Postgres free this process's locks if it freezes, so that another can take over."""
        if not isinstance(locks := self._locks, _AdvisoryLocks):
            return
        locks.silence_seconds = SILENCE_SECONDS
        self._database.end_idle_transactions_after(SILENCE_SECONDS)

        # A thread of its own, so that a tool which blocks the event loop does not pass for death.
        def beat() -> None:
            while not self._closed.wait(SILENCE_SECONDS / 5):
                with self._mutex:
                    locks.send_heartbeat()

        threading.Thread(target=beat, daemon=True).start()

    def lease_for(self, thread: str) -> Lease | None:
        """The lease that a write to the thread is made under."""
        # LangGraph saves a parallel task's writes from a callback, outside the run's context.
        return lease_on(self, thread) or self._leases.get(thread)

    def lock_row_for(self, lease: Lease | None, sql: Sql, thread: str) -> ThreadRow:
        """Like `lock_or_create_row`, but raises LockLost if `lease` no longer holds."""
        row = self.lock_row(sql, thread, lease) or self.lock_or_create_row(sql, thread)
        if lease and (lease.is_released or row.owner != lease.token or row.is_dropped):
            lease.is_lost = lease.is_lost or not lease.is_released
            raise _lock_lost(thread)
        return row

    def check_not_taken_over(self, thread: str, row: ThreadRow) -> None:
        """Raise LockLost if another run has taken the thread over.

        Unlike `lock_row_for`, it passes a run that has ended, and a lost lock that nobody took.
        """
        lease = lease_on(self, thread)
        if lease and row.owner != lease.token and (lease.is_lost or not lease.is_released):
            raise _lock_lost(thread)

    def lock_row(self, sql: Sql, thread: str, lease: Lease | None = None) -> ThreadRow | None:
        """Mark the thread as updated, which locks its row until the transaction ends."""
        key, token = thread_key(thread), lease.token if lease else None
        if isinstance(self._locks, _FileLocks):
            found = sql.rows(_LOCK_ROW, time.time(), thread)
            found = [(*row, lease and self._locks.is_lost(key)) for row in found]
        else:
            found = sql.rows(_LOCK_ROW_ON_POSTGRES, time.time(), thread, token, key, key)
        if not found:
            return None
        row_id, family, generation, owner, version, is_dropped = found[0][:6]
        self._database.require_format(version)  # Another process may have migrated the journal.
        return ThreadRow(row_id, family, generation, owner, bool(is_dropped))

    def lock_or_create_row(self, sql: Sql, thread: str) -> ThreadRow:
        if found := self.lock_row(sql, thread):
            return found
        if len(thread) > _MAX_NAME_LENGTH:
            raise SetupError(f"A thread id has at most {_MAX_NAME_LENGTH} characters.")
        new = {"name": thread, "family": secrets.randbits(63), "generation": 0, "updated": 0}
        sql.insert(threads, new)
        if found := self.lock_row(sql, thread):
            return found
        raise JournalError(f"The thread {thread!r} was deleted as it was made. Try again.")

    def close(self) -> None:
        self._closed.set()
        with self._mutex:
            self._locks.close()

    def _release(self, thread: str) -> None:
        with self._mutex:
            del self._leases[thread]
            self._locks.unlock(thread_key(thread))
        self._database.truncate_wal(wait=False)
