"""`JournalStore`: LangGraph's store, for what outlasts a thread."""

import hashlib
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa
from langchain_core.utils.iter import batch_iterate
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    validate_op_namespace,
)
from sqlalchemy.dialects import postgresql, sqlite

from thinkact.flow import finish_in_thread
from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.database import Database
from thinkact.journal.store_matching import fits_filter, fits_path, searched_text
from thinkact.journal.tables import items
from thinkact.words import relevance

Namespace = tuple[str, ...]

# As in LangGraph's InMemoryStore: a namespace's items together, and the oldest first.
_ORDER = sa.func.min(items.c.id).over(partition_by=items.c.namespace), items.c.id
_BATCH = 500


@dataclass(eq=False)
class JournalStore(BaseStore):
    """It needs no embedding model: `search` ranks by the words of its `query`."""

    database: Database
    serde: SerializerProtocol

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The reads see the store as it was before the batch. The puts are one transaction."""
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        puts = {_digest(op): op for op in ops if isinstance(op, PutOp)}
        results: list[Result] = [None] * len(ops)
        if not all(isinstance(op, PutOp) for op in ops):
            with self.database.reading() as connection:
                results = [self._read(connection, op) for op in ops]
        if puts:
            self._write(puts)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await finish_in_thread(self.batch, ops)

    def _read(self, connection: sa.Connection, op: Op) -> Result:
        if isinstance(op, GetOp):
            row = connection.execute(items.select().where(items.c.digest == _digest(op))).first()
            return Item(**self._unpack(row)[0]) if row else None
        if isinstance(op, SearchOp):
            return self._search(connection, op)
        if isinstance(op, ListNamespacesOp):
            return _list_namespaces(connection, op)
        if isinstance(op, PutOp):
            return None
        raise ValueError(f"Unknown operation type: {type(op)}")

    def _search(self, connection: sa.Connection, op: SearchOp) -> list[SearchItem]:
        """It holds the ids of the items under the prefix, but only a few of their values."""
        query = sa.select(items.c.id).where(*_is_under(op.namespace_prefix)).order_by(*_ORDER)
        end = min(op.offset + op.limit, sys.maxsize) if min(op.offset, op.limit) >= 0 else None
        ids = connection.scalars(query if op.filter or op.query else query.limit(end)).all()
        if op.filter:
            fitting = (
                row.id
                for row in _rows(connection, ids)
                if fits_filter(self._unpack(row)[0]["value"], op.filter)
            )
            ids = list(islice(fitting, None if op.query else end))
        scores: dict[int, float] = {}
        if op.query:
            unpacked = map(self._unpack, _rows(connection, ids))
            texts = (searched_text(fields["value"], paths) for fields, paths in unpacked)
            scores = dict(zip(ids, relevance(op.query, texts), strict=True))
            ids = sorted(ids, key=scores.__getitem__, reverse=True)
        page = _rows(connection, ids[op.offset : op.offset + op.limit])
        return [SearchItem(**self._unpack(row)[0], score=scores.get(row.id)) for row in page]

    def _unpack(self, row: Any) -> tuple[dict[str, Any], Any]:
        """An item's fields, and the `index` that it was put with."""
        kind, data, paths = from_body(row.body)
        fields = {
            "namespace": _labels(row.namespace),
            "key": row.key,
            "value": self.serde.loads_typed((kind, data)),
            "created_at": datetime.fromtimestamp(row.created, UTC),
            "updated_at": datetime.fromtimestamp(row.updated, UTC),
        }
        return fields, paths

    def _write(self, puts: dict[bytes, PutOp]) -> None:
        statements, has_deleted = list(self._statements(puts)), False
        with self.database.writing() as connection:
            if len(statements) > 1 and not self.database.path:
                # Two batches could otherwise each wait for a row that the other holds.
                connection.exec_driver_sql(f"LOCK TABLE {items.name} IN SHARE ROW EXCLUSIVE MODE")
            for statement in statements:
                count = connection.execute(statement).rowcount
                has_deleted |= isinstance(statement, sa.Delete) and count > 0
        if has_deleted:
            self.database.truncate_wal(wait=True)

    def _statements(self, puts: dict[bytes, PutOp]) -> Iterator[sa.Executable]:
        now = time.time()
        for digest, op in puts.items():
            if op.ttl is not None:
                raise NotImplementedError("TTL is not supported by the journal. Set ttl=None.")
            if op.value is None:
                yield items.delete().where(items.c.digest == digest)
                continue
            body = to_body([*self.serde.dumps_typed(dict(op.value)), op.index])
            row = {"digest": digest, "namespace": _joined(op.namespace), "key": op.key}
            changes = {"body": body, "updated": now}
            insert: Any = sqlite.insert(items) if self.database.path else postgresql.insert(items)
            insert = insert.values(**row, **changes, created=now)
            yield insert.on_conflict_do_update(index_elements=["digest"], set_=changes)


def _rows(connection: sa.Connection, ids: Sequence[int]) -> Iterator[Any]:
    """The items with these ids, in that order, read a few at a time."""
    for part in batch_iterate(_BATCH, ids):
        rows = connection.execute(items.select().where(items.c.id.in_(part)))
        by_id = {row.id: row for row in rows}
        yield from (by_id[item_id] for item_id in part)


def _list_namespaces(connection: sa.Connection, op: ListNamespacesOp) -> list[Namespace]:
    stored = map(_labels, connection.scalars(sa.select(items.c.namespace).distinct()).all())
    conditions = op.match_conditions or ()
    found = {
        namespace[: op.max_depth]
        for namespace in stored
        if all(fits_path(namespace, condition) for condition in conditions)
    }
    return sorted(found)[op.offset : op.offset + op.limit]


def _joined(namespace: Sequence[str]) -> str:
    """LangGraph allows no full stop in a label, so this is never ambiguous."""
    return "".join(f"{label}." for label in namespace)


def _labels(joined: str) -> Namespace:
    return tuple(joined.split(".")[:-1])


def _is_under(prefix: Namespace) -> list[sa.ColumnElement[bool]]:
    """As a range, since LIKE ignores case in SQLite. A slash is the character after a full stop."""
    start = _joined(prefix)
    return [items.c.namespace >= start, items.c.namespace < f"{start[:-1]}/"] if prefix else []


def _digest(op: GetOp | PutOp) -> bytes:
    name = f"{_joined(op.namespace)}\0{op.key}"
    return hashlib.sha256(name.encode(errors="surrogatepass")).digest()
