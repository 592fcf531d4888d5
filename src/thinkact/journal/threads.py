"""Whole threads: settings, copying, pruning and deleting."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.errors import SetupError, ThreadBusy
from thinkact.journal.checkpoints import (
    parent_in_checkpoint,
    references_in_checkpoint,
    references_in_writes,
)
from thinkact.journal.database import Database
from thinkact.journal.decision_log import forget_decisions
from thinkact.journal.ledger import references_in_entry
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.spans import references_in_span
from thinkact.journal.tables import (
    announcements,
    checkpoints,
    effects,
    requests,
    spans,
    threads,
    writes,
)
from thinkact.journal.transactions import ThreadWriter
from thinkact.journal.uploads import copy_uploads, delete_uploads
from thinkact.journal.values import ValueReader


@dataclass
class ThreadStore:
    database: Database
    locks: ThreadLocks
    writer: ThreadWriter
    serde: SerializerProtocol

    def lineage(self, thread: str, last: str) -> list[str]:
        """The ids of the checkpoint `last` and its ancestors, oldest first."""
        query = (
            sa.select(checkpoints.c.id, checkpoints.c.body)
            .join(threads, threads.c.id == checkpoints.c.thread)
            .where(threads.c.name == thread, checkpoints.c.namespace == "")
        )
        parents = {row.id: parent_in_checkpoint(row.body) for row in self.database.rows(query)}
        line = [last]
        while (parent := parents.pop(line[-1], None)) and parent in parents:
            line.append(parent)
        return line[::-1]

    def settings(self, thread: str) -> dict[str, Any]:
        query = sa.select(threads.c.settings).where(threads.c.name == thread)
        return dict(json.loads(self.database.scalar(query) or "{}"))

    def set_settings(self, thread: str, settings: dict[str, Any]) -> None:
        self._set(thread, settings=json.dumps(settings))

    def context(self, thread: str) -> dict[str, Any] | None:
        query = sa.select(threads.c.context).where(threads.c.name == thread)
        context: dict[str, Any] | None = json.loads(self.database.scalar(query) or "null")
        return context

    def set_context(self, thread: str, context: dict[str, Any]) -> None:
        self._set(thread, context=json.dumps(context))

    def set_interrupts(self, thread: str, count: int) -> None:
        """Record how many questions of the graph's own interrupts wait, for the listing."""
        query = sa.select(threads.c.interrupts).where(threads.c.name == thread)
        if count != (self.database.scalar(query) or 0):
            self._set(thread, interrupts=count)

    def user_of(self, thread: str) -> str | None:
        query = sa.select(threads.c.user_name).where(threads.c.name == thread)
        user: str | None = self.database.scalar(query)
        return user

    def copy(self, source: str, target: str, *, through: Checkpoint | None = None) -> None:
        """Fork a thread. With `through`, stop at that checkpoint, without its tasks' writes."""
        with self.database.writing() as connection:
            sql = self.database.sql(connection)
            if not (old := self.locks.lock_row(sql, source)):
                return
            new = self.locks.lock_or_create_row(sql, target)
            if connection.scalar(sa.select(sa.exists().where(checkpoints.c.thread == new.id))):
                raise SetupError(f"The thread {target!r} exists already. Choose another id.")
            inherited = sa.select(*threads.c["family", "settings", "user_name", "context"])
            values = connection.execute(inherited.where(threads.c.id == old.id)).one()._asdict()
            change = threads.update().where(threads.c.id == new.id)
            connection.execute(change.values(origin=old.id, **values))
            copy_uploads(connection, old.id, new.id)
            for table, is_copied in _rows_through(through).items():
                # A span's id is a serial, so its copy gets a new one, in the same order.
                columns = [table.c.ended, table.c.body] if table is spans else list(table.c)[1:]
                rows = sa.select(sa.literal(new.id, sa.BigInteger), *columns)
                rows = rows.where(table.c.thread == old.id, is_copied).order_by(*table.primary_key)
                connection.execute(table.insert().from_select([table.c.thread, *columns], rows))

    def delete(self, thread: str) -> None:
        with self._removing_from(threads.c.name == thread) as (connection, ids):
            accepted = requests.c.thread.in_(ids), requests.c.outcome.is_(None)
            if connection.execute(sa.select(requests.c.id).where(*accepted)).first():
                raise ThreadBusy(
                    f"A server has accepted a run on the thread {thread!r}. Cancel that first."
                )
            forget_decisions(connection, ids)
            connection.execute(announcements.delete().where(announcements.c.thread.in_(ids)))
            connection.execute(checkpoints.delete().where(checkpoints.c.thread.in_(ids)))
            connection.execute(requests.delete().where(requests.c.thread.in_(ids)))
            delete_uploads(connection, ids)
            connection.execute(threads.delete().where(threads.c.id.in_(ids)))
            # A fork must still know that a call was made, so its fingerprint stays, with no text.
            mine = effects.c.thread.in_(ids)
            has_forks = sa.exists().where(threads.c.family == effects.c.family)
            forgettable = ~has_forks | (effects.c.kind == "read") | (effects.c.attempts == 0)
            connection.execute(effects.delete().where(mine, forgettable))
            connection.execute(effects.update().where(mine).values(body=None))

    def keep_latest(self, thread: str) -> None:
        newer = checkpoints.alias()
        is_superseded = sa.exists().where(
            newer.c.thread == checkpoints.c.thread,
            newer.c.namespace == checkpoints.c.namespace,
            newer.c.id > checkpoints.c.id,
        )
        with self._removing_from(threads.c.name == thread) as (connection, ids):
            in_thread = checkpoints.c.thread.in_(ids)
            connection.execute(checkpoints.delete().where(in_thread, is_superseded))

    def delete_runs(self, run_ids: Sequence[str]) -> None:
        of_runs = checkpoints.c.run_id.in_([str(run_id) for run_id in run_ids])
        touched = threads.c.id.in_(sa.select(checkpoints.c.thread).where(of_runs))
        with self._removing_from(touched) as (connection, _):
            connection.execute(checkpoints.delete().where(of_runs))

    def _set(self, thread: str, **values: Any) -> None:
        with self.writer.transaction(thread) as transaction:
            transaction.sql.update(threads, transaction.thread.id, **values)

    @contextmanager
    def _removing_from(
        self, chosen: sa.ColumnElement[bool]
    ) -> Iterator[tuple[sa.Connection, list[int]]]:
        """A transaction in which the caller deletes checkpoints. What only they used goes too."""
        with self.database.writing() as connection:
            rows = connection.execute(sa.select(threads.c.id, threads.c.family).where(chosen)).all()
            ids, families = [row.id for row in rows], {row.family for row in rows}
            # The family's writers must wait. The rows are locked in one order, against deadlock,
            # and the update also catches a fork that was made meanwhile.
            in_families = threads.c.family.in_(families)
            in_order = sa.select(threads.c.id).where(in_families).order_by(threads.c.id)
            connection.execute(in_order.with_for_update()).all()
            change = threads.update().where(in_families)
            connection.execute(change.values(generation=threads.c.generation + 1))
            yield connection, ids
            has_checkpoint = sa.exists().where(
                checkpoints.c.thread == writes.c.thread,
                checkpoints.c.namespace == writes.c.namespace,
                checkpoints.c.id == writes.c.checkpoint,
            )
            connection.execute(writes.delete().where(writes.c.thread.in_(ids), ~has_checkpoint))
            # Their prompts hold what was removed.
            connection.execute(spans.delete().where(spans.c.thread.in_(ids)))
            for family in families:
                self._delete_unused_blobs(connection, family)
        self.database.truncate_wal(wait=True)

    def _delete_unused_blobs(self, connection: sa.Connection, family: int) -> None:
        members = sa.select(threads.c.id).where(threads.c.family == family)
        if connection.execute(members).first() is None:
            connection.execute(effects.delete().where(effects.c.family == family))
        values = ValueReader(self.database.sql(connection), family, self.serde)
        used: set[bytes] = set()
        for table, references_in in (
            (checkpoints, references_in_checkpoint),
            (writes, references_in_writes),
            (effects, references_in_entry),
            (spans, references_in_span),
        ):
            bodies = sa.select(table.c.body).where(table.c.thread.in_(members))
            for body in connection.scalars(bodies).all():
                for reference in references_in(body):
                    values.collect_digests(reference, used)
        values.blobs.keep_only(used)


def _rows_through(last: Checkpoint | None) -> dict[sa.Table, sa.ColumnElement[bool]]:
    """Which rows of which tables a fork takes."""
    if not last:
        return dict.fromkeys([checkpoints, writes, spans], sa.true())
    return {
        checkpoints: checkpoints.c.id <= last["id"],
        writes: writes.c.checkpoint < last["id"],
        spans: spans.c.ended <= datetime.fromisoformat(last["ts"]).timestamp(),
    }
