"""Which waiting calls the webhook has announced. Servers take turns through these rows."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from thinkact.journal.database import Database
from thinkact.journal.tables import announcements, id_of_thread, threads


@dataclass
class Announcements:
    database: Database

    def due_times(self, thread: str) -> dict[str, float | None]:
        """By question: when it may be tried next, or None if it has been delivered."""
        query = sa.select(announcements.c.question, announcements.c.due).where(_in_thread(thread))
        return {row.question: row.due for row in self.database.rows(query)}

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
