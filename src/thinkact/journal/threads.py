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
from thinkact.journal.blobs import Blobs
from thinkact.journal.checkpoints import (
    parent_in_checkpoint,
    references_in_checkpoint,
    references_in_writes,
)
from thinkact.journal.database import Database
from thinkact.journal.ledger import references_in_effect
from thinkact.journal.listing import HAS_CHECKPOINTS
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.spans import references_in_span
from thinkact.journal.tables import checkpoints, effects, requests, spans, threads, writes
from thinkact.journal.values import Values


@dataclass
class Threads:
    database: Database
    locks: ThreadLocks
    serde: SerializerProtocol

    def lineage(self, thread: str, last: str) -> list[str]:
        """The ids of the checkpoint `last` and its ancestors, oldest first."""
        query = (
            sa.select(checkpoints.c.id, checkpoints.c.body)
            .join(threads, threads.c.id == checkpoints.c.thread)
            .where(threads.c.name == thread, checkpoints.c.namespace == "")
        )
        with self.database.reading() as connection:
            parents = {own: parent_in_checkpoint(body) for own, body in connection.execute(query)}
        line = [last]
        while (parent := parents.pop(line[-1], None)) and parent in parents:
            line.append(parent)
        return line[::-1]

    def settings(self, thread: str) -> dict[str, Any]:
        query = sa.select(threads.c.settings).where(threads.c.name == thread)
        with self.database.reading() as connection:
            return dict(json.loads(connection.scalar(query) or "{}"))

    def set_settings(self, thread: str, settings: dict[str, Any]) -> None:
        with self.locks.writing(thread) as (sql, row):
            sql.update(threads, row.id, settings=json.dumps(settings))

    def copy(self, source: str, target: str, *, through: Checkpoint | None = None) -> None:
        """With `through`, stop at that checkpoint and leave out what its tasks went on to do."""
        last = through["id"] if through else ""
        with self.database.writing() as connection:
            if not (old := self.locks.existing_row(self.database.sql(connection), source)):
                return
            new = self.locks.row(self.database.sql(connection), target)
            if connection.scalar(
                sa.select(threads.c.id).where(threads.c.id == new.id, HAS_CHECKPOINTS)
            ):
                raise SetupError(f"The thread {target!r} exists already. Choose another id.")
            settings = connection.scalar(
                sa.select(threads.c.settings).where(threads.c.id == old.id)
            )
            change = threads.update().where(threads.c.id == new.id)
            connection.execute(change.values(family=old.family, origin=old.id, settings=settings))
            for table, within in (
                (checkpoints, checkpoints.c.id <= last),
                (writes, writes.c.checkpoint < last),
            ):
                columns = [sa.literal(new.id, sa.BigInteger), *list(table.c)[1:]]
                rows = sa.select(*columns).where(table.c.thread == old.id)
                rows = rows.where(within) if through else rows
                connection.execute(table.insert().from_select(list(table.c), rows))
            rows = sa.select(sa.literal(new.id, sa.BigInteger), spans.c.ended, spans.c.body)
            rows = rows.where(spans.c.thread == old.id).order_by(spans.c.id)
            if through:
                rows = rows.where(
                    spans.c.ended <= datetime.fromisoformat(through["ts"]).timestamp()
                )
            connection.execute(spans.insert().from_select(["thread", "ended", "body"], rows))

    def delete(self, thread: str) -> None:
        with self._removing_from(threads.c.name == thread) as (connection, ids):
            accepted = requests.c.thread.in_(ids), requests.c.outcome.is_(None)
            if connection.execute(sa.select(requests.c.id).where(*accepted)).first():
                raise ThreadBusy(
                    f"A server has accepted a run on the thread {thread!r}. Cancel that first."
                )
            connection.execute(checkpoints.delete().where(checkpoints.c.thread.in_(ids)))
            connection.execute(requests.delete().where(requests.c.thread.in_(ids)))
            connection.execute(threads.delete().where(threads.c.id.in_(ids)))
            # A fork must still know that an effect happened, so its fingerprint stays, textless.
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
            connection.execute(
                checkpoints.delete().where(checkpoints.c.thread.in_(ids), is_superseded)
            )

    def delete_runs(self, run_ids: Sequence[str]) -> None:
        of_runs = checkpoints.c.run_id.in_([str(run_id) for run_id in run_ids])
        touched = threads.c.id.in_(sa.select(checkpoints.c.thread).where(of_runs))
        with self._removing_from(touched) as (connection, _):
            connection.execute(checkpoints.delete().where(of_runs))

    @contextmanager
    def _removing_from(
        self, chosen: sa.ColumnElement[bool]
    ) -> Iterator[tuple[sa.Connection, list[int]]]:
        """The caller removes checkpoints, and whatever only they used goes with them."""
        with self.database.writing() as connection:
            rows = connection.execute(sa.select(threads.c.id, threads.c.family).where(chosen)).all()
            ids, families = [row.id for row in rows], {row.family for row in rows}
            # The family's writers must wait. The rows are locked in one order, against deadlock,
            # and the update also catches a fork that was made meanwhile.
            kin = threads.c.family.in_(families)
            in_order = sa.select(threads.c.id).where(kin).order_by(threads.c.id)
            connection.execute(in_order.with_for_update()).all()
            connection.execute(
                threads.update().where(kin).values(generation=threads.c.generation + 1)
            )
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
                self._sweep(connection, family)
        self.database.empty_log(wait=True)

    def _sweep(self, connection: sa.Connection, family: int) -> None:
        members = sa.select(threads.c.id).where(threads.c.family == family)
        if connection.execute(members).first() is None:
            connection.execute(effects.delete().where(effects.c.family == family))
        values = Values(Blobs(self.database.sql(connection), family), self.serde)
        used: set[bytes] = set()
        for table, references_in in (
            (checkpoints, references_in_checkpoint),
            (writes, references_in_writes),
            (effects, references_in_effect),
            (spans, references_in_span),
        ):
            bodies = sa.select(table.c.body).where(table.c.thread.in_(members))
            for body in connection.scalars(bodies).all():
                for reference in references_in(body):
                    values.mark(reference, used)
        values.blobs.keep_only(connection, used)
