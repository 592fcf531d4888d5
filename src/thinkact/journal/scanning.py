"""Ruling threads out of a search, at a fraction of the cost of reading each one's state."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import BaseMessage
from langgraph.constants import START

from thinkact.journal.blobs import from_body
from thinkact.journal.checkpoints import CheckpointSaver
from thinkact.journal.tables import IS_IN_MID_STEP, checkpoints, requests, threads
from thinkact.journal.values import ValueReader

_LATEST_BODY = (
    sa.select(checkpoints.c.body)
    .where(checkpoints.c.thread == threads.c.id, checkpoints.c.namespace == "")
    .order_by(checkpoints.c.id.desc())
    .limit(1)
    .scalar_subquery()
)


def ruled_out(
    journal: CheckpointSaver,
    names: Sequence[str],
    cannot_match: Callable[[str, list[BaseMessage]], bool],
) -> set[str]:
    """Those of the threads that `cannot_match`, given their names and messages.

    A thread is judged only if its latest checkpoint tells all: nothing is pending or queued, and no
    request has failed or been cancelled.
    """
    chosen = threads.c.name.in_(names)
    outcomes = sa.select(threads.c.name, requests.c.outcome).where(chosen)
    outcomes = outcomes.join(requests, requests.c.thread == threads.c.id)
    latest = sa.select(threads.c.name, threads.c.family, _LATEST_BODY)
    found = set()
    with journal.database.reading() as connection:
        sql = journal.database.sql(connection)
        unsettled = {name for name, body in connection.execute(outcomes) if not _ended_well(body)}
        rows = connection.execute(latest.where(chosen, ~IS_IN_MID_STEP)).all()
        for name, family, body in rows:
            channels = from_body(body)[3] if body else {}
            if name in unsettled or START in channels or "messages" not in channels:
                continue
            messages = ValueReader(sql, family, journal.serde).load(channels["messages"])
            if _are_messages(messages) and cannot_match(name, messages):
                found.add(name)
    return found


def _ended_well(body: bytes | None) -> bool:
    outcome = from_body(body) if body else None
    return outcome is not None and not (outcome.get("error") or outcome.get("is_cancelled"))


def _are_messages(value: Any) -> bool:
    """Any graph can use the journal, and may keep something else by that name."""
    return isinstance(value, list) and all(isinstance(item, BaseMessage) for item in value)
