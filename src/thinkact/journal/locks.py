"""One writer for each thread.

The lock itself is the operating system's or Postgres's, so it dies with its holder. A token in
the thread's row fences off a holder that lost the lock and has not noticed.
"""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from filelock import FileLock, Timeout

from thinkact.errors import JournalError, LockLost, SetupError
from thinkact.journal.contract import Lease, lease_on
from thinkact.journal.database import Database
from thinkact.journal.tables import threads

LONGEST_NAME = 512

_TOUCH = (
    threads.update()
    .where(threads.c.name == sa.bindparam("thread"))
    .values(updated=sa.bindparam("now"))
    .returning(threads.c.id, threads.c.family, threads.c.generation, threads.c.owner)
)
_NOBODY_HOLDS = sa.text("SELECT pg_try_advisory_xact_lock_shared(:key)")


class ThreadRow(NamedTuple):
    id: int
    family: int
    generation: int
    owner: str | None


def _key(thread: str) -> int:
    digest = hashlib.sha256(thread.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 1


class _FileLocks:
    def __init__(self, journal: Path) -> None:
        self._folder = journal.with_name(f"{journal.name}-locks")

    def try_lock(self, key: int) -> Callable[[], None] | None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{key:x}"
        lock = FileLock(path, mode=0o600, thread_local=False, fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None

        def unlock() -> None:
            # Removed while held: filelock starts over if the file that it locked is gone.
            with suppress(OSError):
                path.unlink()
            lock.release()

        return unlock

    def is_lost(self, connection: sa.Connection, key: int) -> bool:
        return not (self._folder / f"{key:x}").exists()

    def close(self) -> None:
        pass


class _AdvisoryLocks:
    """All of a process's locks are on one connection, however many runs it has."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None
        self._held: set[int] = set()
        self._mutex = threading.Lock()

    def try_lock(self, key: int) -> Callable[[], None] | None:
        with self._mutex:
            # A session can take its own lock twice, so this process keeps its own count.
            if key in self._held:
                return None
            try:
                taken = self._ask("pg_try_advisory_lock", key)
            except sa.exc.DBAPIError:
                taken = self._ask("pg_try_advisory_lock", key)  # The idle link had dropped.
            if taken:
                self._held.add(key)
        return (lambda: self._unlock(key)) if taken else None

    def is_lost(self, connection: sa.Connection, key: int) -> bool:
        return bool(connection.scalar(_NOBODY_HOLDS, {"key": key}))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate()
            connection.close()

    def _unlock(self, key: int) -> None:
        with self._mutex, suppress(sa.exc.DBAPIError):
            self._held.discard(key)
            if self._connection:
                self._ask("pg_advisory_unlock", key)

    def _ask(self, function: str, key: int) -> Any:
        try:
            if self._connection is None:
                self._connection = self._engine.connect()
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
                # So that the server notices a holder whose machine has vanished.
                self._connection.exec_driver_sql(
                    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; "
                    "SET tcp_keepalives_count = 3"
                )
            return self._connection.scalar(sa.text(f"SELECT {function}(:key)"), {"key": key})
        except sa.exc.DBAPIError:
            self.close()
            raise


class ThreadLocks:
    def __init__(self, database: Database, wait_seconds: float) -> None:
        self.wait_seconds = wait_seconds
        self._database = database
        self._held = _FileLocks(database.path) if database.path else _AdvisoryLocks(database.engine)

    def try_lock(self, thread: str) -> Lease | None:
        with self._database.explained():
            unlock = self._held.try_lock(_key(thread))
        if unlock is None:
            return None

        def release() -> None:
            unlock()
            self._database.empty_log(wait=False)

        lease = Lease(self, thread, secrets.token_hex(8), release)
        try:
            with self._database.writing() as connection:
                row = self.row(connection, thread)
                mine = threads.update().where(threads.c.id == row.id).values(owner=lease.token)
                connection.execute(mine)
        except BaseException:
            unlock()
            raise
        return lease

    def is_held(self, thread: str) -> bool:
        with self._database.explained():
            unlock = self._held.try_lock(_key(thread))
        if unlock:
            unlock()
        return unlock is None

    @contextmanager
    def writing(self, thread: str) -> Iterator[tuple[sa.Connection, ThreadRow]]:
        """A transaction on one thread, which is refused to a holder that has lost the lock."""
        lease = lease_on(self, thread)
        with self._database.writing() as connection:
            row = self.row(connection, thread)
            if lease and (
                lease.is_released
                or row.owner != lease.token
                or self._held.is_lost(connection, _key(thread))
            ):
                raise LockLost(
                    f"This run has lost its lock on the thread {thread!r}, and has stopped. "
                    "What it recorded is kept; resume the thread to go on."
                )
            yield connection, row

    def existing_row(self, connection: sa.Connection, thread: str) -> ThreadRow | None:
        """Locks the row until the transaction ends."""
        found = connection.execute(_TOUCH, {"thread": thread, "now": time.time()}).first()
        return ThreadRow(*found) if found else None

    def row(self, connection: sa.Connection, thread: str) -> ThreadRow:
        if found := self.existing_row(connection, thread):
            return found
        if len(thread) > LONGEST_NAME:
            raise SetupError(f"A thread id has at most {LONGEST_NAME} characters.")
        new = {"name": thread, "family": secrets.randbits(63), "generation": 0, "updated": 0}
        connection.execute(self._database.insert_if_new(threads), new)
        if found := self.existing_row(connection, thread):
            return found
        raise JournalError(f"The thread {thread!r} was deleted as it was made. Try again.")

    def close(self) -> None:
        self._held.close()
