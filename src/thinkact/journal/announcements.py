"""Which waiting calls the webhook has announced. Servers take turns through these rows."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from langchain_core.utils.iter import batch_iterate

from thinkact.journal.database import Database
from thinkact.journal.tables import announcements, id_of_thread, threads

_BATCH = 1000


@dataclass
class Announcements:
    database: Database

    def due_times(self, names: Sequence[str]) -> dict[tuple[str, str], float | None]:
        """By thread and question: when it may be tried next, or None if it has been delivered."""
        query = sa.select(threads.c.name, *announcements.c["question", "due"])
        query = query.join_from(announcements, threads, threads.c.id == announcements.c.thread)
        return {
            (row.name, row.question): row.due
            for part in batch_iterate(_BATCH, names)
            for row in self.database.rows(query.where(threads.c.name.in_(part)))
        }

    def claim(self, thread: str, questions: Collection[str], seconds: float) -> dict[str, int]:
        """Take those that are due, and keep other servers off them for `seconds`.

        Returns which attempt this is for each.
        """
        now = time.time()
        with self.database.writing() as connection:
            row = sa.select(threads.c.id).where(threads.c.name == thread).with_for_update()
            if (thread_id := connection.scalar(row)) is None:
                return {}
            new = [{"thread": thread_id, "question": q, "attempts": 0, "due": 0} for q in questions]
            self.database.sql(connection).insert(announcements, *new)
            change = (
                announcements.update()
                .where(_in_thread(thread), announcements.c.question.in_(questions))
                .where(announcements.c.due <= now)
                .values(due=now + seconds, attempts=announcements.c.attempts + 1)
                .returning(announcements.c.question, announcements.c.attempts)
            )
            return {row.question: row.attempts for row in connection.execute(change)}

    def set_due(self, thread: str, questions: Collection[str], due: float | None) -> None:
        chosen = _in_thread(thread), announcements.c.question.in_(questions)
        change = announcements.update().where(*chosen, announcements.c.due.is_not(None))
        with self.database.writing() as connection:
            connection.execute(change.values(due=due))


def _in_thread(thread: str) -> sa.ColumnElement[bool]:
    return announcements.c.thread == id_of_thread(thread)
