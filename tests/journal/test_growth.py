"""Queries that must stay cheap in a journal with many threads."""

import sqlalchemy as sa

from thinkact import open_journal
from thinkact.journal.requests import NewRequest
from thinkact.journal.tables import threads


def test_counting_open_requests_visits_no_old_thread(path):
    with open_journal(path) as journal:
        for thread in ("ann:t", "ann:t", "bob:t"):
            journal.requests.add(NewRequest(thread, {}))
        with journal.database.writing() as connection:
            names = [{"name": f"ann:{number}"} for number in range(1000)]
            connection.execute(threads.insert().values(family=0, generation=0, updated=0), names)
        steps = []

        @sa.event.listens_for(journal.database.engine, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 1)

        assert journal.requests.count_open("ann:") == 2
        assert 0 < len(steps) < 1000
        assert journal.requests.count_open() == 3


def test_postgres_does_not_compile_queries(postgres, empty_postgres_journal):
    with open_journal(postgres.new_database(copy_of=empty_postgres_journal)) as journal:
        assert journal.database.scalar(sa.text("SHOW jit")) == "off"
