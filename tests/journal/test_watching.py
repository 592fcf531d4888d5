"""Streams on one journal follow what is written through another, as by another process.

Unless a test turns the slow poll on, an event can only have come by a notification.
"""

import asyncio
import os
import threading
import time
from collections import Counter
from contextlib import ExitStack

import psycopg
import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.postgres import find_pgbouncer
from tests.support.processes import started
from tests.support.serving import until
from thinkact import JournalError, open_journal
from thinkact.journal import watcher
from thinkact.journal.requests import NewRequest
from thinkact.runs import snapshots
from thinkact.runs.drafts import DraftWriter
from thinkact.runs.events import follow

on_postgres = pytest.mark.parametrize("journal_location", ["postgres"], indirect=True)


@pytest.fixture(autouse=True)
def no_poll(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 3600)


@pytest.fixture
def poll(no_poll, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.05)


@pytest.fixture
def other(journal_location):
    with open_journal(journal_location) as opened:
        yield opened


@pytest.fixture
def loads(monkeypatch):
    """How often streams have loaded each thread."""
    counts, read = Counter(), snapshots.read_thread_state

    def counted(journal, thread):
        counts[thread] += 1
        return read(journal, thread)

    monkeypatch.setattr(snapshots, "read_thread_state", counted)
    return counts


def say(journal, thread, text):
    builder = StateGraph(MessagesState).add_node("say", lambda _: {}).add_edge(START, "say")
    config = {"configurable": {"thread_id": thread}}
    builder.compile(journal).update_state(config, {"messages": [AIMessage(text)]}, "say")


def begin(journal, thread):
    lease = journal.locks.try_lock(thread)
    say(journal, thread, "First.")
    return lease


async def heard(stream):
    event = await asyncio.wait_for(anext(stream), 30)
    return event.data["status" if event.kind == "status" else "text"]


async def opened(journal, thread):
    stream = follow(journal, thread)
    assert [await heard(stream), await heard(stream)] == ["First.", "running"]
    return stream


async def follow_to_the_end(journal, other, thread):
    lease = begin(other, thread)
    stream = await opened(journal, thread)
    for text in ("Second.", "Third."):
        say(other, thread, text)
        assert await heard(stream) == text
    lease.release()  # It writes nothing.
    assert await heard(stream) == "answered"
    assert await anext(stream, None) is None


def test_writes_and_the_release_of_a_lock_arrive_whatever_the_name(journal, other):
    for thread in ("t", "'\"\\0041 %s ? \0\ud800", "𝄞" * 512):
        asyncio.run(follow_to_the_end(journal, other, thread))


def test_they_arrive_through_pgbouncer(postgres, postgres_url):
    if not find_pgbouncer():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    with ExitStack() as stack:
        url = stack.enter_context(postgres.pooled(postgres_url, "session"))
        journal, other = (stack.enter_context(open_journal(url)) for _ in "12")
        asyncio.run(follow_to_the_end(journal, other, "t"))


def test_a_write_loads_its_thread_once_for_all_streams_and_a_token_not_at_all(
    journal, other, loads
):
    async def main():
        for thread in ("busy", "idle"):
            request = other.requests.add(NewRequest(thread, {}))
            other.requests.begin(request)
            say(other, thread, "First.")
        busy = [await opened(journal, "busy") for _ in range(5)]
        idle = asyncio.create_task(heard(await opened(journal, "idle")))
        drafts = DraftWriter(other.requests)
        saving = asyncio.create_task(drafts.keep_saving())
        request = other.requests.open_in("busy")[0]
        request.attempts = 0  # As it was before it began.
        for token in ("Sec", "ond"):
            drafts.add_chunk(request, AIMessageChunk(token, id="reply"))
            assert await asyncio.gather(*map(heard, busy)) == [token] * 5
        assert loads == {"busy": 1, "idle": 1}
        say(other, "busy", "Second.")
        assert await asyncio.gather(*map(heard, busy)) == ["Second."] * 5
        assert loads["busy"] <= 3  # `say` commits twice.
        assert loads["idle"] == 1
        assert not idle.done()
        saving.cancel()

    asyncio.run(main())


def test_a_new_stream_does_not_get_the_end_that_an_older_one_saw(journal, other):
    async def main():
        begin(other, "t").release()
        older = follow(journal, "t")
        assert await heard(older) == "First."
        other.requests.add(NewRequest("t", {}))
        await opened(journal, "t")
        assert await heard(older) == "answered"

    asyncio.run(main())


def test_the_poll_makes_up_for_lost_notifications(journal, other, poll, monkeypatch):
    listen = watcher.listen
    monkeypatch.setattr(watcher, "listen", lambda database, _, stop: listen(database, id, stop))
    asyncio.run(follow_to_the_end(journal, other, "t"))


def hold_until_killed(location):
    begin(open_journal(location), "t")
    time.sleep(60)


def test_a_stream_ends_when_the_runs_process_dies(journal, journal_location, poll):
    async def main():
        stream = await opened(journal, "t")
        process.kill()
        assert await heard(stream) == "answered"

    with started(hold_until_killed, journal_location) as process:
        until(lambda: journal.get_tuple({"configurable": {"thread_id": "t"}}))
        asyncio.run(main())


def drop_connections(postgres, url, *, allow_new):
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allow_new}")
        end = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = %s"
        connection.execute(end, [name])


@on_postgres
def test_it_listens_again_after_its_connection_is_dropped(
    journal, other, postgres, journal_location
):
    async def main():
        other.requests.add(NewRequest("t", {}))
        say(other, "t", "First.")
        stream = await opened(journal, "t")
        say(other, "t", "While it listens.")
        assert await heard(stream) == "While it listens."
        drop_connections(postgres, journal_location, allow_new=True)
        for text in ("While it is away.", "When it is back."):
            say(other, "t", text)
            assert await heard(stream) == text

    asyncio.run(main())


@on_postgres
def test_a_stream_fails_if_the_database_stays_away(
    journal, postgres, journal_location, poll, monkeypatch
):
    async def main():
        begin(journal, "t")
        stream = await opened(journal, "t")
        drop_connections(postgres, journal_location, allow_new=False)
        with pytest.raises(JournalError, match="server is running"):
            await heard(stream)

    monkeypatch.setattr(watcher, "OUTAGE_SECONDS", 0)
    asyncio.run(main())


def test_nothing_runs_without_streams_and_the_next_one_starts_it_again(journal, other, poll):
    before = set(threading.enumerate())
    for thread in ("one", "two"):
        asyncio.run(follow_to_the_end(journal, other, thread))
        until(lambda: set(threading.enumerate()) <= before)
        assert journal.database.engine.pool.checkedout() == 0
