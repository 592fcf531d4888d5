"""Uploads beside an agent's other sources and tools, and in the journal, without HTTP."""

import gc
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from langchain_core.tools import ToolException

from tests.support.command import run_command
from thinkact import create_agent, flow, open_journal
from thinkact.errors import SetupError
from thinkact.journal.tables import upload_contents
from thinkact.runs.agent_tools import tools_by_name
from thinkact.runs.build import build_agent
from thinkact.runs.runner import Runner
from thinkact.runs.settings import Settings
from thinkact.runs.uploads import cache, limits
from thinkact.runs.uploads.agents import agent_for, recipe_of, with_uploads
from thinkact.runs.uploads.limits import TooLarge, UnsupportedFile
from thinkact.runs.uploads.user_files import UserFiles
from thinkact.runs.user_threads import UserThreads
from thinkact.testing import ScriptedModel, call
from thinkact.tools.sql.scratch import ScratchFolder, remove_abandoned_folders

SALES = b"region,amount\nNorth,10\nSouth,32\n"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def journal(tmp_path):
    with open_journal(tmp_path / "journal.db") as opened:
        yield opened


def files_of(journal, thread="t", agent=None, user=None, **settings):
    agent = agent or build_agent(Settings(**settings), journal, ScriptedModel([]))
    return UserFiles(UserThreads(journal, agent, 10, lambda thread: None, user=user), thread)


def tools_of(files):
    return tools_by_name(agent_for(files.threads.agent, files.threads.journal, files.thread))


def rows(files, query):
    result = tools_of(files)["run_sql"].invoke(call("run_sql", query=query) | {"id": "1"})
    return [list(row) for row in result.artifact["rows"]]


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_the_tools_are_those_that_the_same_file_would_give_as_data(journal, tmp_path):
    (tmp_path / "sales.csv").write_bytes(SALES)
    files = files_of(journal, workdir=str(tmp_path / "work"))
    files.add("sales.csv", SALES, {})
    given = files_of(
        journal, "u", workdir=str(tmp_path / "work"), data=[str(tmp_path / "sales.csv")]
    )
    expected, found = tools_of(given), tools_of(files)
    assert list(found) == list(expected)
    for name, tool in found.items():
        assert (tool.metadata, tool.args) == (expected[name].metadata, expected[name].args)
        assert tool.description.startswith(expected[name].description)


def test_two_uploads_at_once_do_not_get_one_table_name(journal, monkeypatch):
    files, store = files_of(journal), journal.uploads.add

    def after_another(*arguments):
        monkeypatch.undo()
        files.add("sales.csv", SALES, {})
        store(*arguments)

    monkeypatch.setattr(journal.uploads, "add", after_another)
    [table] = files.add("sales.json", b'[{"amount": 7}]', {}).reading["tables"]
    assert rows(files, f"SELECT amount FROM {table['name']}") == [[7]]
    assert rows(files, "SELECT sum(amount) FROM sales") == [[42]]


def test_a_damaged_file_is_refused_without_our_sql(journal):
    with pytest.raises(SetupError, match=r"to be a Parquet file\.$"):
        files_of(journal).add("sales.parquet", b"PAR1", {})


def test_the_command_lists_and_deletes_a_thread_that_has_only_files(journal, tmp_path):
    files_of(journal).add("notes.txt", b"Hello.", {})
    flags = "--journal", tmp_path / "journal.db"
    [row] = run_command("threads", "--json", *flags).json["threads"]
    assert (row["thread"], row["status"], row["task"]) == ("t", "new", "notes.txt")
    assert run_command("threads", "delete", "t", "--yes", *flags).code == 0
    assert journal.uploads.of("t") == []


def test_uploads_join_the_servers_files_and_keep_their_names(journal, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "sales.csv").write_text("region,amount\nNorth,1\n")
    for month in ("01", "02"):
        (folder / f"costs_2024-{month}.csv").write_text(f"region,cost\nNorth,{month[1]}\n")
    files = files_of(journal, data=[str(folder)])
    assert files.add("sales.csv", SALES, {}).reading["tables"][0]["name"] == "uploaded_sales"
    files.add("Sales.json", b'[{"n": 5}]', {})
    joined = "SELECT sum(cost), max(u.amount), max(s.amount) FROM costs, uploaded_sales u, sales s"
    assert rows(files, joined) == [[6, 32, 1]]

    files.add("SALES.csv", b"region,amount\nWest,7\n", {})
    assert rows(files, "SELECT amount FROM uploaded_sales") == [[7]]
    files.remove("sales.csv")
    assert rows(files, "FROM sales_2") == [[5]]
    shared = tools_by_name(files.threads.agent)["run_sql"]
    shared.refresh()
    assert "sales_2" not in shared.description.casefold()


def test_an_uploaded_database_joins_the_servers_and_reaches_no_file(journal, tmp_path):
    shop = database(tmp_path / "shop.db", "CREATE TABLE a(n INT); INSERT INTO a VALUES (2)")
    own = database(tmp_path / "own.db", "CREATE TABLE a(n INT); INSERT INTO a VALUES (3), (4)")
    files = files_of(journal, data=[str(shop)])
    [table] = files.add("own.db", own.read_bytes(), {}).reading["tables"]
    assert (table["name"], table["rows"]) == ("uploaded_a", 2)
    assert rows(files, "SELECT sum(a.n * u.n) FROM a, uploaded_a u") == [[14]]
    with pytest.raises(ToolException, match="only reads the tables"):
        rows(files, f"FROM read_blob('{shop}')")


