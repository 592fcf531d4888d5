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
from thinkact.journal.tables import IS_HELD, requests, threads, unescape_name

_IS_OPEN = requests.c.thread == threads.c.id, requests.c.outcome.is_(None)
_HAS_WORK = sa.exists().where(*_IS_OPEN, ~IS_HELD)
_DRAFT = (
    sa.select(requests.c.draft)
    .where(*_IS_OPEN, requests.c.draft.is_not(None))
    .order_by(requests.c.id)
    .limit(1)
    .scalar_subquery()
)
_COLUMNS = threads.c.name, threads.c.updated, _HAS_WORK
_IS_NAMED = threads.c.name.in_(sa.bindparam("names", expanding=True))
_ROWS = sa.select(*_COLUMNS, _DRAFT).where(_IS_NAMED)
_ROWS_AS_JSON = sa.select(
    sa.func.json_group_array(sa.func.json_array(*_COLUMNS, sa.func.hex(_DRAFT)))
).where(_IS_NAMED)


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
    with database.reading() as connection:
        if not database.path:
            return connection.execute(_ROWS, {"names": names}).all()
        # As one value, since SQLite's driver waits for the GIL again at each row.
        rows = json.loads(connection.execute(_ROWS_AS_JSON, {"names": names}).scalar_one())
    return [
        (unescape_name(name), updated, has_work, bytes.fromhex(draft))
        for name, updated, has_work, draft in rows
    ]
