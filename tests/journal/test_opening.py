"""Formats, and files and servers that are not what they should be."""

import random
import resource
import sqlite3
import sys
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tests.journal.graphs import echo, texts
from tests.support.modes import on, says
from tests.support.postgres import free_port
from tests.support.processes import CONTEXT, exit_code_of, started
from thinkact import JournalError, SetupError, create_agent, durable, open_journal, tool
from thinkact.journal import engines, tables
from thinkact.testing import ScriptedModel, call


def change(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.fixture
def used(path):
    with open_journal(path) as journal:
        for number in range(20):
            echo(journal).invoke(says(random.Random(number).randbytes(500).hex()), on("t"))
    return path


def test_the_migrations_make_the_tables_that_the_code_uses(journal):
    options = {"version_table": tables.VERSION_TABLE}
    with journal.database.reading() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.FORMAT
    scripts = ScriptDirectory(tables.__file__.replace("tables.py", "migrations"))
    assert scripts.get_heads() == [tables.FORMAT]


def test_a_newer_format_is_refused_also_by_a_journal_that_is_open(journal, journal_location):
    graph = durable(echo(journal))
    graph.invoke(says("Hello"), on("t"))
    with journal.database.writing() as connection:
        connection.execute(sa.text("UPDATE thinkact_version SET version_num = '99'"))
    with pytest.raises(JournalError, match=r"format 99.*Upgrade thinkact"):
        open_journal(journal_location)
    with pytest.raises(JournalError, match="format 99"):
        graph.invoke(says("Again"), on("t"))
    assert len(texts(graph, on("t"))) == 2
    assert not journal.locks.is_held("t")


@pytest.mark.parametrize("content", [b"\n", b"my notes\n", b"name,email\n" * 500, None])
def test_a_foreign_file_is_left_as_it_is(path, content):
    if content:
        path.write_bytes(content)
    else:
        change(path, "CREATE TABLE checkpoints (id)")
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(JournalError, match=r"not a thinkact journal.*Choose another path"):
        open_journal(path)
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(path.parent.iterdir()) == [path]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:40_000])