def test_uploaded_documents_are_searched_beside_the_servers(journal, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    for number in range(5):
        (folder / f"policy{number or ''}.md").write_text(f"Refunds take {number} weeks.")
    files = files_of(journal, docs=str(folder))
    files.add("policy.md", b"Refunds take nine days.", {})
    found = tools_of(files)["search"].invoke({"query": "refunds"})
    assert found.startswith("[uploaded/policy.md] Refunds take nine days.")
    assert "weeks" in found
    assert "nine" not in tools_by_name(files.threads.agent)["search"].invoke({"query": "refunds"})


def test_only_and_other_tools_are_respected(journal, tmp_path):
    files = files_of(journal, only=["calculate"])
    for name, data in (("sales.csv", SALES), ("notes.txt", b"Notes"), ("a.png", PNG)):
        with pytest.raises(UnsupportedFile, match=r"may not use|cannot see"):
            files.add(name, data, {})
    files_of(journal).add("sales.csv", SALES, {})
    assert "run_sql" not in tools_of(files)

    (tmp_path / "own.py").write_text('def search(words: str):\n    "Mine."\n    return "mine"')
    files = files_of(journal, "u", tools=[str(tmp_path / "own.py")])
    files.add("notes.txt", b"The gate is green.", {})
    assert tools_of(files)["search"].invoke({"words": "gate"}) == "mine"
    assert "green" in tools_of(files)["search_uploads"].invoke({"query": "gate"})


def test_the_command_sees_a_threads_files_also_in_a_program_and_a_fork(journal, model, thread):
    files_of(journal).add("sales.csv", SALES, {})
    program = call("run_python", code='len(run_sql("FROM sales")) * 1111')
    task = model.task(thread, program, lambda body: body["messages"][-1]["content"])
    settings = Settings(model="stand-in", base_url=model.url, code=True)
    assert "2222" in Runner(settings, journal, "t", lambda *_: None).start(task).answer
    fork = Runner(settings, journal, "f", lambda *_: None)
    fork.fork("t", 0)
    assert "2222" in fork.resume({}).answer


def test_an_agent_of_ones_own_takes_text_with_the_message_and_no_workbook(journal):
    agent = create_agent(ScriptedModel([]), checkpointer=journal)
    files = files_of(journal, agent=agent)
    with pytest.raises(UnsupportedFile, match=r"Save sales\.xlsx as CSV"):
        files.add(
            "sales.xlsx", (Path(__file__).parents[2] / "examples/sales.xlsx").read_bytes(), {}
        )
    upload = files.add("gates.csv", "gate,colour\nя,green".encode("utf-16"), {})
    assert upload.reading["opening"] == "gate,colour\nя,green"

    def sent(message_id):
        given = {"messages": [{"role": "user", "content": "Hi", "id": message_id}]}
        return json.dumps(flow.run(with_uploads(agent, journal, "t", given))[1], default=dict)

    # The second is another attempt at the same message, as after a kill.
    assert ["green" in sent(message_id) for message_id in "aab"] == [True, True, False]


def test_content_goes_with_the_last_thread_that_has_it(journal_location):
    with open_journal(journal_location) as journal:
        files = files_of(journal, user="one")
        upload = files.add("notes.txt", b"Notes", {})
        journal.copy_thread("one:t", "one:fork")
        assert (journal.uploads.bytes_under("one:"), journal.threads.user_of("one:t")) == (5, "one")
        with pytest.raises(SetupError, match="has files already"):
            journal.copy_thread("one:t", "one:fork")
        files.add("notes.txt", b"Other notes", {})
        journal.delete_thread("one:t")
        assert journal.uploads.of("one:fork") == [upload]
        assert journal.uploads.read(upload) == b"Notes"
        journal.delete_thread("one:fork")
        assert journal.database.rows(sa.select(upload_contents)) == []


def test_a_thread_and_a_user_have_room_for_only_so_much(journal, monkeypatch):
    for name, most in {"THREAD_FILES": 2, "THREAD_BYTES": 10, "USER_BYTES": 15}.items():
        monkeypatch.setattr(limits, f"MAX_{name}", most)
    one = files_of(journal, user="one")
    one.add("a.txt", b"123456", {})
    with pytest.raises(TooLarge, match="thread's files"):
        one.add("b.txt", b"12345", {})
    one.add("b.txt", b"1234", {})
    one.add("b.txt", b"4321", {})
    with pytest.raises(TooLarge, match="has 2 files"):
        one.add("c.txt", b"1", {})
    with pytest.raises(TooLarge, match="in all threads"):
        UserFiles(one.threads, "u").add("a.txt", b"123456", {})
    files_of(journal, user="two").add("a.txt", b"123456", {})


def test_local_copies_are_bounded_and_follow_another_processs_deletion(
    journal, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_AGENTS", 2)
    agent = files_of(journal).threads.agent
    for thread in "abc":
        files_of(journal, thread, agent).add(f"{thread}.txt", b"Notes", {})
        assert agent_for(agent, journal, thread) is agent_for(agent, journal, thread)
    gc.collect()
    assert sorted(path.stem for path in tmp_path.rglob("*.txt")) == ["b", "c"]
    journal.delete_thread("b")
    recipe_of(agent).cache.sweep()
    [copy] = tmp_path.rglob("*.txt")
    assert copy.stem == "c"
    copy.unlink()
    assert "Notes" in tools_of(files_of(journal, "c", agent))["search"].invoke({"query": "notes"})


def test_the_scratch_folders_of_a_killed_process_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        (abandoned := tmp_path / f"thinkact-scratch-{ended.pid}-abc").mkdir()
    own = ScratchFolder()
    remove_abandoned_folders()
    assert (abandoned.exists(), own.path.exists()) == (False, True)
