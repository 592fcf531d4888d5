"""Telling which of many threads have changed, in one query and without loading any."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from thinkact.journal.blobs import from_body
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.requests import Draft
from thinkact.journal.tables import IS_HELD, escape_name, requests, threads

_IS_OPEN = requests.c.thread == threads.c.id, requests.c.outcome.is_(None)
_HAS_WORK = sa.exists().where(*_IS_OPEN, ~IS_HELD)
_DRAFT = (
    sa.select(requests.c.draft)
    .where(*_IS_OPEN, requests.c.draft.is_not(None))
    .order_by(requests.c.id)
    .limit(1)
    .scalar_subquery()
)
# The names are one parameter, since SQLAlchemy takes longer over many than the database does.
_POSTGRES_ROWS = sa.select(threads.c.name, threads.c.updated, _HAS_WORK, _DRAFT).where(
    threads.c.name == sa.any_(sa.bindparam("names", type_=sa.ARRAY(sa.Text)))
)
_NAMES = sa.func.json_each(sa.bindparam("names")).table_valued("key", "value")
_JSON_ROW = sa.func.json_array(_NAMES.c.key, threads.c.updated, _HAS_WORK, sa.func.hex(_DRAFT))
# One value, since SQLite's driver waits for the GIL again at each row.
_SQLITE_ROWS = sa.select(sa.func.json_group_array(_JSON_ROW)).select_from(
    _NAMES.join(threads, threads.c.name == _NAMES.c.value)
)


@dataclass(frozen=True)
class ThreadVersion:
    updated: float | None
    """The time of the latest write, other than of a draft. None if there is no such thread."""
    is_running: bool
    """Whether it is locked, or has a request that is to run."""
    stored_draft: bytes | None
    read_at: float = field(compare=False)
    """By `time.monotonic`, once it had been read."""

    @cached_property
    def draft(self) -> Draft:
        return from_body(self.stored_draft) if self.stored_draft else {}


def read_versions(
    database: Database, locks: ThreadLocks, names: Collection[str]
) -> dict[str, ThreadVersion]:
    rows = dict.fromkeys(names, (None, False, None))
    rows |= {row[0]: row[1:] for row in _read_rows(database, list(names))}
    at_rest = set(locks.free_among([name for name, (_, works, _) in rows.items() if not works]))
    now = time.monotonic()
    return {
        name: ThreadVersion(updated, name not in at_rest, draft, now)
        for name, (updated, _, draft) in rows.items()
    }


def _read_rows(database: Database, names: list[str]) -> Sequence[Any]:
    stored = list(map(escape_name, names))
    if not database.path:
        return database.rows(_POSTGRES_ROWS.params(names=stored))
    rows = json.loads(database.scalar(_SQLITE_ROWS.params(names=json.dumps(stored))))
    return [(names[at], updated, works, bytes.fromhex(draft)) for at, updated, works, draft in rows]
