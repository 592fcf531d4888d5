"""What a server has accepted for each thread, kept until a worker has seen it through."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from thinkact.errors import ThreadBusy
from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.database import Database
from thinkact.journal.decision_log import NewDecisions, log_if_first
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.notifications import NOTIFY, thread_key
from thinkact.journal.retries import Attempt, ClientState
from thinkact.journal.tables import (
    IS_HELD,
    VERSION_TABLE,
    id_of_thread,
    name_starts_with,
    record_user,
    requests,
    threads,
)
from thinkact.journal.transactions import ThreadWriter

_RETRY_LOCK = 0x74617274
_JOINED = requests.join(threads, threads.c.id == requests.c.thread)
_IS_OPEN = requests.c.outcome.is_(None)
_CLIENT_WAITS = requests.c.client == "waiting"
_ROWS = sa.select(requests, threads.c.name, threads.c.owner, IS_HELD.label("is_held")).select_from(
    _JOINED
)
_OPEN_IN_ORDER = _ROWS.where(_IS_OPEN).order_by(requests.c.id)
_LATEST = _ROWS.order_by(requests.c.id.desc()).limit(1)
_LAST_ENDED = _ROWS.where(~_IS_OPEN).order_by(requests.c.updated.desc(), requests.c.id.desc())
_SET_DRAFT = (
    "UPDATE thinkact_requests SET draft = ? WHERE id = ? AND attempts = ? AND outcome IS NULL"
)

Draft = dict[str, str]
"""The id, thought and text of the reply that a model is writing. Empty if there is none."""


@dataclass
class Request:
    id: int
    thread: str
    work: dict[str, Any]
    """Messages to add and the waiting calls that they reject, or decisions, or neither.

    Emptied once the thread has them.
    """
    fingerprint: bytes | None
    attempts: int
    is_cancelled: bool
    is_held: bool
    """A worker has left it until the thread's waiting calls are decided."""
    owner: str | None
    """The token of the thread's latest lock holder, when this was read."""
    outcome: dict[str, Any] | None
    """None while it is open."""


@dataclass
class NewRequest:
    thread: str
    work: dict[str, Any]
    prefix: str = ""
    check: Callable[[list[Request], int], None] = lambda open_in_thread, open_for_user: None
    """Sees the thread's open requests, and how many the threads under `prefix` have."""
    decisions: NewDecisions | None = None
    """Logged in the same transaction."""


def _open_count(prefix: str) -> sa.Select[int]:
    # Not as a join, for which SQLite would visit every thread that the user ever had.
    is_mine = sa.select(name_starts_with(prefix)).where(threads.c.id == requests.c.thread)
    return (
        sa.select(sa.func.count()).select_from(requests).where(_IS_OPEN, is_mine.scalar_subquery())
    )


def _from_row(row: Any) -> Request:
    return Request(
        id=row.id,
        thread=row.name,
        work=json.loads(from_body(row.work)) if row.work else {},
        fingerprint=row.fingerprint,
        attempts=row.attempts,
        is_cancelled=row.is_cancelled,
        is_held=bool(row.is_held),
        owner=row.owner,
        outcome=from_body(row.outcome) if row.outcome else None,
    )


