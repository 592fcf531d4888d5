"""Finding threads without loading them."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from thinkact.journal import tables
from thinkact.journal.database import Database
from thinkact.journal.tables import checkpoints, effects, name_starts_with, requests, threads

_HAS_CHECKPOINTS = sa.exists().where(checkpoints.c.thread == threads.c.id)
_HAS_REQUESTS = sa.exists().where(requests.c.thread == threads.c.id)
_NEEDS_DECISION = (effects.c.status == "waiting") | effects.c.kind.in_(["write", "undeclared"])
_UNDECIDED = sa.select(effects.c.thread).where(tables.IS_UNSETTLED, _NEEDS_DECISION)
_HAS_UPLOADS = sa.exists().where(tables.uploads.c.thread == threads.c.id)
# No worker has counted the interrupts of a thread of format 1, or of one that a program ran.
_MAY_HAVE_INTERRUPTS = sa.case(
    (threads.c.interrupts.is_(None), tables.IS_IN_MID_STEP), else_=threads.c.interrupts > 0
)
_MAY_WAIT = threads.c.id.in_(_UNDECIDED) | _MAY_HAVE_INTERRUPTS


@dataclass(frozen=True)
class ThreadInfo:
    name: str
    updated: datetime
    cursor: str
    is_fork: bool


def parse_cursor(cursor: str) -> tuple[float, int]:
    """The time of a thread's latest write, and its row. Listings are in falling order of these."""
    moment, _, number = cursor.partition("-")
    return float(moment), int(number)


@dataclass
class ThreadListing:
    database: Database

    def recent(
        self,
        limit: int | None = None,
        *,
        prefix: str = "",
        cursor: str | None = None,
        may_wait: bool = False,
        with_accepted: bool = False,
    ) -> list[ThreadInfo]:
        """List threads, newest first. `with_accepted` adds those that no worker has begun."""
        columns = threads.c
        query = sa.select(columns.name, columns.updated, columns.id, columns.origin)
        query = query.where(name_starts_with(prefix), _MAY_WAIT if may_wait else sa.true())
        has_anything = _HAS_CHECKPOINTS | _HAS_REQUESTS | _HAS_UPLOADS
        query = query.where(has_anything if with_accepted else _HAS_CHECKPOINTS)
        if cursor:
            moment, number = parse_cursor(cursor)
            is_older = columns.id < sa.literal(number, sa.BigInteger)
            same_moment = (columns.updated == moment) & is_older
            query = query.where((columns.updated < moment) | same_moment)
        query = query.order_by(columns.updated.desc(), columns.id.desc()).limit(limit)
        return [
            ThreadInfo(name, datetime.fromtimestamp(at, UTC), f"{at:.9f}-{number}", bool(origin))
            for name, at, number, origin in self.database.rows(query)
        ]

    def in_mid_step(self, prefix: str) -> set[str]:
        query = sa.select(threads.c.name).where(name_starts_with(prefix), tables.IS_IN_MID_STEP)
        return {row.name for row in self.database.rows(query)}

    def unused_since(self, moment: float) -> list[str]:
        query = sa.select(threads.c.name).where(threads.c.updated < moment).order_by(threads.c.id)
        return [row.name for row in self.database.rows(query)]

    def updated(self, thread: str) -> float | None:
        """The time of the latest write to the thread."""
        query = sa.select(threads.c.updated).where(threads.c.name == thread)
        moment: float | None = self.database.scalar(query)
        return moment

    def kin(self, thread: str) -> list[tuple[str, bool]]:
        """The rest of its family, each with whether it is this one's origin, which comes first."""
        own = threads.alias()
        query = (
            sa.select(threads.c.name, threads.c.id == own.c.origin)
            .join(own, (own.c.family == threads.c.family) & (own.c.id != threads.c.id))
            .where(own.c.name == thread)
            .order_by(threads.c.id.desc())
        )
        found = [(name, bool(is_origin)) for name, is_origin in self.database.rows(query)]
        return sorted(found, key=lambda relative: not relative[1])
