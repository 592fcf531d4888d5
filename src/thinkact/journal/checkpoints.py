"""Writing and reading checkpoints and their tasks' writes."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.journal.blobs import Blobs, from_body, to_body
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.tables import checkpoints, given_name, stored_name, threads, writes
from thinkact.journal.values import Reference, StoredList, Values

_REMEMBERED_THREADS = 256

_ROWS = sa.select(threads.c.name, threads.c.family, checkpoints).join(
    checkpoints, checkpoints.c.thread == threads.c.id
)
# With a subquery, so that both databases walk the primary key backwards and stop at one row.
_LATEST = (
    "SELECT c.thread, t.family, c.id, c.body, EXISTS (SELECT 1 FROM thinkact_writes w "
    "WHERE w.thread = c.thread AND w.namespace = c.namespace AND w.checkpoint = c.id) "
    "FROM thinkact_checkpoints c JOIN thinkact_threads t ON t.id = c.thread "
    "WHERE c.thread = (SELECT id FROM thinkact_threads WHERE name = ?) AND c.namespace = ? {} "
    "ORDER BY c.id DESC LIMIT 1"
)
_WRITES = (
    "SELECT task, body FROM thinkact_writes WHERE thread = ? AND namespace = ? AND checkpoint = ?"
)
_TASK_WRITES = f"{_WRITES} AND task = ?"


@dataclass(frozen=True)
class Address:
    thread: str
    namespace: str
    id: str | None

    @classmethod
    def of(cls, config: RunnableConfig) -> "Address":
        given = config["configurable"]
        return cls(
            str(given["thread_id"]), given.get("checkpoint_ns") or "", given.get("checkpoint_id")
        )

    def config(self, checkpoint_id: str) -> RunnableConfig:
        return {
            "configurable": {
                "thread_id": self.thread,
                "checkpoint_ns": self.namespace,
                "checkpoint_id": checkpoint_id,
            }
        }


@dataclass
class _LastPut:
    stamp: tuple[Any, ...] = ()
    """The thread's row, its generation and the checkpoint for which the rest holds."""
    references: dict[str, Reference] = field(default_factory=dict)
    lists: dict[str, StoredList] = field(default_factory=lambda: defaultdict(StoredList))


def parent_in_checkpoint(body: bytes) -> str | None:
    parent_id: str | None = from_body(body)[0]
    return parent_id


def references_in_checkpoint(body: bytes) -> list[Reference]:
    _, header, metadata, channels = from_body(body)
    return [header, metadata, *channels.values()]


def references_in_writes(body: bytes) -> list[Reference]:
    return [reference for _, _, reference in from_body(body)[1]]


