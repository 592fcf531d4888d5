"""Who decided what, and when. A decision is logged before its call can run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import time

import sqlalchemy as sa

from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.contract import LoggedDecision
from thinkact.journal.database import Database
from thinkact.journal.sql import Sql
from thinkact.journal.tables import decisions, effects, id_of_thread, threads
from thinkact.journal.transactions import ThreadWriter

_LATEST = "SELECT coalesce(max(id), 0) FROM thinkact_decisions WHERE thread = "
_OF_CALL = "SELECT body FROM thinkact_decisions WHERE thread = ? AND call_id = ? ORDER BY id"


@dataclass(frozen=True)
class NewDecisions:
    decisions: Sequence[LoggedDecision]
    after: int
    """The thread's latest decision, as it was before these were checked against the thread."""


@dataclass
class DecisionLog:
    database: Database

    def latest(self, thread: str) -> int:
        query = f"{_LATEST} (SELECT id FROM thinkact_threads WHERE name = ?)"
        with self.database.reading_directly() as sql:
            return int(sql.rows(query, thread)[0][0])

    def of_thread(self, thread: str) -> list[LoggedDecision]:
        return self._read(decisions.c.thread == id_of_thread(thread))

    def with_call_id(self, call_id: str) -> list[LoggedDecision]:
        """In any thread: forks share ids, and some models count theirs from 0."""
        return self._read(decisions.c.call_id == call_id)

    def _read(self, chosen: sa.ColumnElement[bool]) -> list[LoggedDecision]:
        query = sa.select(decisions.c.body).where(chosen).order_by(decisions.c.id)
        return [unpack_decision(row.body) for row in self.database.rows(query)]


def log_decisions(sql: Sql, thread_id: int, new: Sequence[LoggedDecision]) -> None:
    rows = [
        {"thread": thread_id, "call_id": one.call_id, "decided": one.time, "body": _pack(one)}
        for one in new
    ]
    if rows:
        sql.insert(decisions, *rows)


def log_under_lock(writer: ThreadWriter, thread: str, new: Sequence[LoggedDecision]) -> None:
    """In a transaction of their own, for a caller that holds the thread."""
    if new:
        with writer.transaction(thread) as transaction:
            log_decisions(transaction.sql, transaction.thread.id, new)


def log_if_first(sql: Sql, thread_id: int, new: NewDecisions) -> bool:
    """Log them, unless somebody else has decided meanwhile. The caller has locked the thread."""
    if sql.rows(f"{_LATEST} ?", thread_id)[0][0] != new.after:
        return False
    log_decisions(sql, thread_id, new.decisions)
    return True


def decisions_on(sql: Sql, thread_id: int, call_id: str) -> list[LoggedDecision]:
    return [unpack_decision(body) for (body,) in sql.rows(_OF_CALL, thread_id, call_id)]


def forget_decisions(connection: sa.Connection, thread_ids: Sequence[int]) -> None:
    """Remove the decisions of threads that are about to be deleted.

    Those of a server's user stay without their text, so that deleting cannot hide an effect.
    """
    has_no_user = threads.c.id.in_(thread_ids), threads.c.user_name.is_(None)
    unowned = sa.select(threads.c.id).where(*has_no_user)
    connection.execute(decisions.delete().where(decisions.c.thread.in_(unowned)))
    facts = [effects.c[name] for name in ("kind", "status", "attempts", "started", "updated")]
    is_its_call = effects.c.thread == decisions.c.thread, effects.c.call_id == decisions.c.call_id
    query = (
        sa.select(decisions.c.id, decisions.c.body, threads.c.user_name, *facts)
        .join_from(decisions, threads, threads.c.id == decisions.c.thread)
        .outerjoin(effects, sa.and_(*is_its_call))
        .where(decisions.c.thread.in_(thread_ids))
        .order_by(effects.c.updated)
    )
    for row in connection.execute(query).all():
        remains = {fact.name: getattr(row, fact.name) for fact in facts} | {"user": row.user_name}
        decision = unpack_decision(row.body)
        body = _pack(replace(decision, arguments=None, note="", remains=remains))
        change = decisions.update().where(decisions.c.id == row.id)
        connection.execute(change.values(body=body, deleted=time()))


def _pack(decision: LoggedDecision) -> bytes:
    return to_body(json.dumps(vars(decision), default=str))


def unpack_decision(body: bytes) -> LoggedDecision:
    return LoggedDecision(**json.loads(from_body(body)))