def overwritten(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xaa" * 20_000 + data[28_192:])


@pytest.mark.parametrize(
    "damage",
    [
        cut_short,
        overwritten,
        "DELETE FROM thinkact_version",
        "DROP TABLE thinkact_blobs",
        "DELETE FROM thinkact_blobs WHERE rowid = 5",
        "UPDATE thinkact_blobs SET body = substr(body, 1, length(body) - 1)",
        "UPDATE thinkact_checkpoints SET body = x'00'",
    ],
)
def test_a_damaged_file_is_named_and_not_written_to(used, damage):
    damage(used) if callable(damage) else change(used, damage)
    before = used.read_bytes()
    with pytest.raises(JournalError, match=r"is damaged.*backup"), open_journal(used) as journal:
        list(journal.list(on("t")))
    assert used.read_bytes() == before


def test_once_damage_is_seen_nothing_more_is_written(used):
    change(used, "DELETE FROM thinkact_blobs")
    with open_journal(used) as journal:
        for thread in ("t", "another"):
            with pytest.raises(JournalError, match="is damaged"):
                durable(echo(journal)).invoke(says("Hello"), on(thread))
        assert journal.get_tuple(on("another")) is None


@pytest.mark.parametrize(
    "location", ["", ":memory:", "mysql://me:hunter2@db/x", "postgresql://a:b:c"]
)
def test_a_location_of_another_kind_is_refused(location):
    with pytest.raises(SetupError, match="postgresql://") as caught:
        open_journal(location)
    assert "hunter2" not in str(caught.value)


def test_a_folder_or_a_path_under_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for location in (tmp_path, tmp_path / "file" / "journal.db"):
        with pytest.raises(JournalError, match="path"):
            open_journal(location)


def test_a_server_that_is_down_is_named_without_its_password():
    with pytest.raises(JournalError, match="that the server is running") as caught:
        open_journal(f"postgresql://me:hunter2@127.0.0.1:{free_port()}/journal")
    assert "hunter2" not in str(caught.value)


def test_postgres_may_hold_other_tables_and_be_restarted(postgres, postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE checkpoints (id int)")
    with open_journal(postgres_url) as journal:
        graph = durable(echo(journal))
        graph.invoke(says("Before"), on("t"))
        postgres.stop()
        try:
            with pytest.raises(JournalError, match="that the server is running"):
                graph.get_state(on("t"))
            with pytest.raises(JournalError, match="that the server is running"):
                graph.invoke(says("Meanwhile"), on("t"))
        finally:
            postgres.start()
        graph.invoke(says("After"), on("t"))
        assert texts(graph, on("t"))[::2] == ["Before", "After"]


def open_and_write(location, barrier, thread):
    barrier.wait()
    with open_journal(location) as journal:
        echo(journal).invoke(says("Hello"), on(thread))


def test_processes_can_make_one_journal_at_the_same_moment(unused_location):
    barrier = CONTEXT.Barrier(4)
    with ExitStack() as stack:
        processes = [
            stack.enter_context(started(open_and_write, unused_location, barrier, thread))
            for thread in "abcd"
        ]
        for process in processes:
            process.join()
    with open_journal(unused_location) as journal:
        assert sorted(thread.name for thread in journal.listing.recent()) == list("abcd")


def agent_that_pays(journal, receipts, steps, after_paying=lambda: None):
    @tool(effect="write")
    def pay() -> str:
        with receipts.open("a") as file:
            file.write("paid\n")
        after_paying()
        return "Paid."

    return create_agent(ScriptedModel(steps), [pay], checkpointer=journal)


def run_out_of_space(path, receipts, moment):
    def fill_the_disk(*_):
        # From here on the system refuses any write beyond a file's first bytes.
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        return call("pay")

    with open_journal(path) as journal:
        step = fill_the_disk if moment == "before" else call("pay")
        agent = agent_that_pays(journal, receipts, [step], fill_the_disk)
        with pytest.raises(JournalError, match="the disk is full"):
            agent.invoke(says("Pay."), on("pays"))
    sys.exit(42)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_full_disk_stops_the_run_and_loses_nothing(used, tmp_path, moment):
    receipts = tmp_path / "receipts"
    assert exit_code_of(run_out_of_space, used, receipts, moment) == 42
    assert receipts.exists() == (moment == "after")
    with open_journal(used) as journal:
        assert len(texts(echo(journal), on("t"))) == 40
        state = agent_that_pays(journal, receipts, [call("pay"), "Done."]).invoke(None, on("pays"))
    assert receipts.read_text() == "paid\n"
    reasons = [pause.value["reason"] for pause in state.get("__interrupt__", ())]
    assert reasons == ([] if moment == "before" else ["unknown_outcome"])


@pytest.mark.parametrize(
    "location",
    [
        "host=127.0.0.1 user=ann password=hunter2",
        "postgres:/ann:hunter2@127.0.0.1/shop",
        "postgresql://ann:a@hunter2@127.0.0.1/shop",
        "postgresql://ann:a@127.0.0.1/hunter2@127.0.0.1/shop",
    ],
)
def test_a_misspelt_url_makes_no_file_and_shows_no_password(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sa, "create_engine", None)  # Nothing may be connected to.
    with pytest.raises(SetupError, match="Write it as") as refused:
        open_journal(location)
    assert "hunter2" not in str(refused.value)
    assert not list(tmp_path.glob("*hunter2*")) + list(tmp_path.glob("postgres*"))


def test_a_databases_name_may_hold_an_at_sign():
    engine = engines.postgres_engine("postgresql://ann:secret@127.0.0.1/shop@2026")
    assert engine.url.database == "shop@2026"
