"""Every effect in the journal, with who let it happen."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from thinkact.journal.contract import NO_RUN, LedgerEntry, LoggedDecision
from thinkact.journal.decision_log import decisions_on, unpack_decision
from thinkact.journal.ledger import ENTRY_COLUMNS
from thinkact.journal.saver import Journal
from thinkact.journal.sql import Sql
from thinkact.journal.tables import decisions, effects, name_starts_with, requests, threads
from thinkact.runs.waiting import prefix_of

_PERMITS = ("approve", "edit", "retry", "respond")
_OPEN = ("waiting", "approved")
_BATCH = 500
_Query = sa.Select[*tuple[Any, ...]]


@dataclass
class Effect:
    """One row of the audit. Its times are ISO 8601, in UTC."""

    time: str
    """Of the last change: for a call that has ended, its end."""
    user: str | None
    thread: str
    call_id: str
    tool: str
    effect: str | None
    arguments: dict[str, Any] | None
    outcome: str
    attempts: int | None
    started: str | None
    approver: str | None
    decision: str | None
    decided: str | None
    via: str | None
    rule: str | None
    deleted: str | None
    decisions: list[dict[str, Any]]


def read_effects(
    journal: Journal,
    since: float | None = None,
    until: float | None = None,
    user: str | None = None,
    thread: str | None = None,
) -> Iterator[Effect]:
    """Oldest first, from one snapshot, and a few at a time. `thread` is ID or USER:ID."""
    with journal.database.reading() as connection:
        sql = journal.database.sql(connection)
        withdrawn_at = lru_cache(partial(_latest_withdrawal, sql))

        def calls(query: _Query) -> Iterator[tuple[Any, list[LoggedDecision]]]:
            """Each call with its decisions. The query has a row for each of those."""
            time = query.selected_columns.time
            query = query if since is None else query.where(time >= since)
            query = query if until is None else query.where(time < until)
            query = query.where(_may_be_of(user, thread))
            rows = connection.execute(query.execution_options(yield_per=_BATCH))
            for _, group in groupby(rows, key=attrgetter("thread", "call_id", "asked")):
                own = list(group)
                yield own[0], [unpack_decision(row.decision) for row in own if row.decision]

        both = calls(_ledger_rows()), calls(_calls_known_only_by_decisions())
        for row, log in heapq.merge(*both, key=lambda call: call[0].time):
            if row.asked:
                effect = _from_ledger(journal, sql, row, log, withdrawn_at)
            else:
                effect = _from_log(row, log)
            names = effect.thread, f"{effect.user}:{effect.thread}"
            if user in (None, effect.user) and thread in (None, *names):
                yield effect


def decision_json(decision: LoggedDecision) -> dict[str, Any]:
    who = {"type": decision.type, "by": decision.by, "via": decision.via}
    return who | {"time": _iso(decision.time), "reason": decision.reason, "note": decision.note}


_IS_ITS_CALL = (decisions.c.thread == effects.c.thread) & (decisions.c.call_id == effects.c.call_id)
_WAS_SERVED = sa.exists().where(requests.c.thread == threads.c.id).label("was_served")
_OF_THREAD = threads.c.name, threads.c.user_name, _WAS_SERVED


def _ledger_rows() -> _Query:
    """A read counts only if a person was asked about it."""
    own = effects.c.updated.label("time"), *effects.c["thread", "call_id", "started", "rule"]
    return (
        sa.select(*ENTRY_COLUMNS, *own, decisions.c.body.label("decision"), *_OF_THREAD)
        .join_from(effects, threads, threads.c.id == effects.c.thread)
        .outerjoin(decisions, _IS_ITS_CALL)
        .where((effects.c.kind != "read") | decisions.c.id.is_not(None))
        .order_by(effects.c.updated, *effects.primary_key, decisions.c.id)
    )


def _calls_known_only_by_decisions() -> _Query:
    """Those of deleted threads, and those that the graph's own interrupts asked about."""
    other, later = decisions.alias(), decisions.alias()
    is_latest = ~sa.exists().where(_is_on_same_call(later), later.c.id > decisions.c.id)
    own = decisions.c.decided.label("time"), *decisions.c["thread", "call_id", "deleted"]
    return (
        sa.select(sa.null().label("asked"), *own, other.c.body.label("decision"), *_OF_THREAD)
        .join_from(decisions, other, _is_on_same_call(other))
        .outerjoin(threads, threads.c.id == decisions.c.thread)
        .where(is_latest, decisions.c.deleted.is_not(None) | ~sa.exists().where(_IS_ITS_CALL))
        .order_by(decisions.c.decided, decisions.c.id, other.c.id)
    )


def _is_on_same_call(other: sa.FromClause) -> sa.ColumnElement[bool]:
    return (other.c.thread == decisions.c.thread) & (other.c.call_id == decisions.c.call_id)


