"""What a server has accepted for each thread, kept until a worker has seen it through."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.tables import requests, starts_with, threads

_JOINED = requests.join(threads, threads.c.id == requests.c.thread)
_ROWS = sa.select(requests, threads.c.name).select_from(_JOINED).order_by(requests.c.id)
_IS_OPEN = requests.c.outcome.is_(None)
_OPEN_COUNT = sa.select(sa.func.count()).select_from(_JOINED).where(_IS_OPEN)


@dataclass
class Request:
    id: int
    thread: str
    work: dict[str, Any]
    """Messages to add, or decisions, or neither. Emptied once the thread has them."""
    fingerprint: bytes | None
    attempts: int
    is_cancelled: bool
    draft: dict[str, str]
    """The reply that the model is writing."""
    outcome: dict[str, Any] | None
    """None while it is open."""


def _request(row: Any) -> Request:
    return Request(
        id=row.id,
        thread=row.name,
        work=json.loads(from_body(row.work)) if row.work else {},
        fingerprint=row.fingerprint,
        attempts=row.attempts,
        is_cancelled=row.is_cancelled,
        draft=from_body(row.draft) if row.draft else {},
        outcome=from_body(row.outcome) if row.outcome else None,
    )


@dataclass
class Requests:
    database: Database
    locks: ThreadLocks

    def add(
        self,
        thread: str,
        work: dict[str, Any],
        key: bytes | None,
        fingerprint: bytes | None,
        prefix: str,
        check: Callable[[list[Request], int], None],
    ) -> Request:
        """Gives the earlier one with this key, if any.

        `check` sees the thread's open requests, and how many the threads under `prefix` have.
        """
        with self.database.writing() as connection:
            row = self.locks.row(self.database.sql(connection), thread)
            if key and (earlier := connection.execute(_ROWS.where(requests.c.key == key)).first()):
                return _request(earlier)
            waiting = connection.execute(_ROWS.where(requests.c.thread == row.id, _IS_OPEN)).all()
            count = connection.scalar(_OPEN_COUNT.where(starts_with(prefix))) or 0
            check([_request(each) for each in waiting], count)
            new = {"thread": row.id, "work": to_body(json.dumps(work))}
            new |= {"key": key, "fingerprint": fingerprint, "attempts": 0, "is_cancelled": False}
            self.database.sql(connection).insert(requests, new)
            # The key may have gone to another thread's request just now.
            mine = requests.c.key == key if key else requests.c.thread == row.id
            latest = _ROWS.where(mine).order_by(None).order_by(requests.c.id.desc()).limit(1)
            return _request(connection.execute(latest).one())

    def with_key(self, key: bytes) -> Request | None:
        return next(iter(self._read(_ROWS.where(requests.c.key == key))), None)

    def open_in(self, thread: str) -> list[Request]:
        return self._read(_ROWS.where(threads.c.name == thread, _IS_OPEN))

    def latest_in(self, thread: str) -> Request | None:
        query = _ROWS.where(threads.c.name == thread).order_by(None).order_by(requests.c.id.desc())
        return next(iter(self._read(query.limit(1))), None)

    def count_open(self, prefix: str = "") -> int:
        with self.database.reading() as connection:
            return connection.scalar(_OPEN_COUNT.where(starts_with(prefix))) or 0

    def threads_with_work(self) -> list[str]:
        """The one that has waited longest comes first."""
        query = sa.select(threads.c.name).select_from(_JOINED).where(_IS_OPEN)
        with self.database.reading() as connection:
            in_order = query.group_by(threads.c.name).order_by(sa.func.min(requests.c.id))
            return list(connection.scalars(in_order))

    def cancelled(self) -> set[int]:
        query = sa.select(requests.c.id).where(_IS_OPEN, requests.c.is_cancelled)
        with self.database.reading() as connection:
            return set(connection.scalars(query))

    def cancel(self, thread: str) -> None:
        own = sa.select(threads.c.id).where(threads.c.name == thread).scalar_subquery()
        with self.database.writing() as connection:
            change = requests.update().where(requests.c.thread == own, _IS_OPEN)
            connection.execute(change.values(is_cancelled=True))

    def begin(self, request: Request) -> None:
        work = to_body(json.dumps(request.work))
        self._change(request, attempts=request.attempts + 1, work=work, draft=None)

    def set_draft(self, request: Request, draft: dict[str, str]) -> None:
        # Not through the thread's row, so that its readers need not load it again.
        with self.database.writing() as connection:
            is_this_attempt = requests.c.attempts == request.attempts + 1
            change = requests.update().where(requests.c.id == request.id, is_this_attempt, _IS_OPEN)
            connection.execute(change.values(draft=to_body(draft)))

    def end(self, request: Request, outcome: dict[str, Any]) -> None:
        self._change(request, outcome=to_body(outcome), work=None, draft=None)

    def _change(self, request: Request, **values: Any) -> None:
        with self.locks.writing(request.thread) as (sql, _):
            sql.update(requests, request.id, **values)

    def _read(self, query: sa.Executable) -> list[Request]:
        with self.database.reading() as connection:
            return [_request(each) for each in connection.execute(query)]
