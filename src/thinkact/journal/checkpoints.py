"""The core of a LangGraph checkpointer: checkpoints and their tasks' pending writes."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from thinkact.compat import count_tasks, is_node_task, is_state_channel
from thinkact.journal import tables
from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.contract import WITHOUT_STATE, lease_on
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.serializer import ExactSerializer
from thinkact.journal.sql import Sql
from thinkact.journal.tables import checkpoints, threads, unescape_name
from thinkact.journal.transactions import ThreadWriter, Transaction
from thinkact.journal.values import Reference, StoredList, ValueReader, ValueWriter
from thinkact.text import names_a_secret, without_secrets

_Entries = list[list[Any]]
"""A task's writes: the index, channel and reference of each."""

_MAX_CACHED_THREADS = 256
_NEWEST_FIRST = (
    sa.select(threads.c.name, threads.c.family, checkpoints)
    .join(checkpoints, checkpoints.c.thread == threads.c.id)
    .order_by(checkpoints.c.id.desc())
)
_COLUMNS = {
    "thread_id": threads.c.name,
    "checkpoint_ns": checkpoints.c.namespace,
    "checkpoint_id": checkpoints.c.id,
}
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


@dataclass(frozen=True)
class _Key:
    """The three fields of a config that name a checkpoint. No id means the latest."""

    thread: str
    namespace: str
    id: str | None

    @classmethod
    def of(cls, config: RunnableConfig) -> "_Key":
        fields = config["configurable"]
        namespace = fields.get("checkpoint_ns") or ""
        return cls(str(fields["thread_id"]), namespace, fields.get("checkpoint_id"))

    def config(self, checkpoint_id: str) -> RunnableConfig:
        fields = {"thread_id": self.thread, "checkpoint_ns": self.namespace}
        return {"configurable": {**fields, "checkpoint_id": checkpoint_id}}


@dataclass
class _LastPut:
    """How a thread's last checkpoint was stored, so that the next encodes only what changed."""

    valid_for: tuple[Any, ...] = ()
    """The thread's row, its generation and the checkpoint."""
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


