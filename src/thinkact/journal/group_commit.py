"""SQLite's one writing connection, on which concurrent runs share a commit.

Postgres groups the commits of its connections by itself.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from thinkact.journal.sql import Sql

_MAX_MEMBERS = 32
"""Other processes cannot write while a group is open."""
_MAX_WAIT_SECONDS = 0.05


@dataclass
class _Group:
    members: int = 0
    ended: threading.Event = field(default_factory=threading.Event)
    error: sqlite3.Error | None = None


class SqliteWriter:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        # Kept, since SQLite drops a connection's page cache whenever another one has written.
        self._connection: sa.PoolProxiedConnection | None = None
        # Writers queue here, since SQLite's own waiting sleeps too long at a time.
        self._mutex = threading.Lock()
        self._queued: set[int] = set()
        self._group: _Group | None = None

    @contextmanager
    def transaction(self) -> Iterator[Sql]:
        """The block's writes are on disk when it ends, or else undone, apart from the others'."""
        group = None
        try:
            with self._turn():
                group = self._group = self._group or _Group()
                with self._member_of(group) as sql:
                    yield sql
            if self._queued and group.members < _MAX_MEMBERS:
                group.ended.wait(_MAX_WAIT_SECONDS)  # The last in the queue commits for all.
        finally:
            if group and not group.ended.is_set():
                with self._mutex:
                    self._commit(group)
        if group.error:
            raise group.error

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let another connection of this process write."""
        with self._mutex:
            self._commit(self._group)
            yield

    def close(self) -> None:
        with self.paused():
            if connection := self._connection:
                self._connection = None
                connection.close()

    @property
    def _driver(self) -> Any:
        self._connection = self._connection or self._engine.raw_connection()
        return self._connection.dbapi_connection

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._queued.add(threading.get_ident())
        try:
            with self._mutex:
                self._queued.discard(threading.get_ident())
                yield
        finally:
            self._queued.discard(threading.get_ident())

    @contextmanager
    def _member_of(self, group: _Group) -> Iterator[Sql]:
        sql = Sql(self._driver)
        try:
            sql.rows("SAVEPOINT member" if group.members else "BEGIN IMMEDIATE")
            yield sql
            if group.members:
                sql.rows("RELEASE member")
            group.members += 1
        except BaseException:
            try:
                sql.rows("ROLLBACK TO member" if group.members else "ROLLBACK")
                if group.members:
                    sql.rows("RELEASE member")  # Or a later member could roll back to this one.
            except sqlite3.Error as error:  # A full disk can undo the whole transaction.
                group.error = error
                self._commit(group)
            raise

    def _commit(self, group: _Group | None) -> None:
        """End the group, unless another member has. The caller holds the mutex."""
        if group is None or group is not self._group:
            return
        try:
            if not group.error:
                # Set first, so that a Ctrl-C here cannot pass for a commit with the other members.
                group.error = sqlite3.OperationalError("its commit was interrupted")
                self._driver.commit()
                group.error = None
        except sqlite3.Error as error:
            group.error = error
        finally:
            if self._connection:
                with suppress(sqlite3.Error):
                    self._driver.rollback()
            self._group = None
            group.ended.set()