@dataclass
class RequestStore:
    database: Database
    locks: ThreadLocks
    writer: ThreadWriter

    def add(
        self,
        new: NewRequest,
        key: bytes | None = None,
        fingerprint: bytes | None = None,
        attempt: Attempt | None = None,
    ) -> Request:
        """Accept a request, or return the earlier one that has this key or that `attempt` joins."""
        with self.database.writing() as connection:
            if attempt and (joined := self._join(connection, attempt)):
                return joined
            return self._add(connection, new, key, fingerprint, is_awaited=bool(attempt))[0]

    def add_all(self, new: Sequence[NewRequest], key: bytes | None, fingerprint: bytes) -> Request:
        """Accept requests for several threads, or none. Returns the first, which has the key."""
        # In one order, or two of these could each hold a row that the other waits for.
        first, *others = sorted(new, key=lambda request: request.thread)
        with self.database.writing() as connection:
            accepted, is_new = self._add(connection, first, key, fingerprint)
            for request in others if is_new else ():
                self._add(connection, request, None, None)
            return accepted

    def with_key(self, key: bytes) -> Request | None:
        return next(iter(self._read(_ROWS.where(requests.c.key == key))), None)

    def open_in(self, thread: str) -> list[Request]:
        return self._read(_OPEN_IN_ORDER.where(threads.c.name == thread))

    def last_ended_in(self, thread: str) -> Request | None:
        """Not always the last accepted, since a decision goes ahead of queued messages."""
        return next(iter(self._read(_LAST_ENDED.where(threads.c.name == thread).limit(1))), None)

    def has_client_waiting(self, attempt: Attempt) -> bool:
        """Whether a request like this one is open, with its client still there."""
        return bool(self._read(_LATEST.where(attempt.is_alike(), _IS_OPEN, _CLIENT_WAITS)))

    def end_wait(self, request: Request, state: ClientState) -> None:
        """Record that the client has got the answer, or has left without it."""
        change = requests.update().where(requests.c.id == request.id)
        with self.database.writing() as connection:
            connection.execute(change.where(requests.c.client != "answered").values(client=state))

    def count_open(self, prefix: str = "") -> int:
        return int(self.database.scalar(_open_count(prefix)))

    def threads_with_work(self, *, with_held: bool = False) -> list[str]:
        """The threads that have open requests. The one that has waited longest comes first."""
        query = sa.select(threads.c.name).select_from(_JOINED).where(_IS_OPEN)
        query = query if with_held else query.where(~IS_HELD)
        query = query.group_by(threads.c.name).order_by(sa.func.min(requests.c.id))
        return [row.name for row in self.database.rows(query)]

    def cancelled(self) -> set[int]:
        # On the driver itself, since a worker asks five times a second.
        query = "SELECT id FROM thinkact_requests WHERE outcome IS NULL AND is_cancelled"
        return {request_id for (request_id,) in self.database.rows_directly(query)}

    def cancel(self, thread: str) -> None:
        with self.database.writing() as connection:
            change = requests.update().where(requests.c.thread == id_of_thread(thread), _IS_OPEN)
            connection.execute(change.values(is_cancelled=True))

    def hold(self, held: Sequence[Request]) -> None:
        """Keep these from the workers, unless or until the thread is locked after they were read.

        It takes no lock itself, since a locked thread is running, and would refuse a decision.
        """
        with self.database.writing() as connection:
            sql = self.database.sql(connection)
            for request in held:
                sql.update(requests, request.id, held_by=request.owner)
                if not sql.is_sqlite:
                    sql.rows(f"SELECT {NOTIFY}", thread_key(request.thread))

    def begin(self, request: Request) -> None:
        work = to_body(json.dumps(request.work))
        self._change(request, attempts=request.attempts + 1, work=work, draft=None)

    def set_drafts(self, drafts: Sequence[tuple[Request, Draft]]) -> None:
        # Not through the threads' rows, so that their readers need not load them again.
        with self.database.writing_directly() as sql:
            ((version,),) = sql.rows(f"SELECT max(version_num) FROM {VERSION_TABLE}")
            self.database.require_format(version)
            for request, draft in drafts:
                values = to_body(draft), request.id, request.attempts + 1
                if sql.is_sqlite:
                    sql.rows(_SET_DRAFT, *values)
                else:
                    key = thread_key(request.thread)
                    sql.rows(f"{_SET_DRAFT} RETURNING {NOTIFY}", *values, key)

    def end(self, request: Request, outcome: dict[str, Any]) -> None:
        self._change(request, outcome=to_body(outcome), work=None, draft=None, updated=time.time())

    def _add(
        self,
        connection: sa.Connection,
        request: NewRequest,
        key: bytes | None,
        fingerprint: bytes | None,
        is_awaited: bool = False,
    ) -> tuple[Request, bool]:
        """The request that has this key, and whether it is the one that was just added."""
        sql, prefix = self.database.sql(connection), request.prefix
        row = self.locks.lock_or_create_row(sql, request.thread)
        if key and (earlier := connection.execute(_ROWS.where(requests.c.key == key)).first()):
            return _from_row(earlier), False
        waiting = connection.execute(_OPEN_IN_ORDER.where(requests.c.thread == row.id)).all()
        count = connection.scalar(_open_count(prefix)) or 0
        request.check(list(map(_from_row, waiting)), count)
        new = {"thread": row.id, "work": to_body(json.dumps(request.work))}
        new |= {"key": key, "fingerprint": fingerprint, "attempts": 0, "is_cancelled": False}
        new |= {"updated": time.time(), "client": "waiting" if is_awaited else None}
        sql.insert(requests, new)
        record_user(connection, row.id, prefix)
        # The key may have gone to another thread's request just now.
        mine = requests.c.key == key if key else requests.c.thread == row.id
        accepted = _from_row(connection.execute(_LATEST.where(mine)).one())
        is_new = accepted.thread == request.thread
        if is_new and request.decisions:
            is_first = log_if_first(sql, row.id, request.decisions)
            # A message that comes second withdraws nothing, but still runs.
            if not is_first and "messages" not in request.work:
                raise ThreadBusy("Another decision on this thread came first. Look at it again.")
        return accepted, is_new

    def _join(self, connection: sa.Connection, attempt: Attempt) -> Request | None:
        if not self.database.path:
            # Tries that reach two servers at once take turns. SQLite has one writer anyway.
            # A pair of numbers is no thread's lock.
            number = int.from_bytes(attempt.fingerprint[:3])
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_RETRY_LOCK}, {number})")
        if earlier := connection.execute(_LATEST.where(attempt.joins())).first():
            self.database.sql(connection).update(requests, earlier.id, client="waiting")
        return _from_row(earlier) if earlier else None

    def _change(self, request: Request, **values: Any) -> None:
        with self.writer.transaction(request.thread) as transaction:
            transaction.sql.update(requests, request.id, **values)

    def _read(self, query: sa.Executable) -> list[Request]:
        return [_from_row(row) for row in self.database.rows(query)]