class Checkpoints:
    def __init__(self, database: Database, locks: ThreadLocks) -> None:
        self._database, self._locks = database, locks
        self._last_puts: OrderedDict[tuple[str, str], _LastPut] = OrderedDict()
        self._mutex = threading.Lock()

    def put(
        self,
        serde: SerializerProtocol,
        parent: Address,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        changed: ChannelVersions,
    ) -> None:
        # Taken out while in use, so that a failed or a concurrent put cannot leave it wrong.
        with self._mutex:
            last = self._last_puts.pop((parent.thread, parent.namespace), _LastPut())
        with self._locks.writing(parent.thread) as (sql, thread):
            if last.stamp != (thread.id, thread.generation, parent.id):
                last = _LastPut()
            values = Values(Blobs(sql, thread.family), serde)
            last.references = {
                name: (name not in changed and last.references.get(name))
                or values.store(value, last.lists[name])
                for name, value in checkpoint["channel_values"].items()
            }
            header = {**checkpoint, "channel_values": {}, "id": ""}
            body = [parent.id, values.inline(header), values.store(dict(metadata)), last.references]
            run_id = metadata.get("run_id")
            values.blobs.save()
            row = {"thread": thread.id, "namespace": parent.namespace, "id": checkpoint["id"]}
            row |= {"run_id": None if run_id is None else str(run_id), "body": to_body(body)}
            sql.insert(checkpoints, row, replaces=True)
        last.stamp = (thread.id, thread.generation, checkpoint["id"])
        with self._mutex:
            self._last_puts[parent.thread, parent.namespace] = last
            if len(self._last_puts) > _REMEMBERED_THREADS:
                self._last_puts.popitem(last=False)

    def put_writes(
        self,
        serde: SerializerProtocol,
        at: Address,
        new: Sequence[tuple[str, Any]],
        task: str,
        path: str,
    ) -> None:
        with self._locks.writing(at.thread) as (sql, thread):
            values = Values(Blobs(sql, thread.family), serde)
            key = {"namespace": at.namespace, "checkpoint": at.id or "", "task": task}
            earlier = sql.rows(_TASK_WRITES, thread.id, *map(stored_name, key.values()))
            entries = {entry[0]: entry for _, body in earlier for entry in from_body(body)[1]}
            for position, (channel, value) in enumerate(new):
                # LangGraph's rule: an error, interrupt or resume replaces, any other write stands.
                index = WRITES_IDX_MAP.get(channel, position)
                if index < 0 or index not in entries:
                    entries[index] = [index, channel, values.store(value)]
            values.blobs.save()
            body = to_body([path, [entries[index] for index in sorted(entries)]])
            sql.insert(writes, {"thread": thread.id, **key, "body": body}, replaces=True)

    def get(self, serde: SerializerProtocol, at: Address) -> CheckpointTuple | None:
        names = [stored_name(each) for each in (at.thread, at.namespace, *filter(None, [at.id]))]
        query = _LATEST.format("AND c.id = ?" if at.id else "")
        with self._database.reading_directly() as sql:
            if not (found := sql.rows(query, *names)):
                return None
            thread, family, own_id, body, has_writes = found[0]
            tasks = sql.rows(_WRITES, thread, names[1], own_id) if has_writes else []
            values = Values(Blobs(sql, family), serde)
            return _loaded(values, at, given_name(own_id), body, tasks)

    def search(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig | None,
        wanted: dict[str, Any],
        before: str | None,
        limit: int | None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first. Each is loaded when asked for, and no transaction stays open between."""
        query = _ROWS.order_by(checkpoints.c.id.desc())
        given = (config or {}).get("configurable", {})
        for column, key in (
            (threads.c.name, "thread_id"),
            (checkpoints.c.namespace, "checkpoint_ns"),
            (checkpoints.c.id, "checkpoint_id"),
        ):
            if given.get(key) is not None:
                query = query.where(column == str(given[key]))
        if before:
            query = query.where(checkpoints.c.id < before)
        with self._database.reading() as connection:
            rows = connection.execute(query.limit(None if wanted else limit)).all()
            matching = (
                r for r in rows if not wanted or self._matches(serde, connection, r, wanted)
            )
            found = [Address(row.name, row.namespace, row.id) for row in islice(matching, limit)]
        return filter(None, (self.get(serde, at) for at in found))

    def forget(self, thread: str) -> None:
        with self._mutex:
            for key in [key for key in self._last_puts if key[0] == thread]:
                del self._last_puts[key]

    def _matches(
        self, serde: SerializerProtocol, connection: sa.Connection, row: Any, wanted: dict[str, Any]
    ) -> bool:
        values = Values(Blobs(self._database.sql(connection), row.family), serde)
        metadata = values.load(from_body(row.body)[2])
        return all(metadata.get(key) == value for key, value in wanted.items())


def _loaded(
    values: Values, at: Address, own_id: str, body: bytes, tasks: list[tuple[str, bytes]]
) -> CheckpointTuple:
    parent_id, header, metadata, channels = from_body(body)
    checkpoint = values.load(header)
    checkpoint["id"] = own_id
    checkpoint["channel_values"] = {name: values.load(each) for name, each in channels.items()}
    written = [(from_body(body), given_name(task)) for task, body in tasks]
    return CheckpointTuple(
        config=at.config(own_id),
        checkpoint=checkpoint,
        metadata=values.load(metadata),
        parent_config=at.config(parent_id) if parent_id else None,
        pending_writes=[
            (task, channel, values.load(reference))
            for (_, entries), task in sorted(written, key=lambda each: (each[0][0], each[1]))
            for _, channel, reference in entries
        ],
    )
