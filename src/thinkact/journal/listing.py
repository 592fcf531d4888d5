"""Finding threads without loading them."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from thinkact.journal.database import Database
from thinkact.journal.tables import (
    IS_UNSETTLED,
    checkpoints,
    effects,
    requests,
    starts_with,
    threads,
)

HAS_CHECKPOINTS = sa.exists().where(checkpoints.c.thread == threads.c.id)
_HAS_REQUESTS = sa.exists().where(requests.c.thread == threads.c.id)
_MAY_WAIT = threads.c.id.in_(
    sa.select(effects.c.thread).where(
        IS_UNSETTLED, (effects.c.status == "waiting") | effects.c.kind.in_(["write", "undeclared"])
    )
) & ~_HAS_REQUESTS.where(requests.c.outcome.is_(None))


@dataclass(frozen=True)
class ThreadInfo:
    name: str
    updated: datetime
    cursor: str
    is_fork: bool


@dataclass
class Listing:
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
        """`with_accepted` adds those that a server has made and no worker has begun."""
        order = threads.c.updated, threads.c.id
        query = sa.select(threads.c.name, *order, threads.c.origin).where(starts_with(prefix))
        query = query.where(HAS_CHECKPOINTS | _HAS_REQUESTS if with_accepted else HAS_CHECKPOINTS)
        if cursor:
            at, _, number = cursor.partition("-")
            same_moment = (order[0] == float(at)) & (
                order[1] < sa.literal(int(number), sa.BigInteger)
            )
            query = query.where((order[0] < float(at)) | same_moment)
        query = query.where(_MAY_WAIT) if may_wait else query
        with self.database.reading() as connection:
            rows = connection.execute(query.order_by(*(each.desc() for each in order)).limit(limit))
            return [
                ThreadInfo(
                    name, datetime.fromtimestamp(at, UTC), f"{at:.9f}-{number}", bool(origin)
                )
                for name, at, number, origin in rows
            ]

    def unused_since(self, moment: float) -> list[str]:
        query = sa.select(threads.c.name).where(threads.c.updated < moment).order_by(threads.c.id)
        with self.database.reading() as connection:
            return list(connection.scalars(query))

    def count_waiting(self, prefix: str) -> int:
        query = (
            sa.select(sa.func.count()).select_from(threads).where(starts_with(prefix), _MAY_WAIT)
        )
        with self.database.reading() as connection:
            return connection.scalar(query) or 0

    def updated(self, thread: str) -> float | None:
        """Changes with every write to the thread."""
        with self.database.reading() as connection:
            query = sa.select(threads.c.updated).where(threads.c.name == thread)
            moment: float | None = connection.scalar(query)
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
        with self.database.reading() as connection:
            found = [(name, bool(is_origin)) for name, is_origin in connection.execute(query)]
        return sorted(found, key=lambda each: not each[1])
