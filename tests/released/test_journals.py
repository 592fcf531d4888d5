"""A journal that the release wrote opens whole, and each of its threads goes on to its end."""

import itertools
import os
import re
import shutil
import signal

import pytest
import sqlalchemy as sa

from tests.released.contents import connected, rows_of, schema_of
from tests.released.stories import ACCEPTED, SEND, STORIES, SUMMARY, Step, resume
from tests.released.world import THREADS, read_routes
from tests.support.processes import exit_code_of
from thinkact import open_journal
from thinkact.journal import tables
from thinkact.testing import call

CHANGES = ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE")
# Every key that the release stores in a message, but for what a provider's own client adds.
METADATA = {
    "additional_kwargs": {"echo", "outline", "planned_tools", "reasoning_content"},
    "response_metadata": {
        *("edited_arguments", "finish_reason", "full_text", "given_addresses", "model_name"),
        *("nested", "outcome", "pattern", "thinkact", "token_scale", "view", "written_by"),
    },
}


@pytest.fixture(scope="module")
def shared(restored):
    with restored() as world:
        yield world


@pytest.fixture
def world(shared, thinkact):
    """Tests share its journal, and each goes on with a thread of its own."""
    shutil.copy(shared.folder / "own_tools.py", ".")
    shared.new_effects()
    shared.requests.clear()
    return shared


def without_port(value):
    """The stand-in's address is also inside compressed spans, where a dump has no mark for it."""
    return re.sub(r"(?<=127\.0\.0\.1:)\d+", "", value) if isinstance(value, str) else value


def differences(old, new, path=""):
    """Where `new` lacks or has changed something of `old`. A dict may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key, "(missing)"), f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}/{position}")
    elif without_port(old) != without_port(new):
        yield f"{path} was {old!r:.200} and is {new!r:.200}"


def test_the_journal_holds_every_kind_of_metadata(untouched):
    threads = untouched.recorded["threads"].values()
    messages = [message["data"] for thread in threads for message in thread["export"]["messages"]]
    for place, keys in METADATA.items():
        assert {key for message in messages for key in message[place]} == keys


@pytest.mark.parametrize("thread", THREADS)
def test_a_thread_opens_whole(untouched, thread):
    assert not list(differences(untouched.recorded["threads"][thread], untouched.read(thread)))


@pytest.mark.parametrize("thread", STORIES)
def test_a_thread_goes_on_by_its_stored_settings_and_has_each_effect_once(world, thread):
    story = STORIES[thread]
    # Only `resume` and `fork` take the stored settings. `run` takes its own.
    flags = {"run": [*story.flags, "--base-url", world.url], "resume": []}
    *pauses, last = (world.take(thread, step, *flags[step.command[0]]) for step in story.ended)
    assert [result["status"] for result in pauses] == ["paused"] * len(pauses)
    assert (last["status"], last["answer"]) == ("answered", story.answer)
    assert world.recorded["effects"][thread] + world.new_effects() == story.effects
    before = world.recorded["threads"][thread]["export"]["messages"]
    after = world.command("threads", "export", thread).json["messages"]
    assert {old["data"]["id"] for old in before} <= {new["data"]["id"] for new in after}


def test_a_compacted_thread_is_shown_to_the_model_by_its_stored_summary(restored, thinkact):
    with restored() as world:
        world.take("compacted", *STORIES["compacted"].ended)
    [request] = world.requests
    assert SUMMARY in str(request)
    assert "Shelf 0" not in str(request)


def test_a_new_fork_knows_the_write_that_the_release_made(world):
    result = world.take("new-fork", Step(["fork", "answered", "--at", "0"], (SEND,)))
    assert [waiting["reason"] for waiting in result["pending"]] == ["repeat"]
    assert not world.new_effects()


def test_an_idempotent_call_that_was_cut_off_runs_again_under_the_same_key(world):
    assert world.take("booking", resume("Done."))["answer"] == "Done."
    [booked] = world.recorded["effects"]["booking"]
    assert world.new_effects() == [booked]


def test_a_server_tells_the_same_and_does_what_the_release_accepted(restored):
    with restored() as world:
        world.script = [call("book", room="attic"), "Booked.", "That is all.", "Done."]
        with world.server() as server:
            assert not list(differences(world.recorded["routes"], read_routes(server)))
            for message, key in ACCEPTED:
                server.post("accepted/runs", {"message": message}, headers={"Idempotency-Key": key})
            assert server.at_rest("accepted")["answer"] == "That is all."
            history = server.get("accepted/history")["items"]
            asked = [message["text"] for message in history if message["role"] == "user"]
            assert asked == [message for message, _ in ACCEPTED]
            assert len(world.new_effects()) == 1

            inbox = world.recorded["routes"]["inbox"]["items"]
            [waiting] = [item for item in inbox if item["thread"] == "served"]
            decision = {"type": "approve", "question": waiting["question"]}
            server.post("served/decisions", {"decisions": {waiting["call_id"]: decision}})
            assert server.at_rest("served")["answer"] == "Done."
            assert world.new_effects() == ["sent to ann"]


def test_a_migrated_journal_has_the_schema_of_a_new_one_and_of_the_code(untouched, new_location):
    fresh, declared = (new_location(untouched.database) for _ in range(2))
    for location in (untouched.journal, fresh):
        open_journal(location).close()
    with connected(declared) as connection:
        tables.metadata.create_all(connection)
    migrated = schema_of(untouched.journal)
    assert migrated == schema_of(fresh)
    del migrated[tables.VERSION_TABLE]
    assert migrated == schema_of(declared)


def migrate_and_die(location, statements, has_committed):
    """Die after that many changes, or if there are fewer, just after the commit."""
    count = itertools.count(1)

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def die(connection, cursor, statement, *_):
        if statement.split()[0] in CHANGES and next(count) == statements:
            os.kill(os.getpid(), signal.SIGKILL)

    with open_journal(location):
        has_committed.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_migration_that_is_killed_after_any_statement_loses_nothing(restored):
    with restored() as world:
        journal, has_committed = world.journal, world.folder / "committed"
        schema = schema_of(journal)
        rows = rows_of(journal, schema)
        for statements in itertools.count(1):
            code = exit_code_of(migrate_and_die, journal, statements, has_committed)
            assert code == -signal.SIGKILL
            if has_committed.exists():
                break
            # Not each time, so that the next migration also meets what a kill has left behind.
            if statements % 5 == 0:
                assert (schema_of(journal), rows_of(journal, schema)) == (schema, rows)
        assert statements > 20
        for thread in ("answered", "served", "accepted"):
            assert not list(differences(world.recorded["threads"][thread], world.read(thread)))
        assert rows_of(journal, schema) == rows | {tables.VERSION_TABLE: {(tables.FORMAT,)}}