class CheckpointSaver(BaseCheckpointSaver[int]):
    def __init__(self, database: Database, lock_timeout: float) -> None:
        super().__init__(serde=ExactSerializer())
        self.database = database
        self.locks = ThreadLocks(database, lock_timeout)
        self.writer = ThreadWriter(database, self.locks)
        self._steps_of_one_task: OrderedDict[_Key, bool] = OrderedDict()
        self._last_puts: OrderedDict[tuple[str, str], _LastPut] = OrderedDict()
        self._mutex = threading.Lock()

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent = _Key.of(config)
        # LangGraph copies plain config values into the metadata, and keys travel in configs.
        merged = get_checkpoint_metadata(config, metadata)
        kept = {k: v for k, v in merged.items() if k in metadata or not names_a_secret(k)}
        # Taken out while in use, so that a failed or a concurrent put cannot leave it wrong.
        with self._mutex:
            last = self._last_puts.pop((parent.thread, parent.namespace), _LastPut())
        with self.writer.transaction(parent.thread) as transaction:
            thread = transaction.thread
            if last.valid_for != (thread.id, thread.generation, parent.id):
                last = _LastPut()
            values = ValueWriter(self.serde, transaction.blobs)
            last.references = {
                name: (name not in new_versions and last.references.get(name))
                or values.store(value, last.lists[name])
                for name, value in checkpoint["channel_values"].items()
            }
            header = {**checkpoint, "channel_values": {}, "id": ""}
            body = [parent.id, values.inline(header), values.store(kept), last.references]
            run_id = kept.get("run_id")
            row = {"thread": thread.id, "namespace": parent.namespace, "id": checkpoint["id"]}
            row |= {"run_id": None if run_id is None else str(run_id), "body": to_body(body)}
            transaction.sql.insert(checkpoints, row, replaces=True)
        last.valid_for = (thread.id, thread.generation, checkpoint["id"])
        with self._mutex:
            self._last_puts[parent.thread, parent.namespace] = last
            if count_tasks(checkpoint) == 1:
                self._steps_of_one_task[replace(parent, id=checkpoint["id"])] = True
            for cache in (self._last_puts, self._steps_of_one_task):
                if len(cache) > _MAX_CACHED_THREADS:
                    cache.popitem(last=False)
        return parent.config(checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        key = _Key.of(config)
        values = ValueWriter(self.serde)
        entries: _Entries = []
        for position, (channel, value) in enumerate(writes):
            if isinstance(value, BaseException) and not is_state_channel(channel):
                value = without_secrets(repr(value))  # A node's error often quotes a URL.
            entries.append([WRITES_IDX_MAP.get(channel, position), channel, values.store(value)])
        with self._mutex:
            is_only_task = self._steps_of_one_task.pop(key, False)

        def write(transaction: Transaction) -> None:
            sql, thread = transaction.sql, transaction.thread.id
            row = {"namespace": key.namespace, "checkpoint": key.id or "", "task": task_id}
            earlier = sql.rows(f"{_WRITES} AND task = ?", thread, *row.values())
            kept = {entry[0]: entry for _, body in earlier for entry in from_body(body)[1]}
            for entry in entries:
                # LangGraph's rule: an error, interrupt or resume replaces, any other write stands.
                if entry[0] < 0 or entry[0] not in kept:
                    kept[entry[0]] = entry
            body = to_body([task_path, [kept[index] for index in sorted(kept)]])
            transaction.blobs.update(values.blobs)
            sql.insert(tables.writes, {"thread": thread, **row, "body": body}, replaces=True)

        # Once a step's only task has ended, the next checkpoint follows at once.
        has_ended = is_node_task(task_path) and all(index >= 0 for index, _, _ in entries)
        if is_only_task and has_ended:
            self.writer.defer(key.thread, write)
        else:
            self.writer.commit(key.thread, write)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if config["configurable"].get(WITHOUT_STATE):
            return self._load(_Key.of(config), with_state=False)
        return self._load(_Key.of(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first. Each is loaded when asked for, and no transaction stays open between."""
        query = _NEWEST_FIRST.limit(None if filter else limit)
        for name, value in (config or {}).get("configurable", {}).items():
            if name in _COLUMNS and value is not None:
                query = query.where(_COLUMNS[name] == str(value))
        if before and (before_id := get_checkpoint_id(before)):
            query = query.where(checkpoints.c.id < before_id)
        with self.database.reading() as connection:
            sql, rows = self.database.sql(connection), connection.execute(query).all()
            matching = (row for row in rows if not filter or self._has_metadata(sql, row, filter))
            keys = [_Key(row.name, row.namespace, row.id) for row in islice(matching, limit)]
        for key in keys:
            if found := self._load(key):
                yield found

    def _has_metadata(self, sql: Sql, row: Any, wanted: dict[str, Any]) -> bool:
        metadata = ValueReader(sql, row.family, self.serde).load(from_body(row.body)[2])
        return all(metadata.get(key) == value for key, value in wanted.items())

    def _load(self, key: _Key, *, with_state: bool = True) -> CheckpointTuple | None:
        self.writer.commit_deferred(key.thread)
        id_condition, ids = ("AND c.id = ?", [key.id]) if key.id else ("", [])
        with self.database.reading_directly() as sql:
            found = sql.rows(_LATEST.format(id_condition), key.thread, key.namespace, *ids)
            if not found:
                return None
            thread, family, escaped_id, body, has_writes = found[0]
            checkpoint_id = unescape_name(escaped_id)
            tasks = sql.rows(_WRITES, thread, key.namespace, checkpoint_id) if has_writes else []
            values = ValueReader(sql, family, self.serde)
            parent_id, header, metadata, channels = from_body(body)
            checkpoint = values.load(header)
            checkpoint["id"] = checkpoint_id
            channels = {k: v for k, v in channels.items() if with_state or not is_state_channel(k)}
            checkpoint["channel_values"] = {k: values.load(v) for k, v in channels.items()}
            self._follow_loaded(key, channels, checkpoint["channel_values"])
            return CheckpointTuple(
                config=key.config(checkpoint_id),
                checkpoint=checkpoint,
                metadata=values.load(metadata),
                parent_config=key.config(parent_id) if parent_id else None,
                pending_writes=_pending_writes(values, tasks),
            )

    def _follow_loaded(
        self, key: _Key, references: dict[str, Reference], values: dict[str, Any]
    ) -> None:
        """Spare a run that goes on from the last put the encoding of all that it has loaded."""
        if not lease_on(self.locks, key.thread):
            return  # A reader's copies are never put.
        with self._mutex:
            last = self._last_puts.get((key.thread, key.namespace), _LastPut())
            for name, reference in references.items():
                if last.references.get(name) == reference:
                    last.lists[name].follow_loaded(reference, values[name])

    def _drop_cache(self, thread: str) -> None:
        with self._mutex:
            for key in [key for key in self._last_puts if key[0] == thread]:
                del self._last_puts[key]


def _pending_writes(values: ValueReader, rows: list[Any]) -> list[tuple[str, str, Any]]:
    """Load the writes of a checkpoint's tasks, in the order of the tasks' paths and ids."""
    tasks = []
    for task_id, body in rows:
        path, entries = from_body(body)
        tasks.append((path, unescape_name(task_id), entries))
    return [
        (task_id, channel, values.load(reference))
        for _, task_id, entries in sorted(tasks)
        for _, channel, reference in entries
    ]