def _may_be_of(user: str | None, thread: str | None) -> sa.ColumnElement[bool]:
    """Rules out most other threads. A deleted one's name is only in its decisions."""
    name = threads.c.name
    conditions: list[sa.ColumnElement[bool]] = []
    if user is not None:
        conditions.append((threads.c.user_name == user) | name_starts_with(prefix_of(user)))
    if thread is not None:
        conditions.append(name.endswith(thread.rpartition(":")[2], autoescape=True))
    return name.is_(None) | sa.and_(sa.true(), *conditions)


def _latest_withdrawal(sql: Sql, thread_id: int) -> float:
    calls = sql.rows("SELECT DISTINCT call_id FROM thinkact_decisions WHERE thread = ?", thread_id)
    log = (one for (call_id,) in calls for one in decisions_on(sql, thread_id, call_id))
    return max((decision.time for decision in log if decision.type == "withdraw"), default=0)


def _from_ledger(
    journal: Journal,
    sql: Sql,
    row: Any,
    log: list[LoggedDecision],
    withdrawn_at: Callable[[int], float],
) -> Effect:
    entry = journal.ledger.entry_in(sql, row[: len(ENTRY_COLUMNS)])
    if row.started and not (log or row.rule):
        log = _decisions_on_first_try(journal, sql, row, entry)
    outcome = _outcome(entry.status, entry.attempts, log, was_left_behind=entry.run == NO_RUN)
    # A call's own `interrupt()` is withdrawn under another id, but along with all that waits.
    if outcome in _OPEN and withdrawn_at(row.thread) > row.time:
        outcome = "withdrawn"
    # The ledger does not keep a read's arguments.
    arguments = entry.arguments or (log[-1].arguments if log else None) or {}
    user = _user_of(row)
    return Effect(
        time=_iso(row.time),
        user=user,
        thread=row.name.removeprefix(prefix_of(user)),
        call_id=row.call_id,
        tool=entry.tool,
        effect=entry.kind,
        arguments=arguments,
        outcome=outcome,
        attempts=entry.attempts,
        started=row.started and _iso(row.started),
        deleted=None,
        **_who_decided(log, entry.attempts, row.rule),
    )


def _from_log(row: Any, log: list[LoggedDecision]) -> Effect:
    last, remains = log[-1], log[-1].remains or {}
    user, attempts = remains.get("user") or _user_of(row), remains.get("attempts")
    if status := remains.get("status"):
        outcome = _outcome(status, attempts or 0, log, was_left_behind=False)
    else:
        outcome = {"reject": "rejected", "withdraw": "withdrawn"}.get(last.type, "unrecorded")
    # Its thread was deleted before it could run.
    is_dropped = row.deleted and outcome in _OPEN
    return Effect(
        time=_iso(row.time),
        user=user,
        thread=last.thread.removeprefix(prefix_of(user)),
        call_id=row.call_id,
        tool=last.tool,
        effect=remains.get("kind"),
        arguments=last.arguments,
        outcome="withdrawn" if is_dropped else outcome,
        attempts=attempts,
        started=remains.get("started") and _iso(remains["started"]),
        deleted=row.deleted and _iso(row.deleted),
        **_who_decided(log, attempts or 0, None),
    )


def _decisions_on_first_try(
    journal: Journal, sql: Sql, row: Any, entry: LedgerEntry
) -> list[LoggedDecision]:
    """A retry after a new message is a call of its own, with the key of the call that was lost."""
    lost = "SELECT call_id FROM thinkact_effects WHERE thread = ? AND status = 'superseded'"
    for (call_id,) in sql.rows(lost, row.thread):
        if any(
            other.key == entry.key for other in journal.ledger.read_call(sql, row.name, call_id)
        ):
            return decisions_on(sql, row.thread, call_id)
    return []


def _user_of(row: Any) -> str | None:
    """Format 1 stored a thread's user only as the start of its name."""
    user, colon, _ = (row.name or "").partition(":")
    return row.user_name or (user if colon and row.was_served else None)


def _outcome(
    status: str, attempts: int, log: Sequence[LoggedDecision], was_left_behind: bool
) -> str:
    last = log[-1].type if log else None
    if status == "succeeded":
        return "succeeded" if attempts else "skipped"
    if status == "failed":
        return "failed"
    if attempts and status in ("started", "rejected", "superseded"):
        return "unknown"
    if last == "withdraw" or (status in ("rejected", "approved") and was_left_behind):
        return "withdrawn"
    if status == "rejected":
        return "rejected" if last in (None, "reject") else "withdrawn"
    is_at_own_interrupt = status == "approved" and attempts
    return "waiting" if status == "waiting" or is_at_own_interrupt else "approved"


def _who_decided(log: list[LoggedDecision], attempts: int, rule: str | None) -> dict[str, Any]:
    """The approver of a call that ran is who let it run, and not who settled it afterwards."""
    permits = [decision for decision in log if decision.type in _PERMITS]
    others = [decision for decision in log if decision.type != "withdraw"]
    chosen = next(reversed(permits if attempts else others), None)
    return {
        "approver": chosen and chosen.by,
        "decision": chosen and chosen.type,
        "decided": chosen and _iso(chosen.time),
        "via": chosen and chosen.via,
        "rule": None if chosen else rule,
        "decisions": [decision_json(decision) for decision in log],
    }


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
