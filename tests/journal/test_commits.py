"""Which writes share a commit, and that each is on disk when something depends on it."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.modes import on, says
from tests.support.serving import until
from thinkact import create_agent, durable, open_journal, tool
from thinkact.testing import ScriptedModel, call


@pytest.fixture
def journals(journal_location):
    """The run's journal, and another on the same database, which sees only what is committed."""
    with open_journal(journal_location) as own, open_journal(journal_location) as other:
        yield own, other


def statuses(journal, call_id):
    return [entry.status for entry in journal.ledger.of_call("t", call_id)]


def latest(journal):
    return journal.get_tuple(on("t")).checkpoint["channel_values"]["messages"]


def test_a_quick_read_has_no_commit_of_its_own(journals, monkeypatch):
    own, other = journals
    monkeypatch.setattr("thinkact.journal.transactions._DELAY_SECONDS", 60)
    monkeypatch.setattr("thinkact.journal.ledger._FRESH_SECONDS", 60)
    seen = []

    def look():
        call_id = latest(other)[-1].tool_calls[0]["id"]
        seen.append((call_id, statuses(other, call_id)))
        return "Done."

    @tool(effect="read")
    def read() -> str:
        return look()

    @tool(effect="write")
    def write() -> str:
        return look()

    model = ScriptedModel([call("read"), call("write"), "Done."])
    create_agent(model, [read, write], checkpointer=own).invoke(says("Go."), on("t"))
    assert [before for _, before in seen] == [[], ["started"]]
    assert [statuses(other, call_id) for call_id, _ in seen] == [["succeeded"]] * 2
    assert [span.kind for span in other.spans.of("t")].count("tool") == 2


def test_a_slow_read_is_seen_to_have_started(journals):
    own, other = journals

    @tool(effect="read")
    def read() -> str:
        call_id = latest(other)[-1].tool_calls[0]["id"]
        until(lambda: statuses(other, call_id) == ["started"])
        return "Seen."

    graph = create_agent(ScriptedModel([call("read"), "Done."]), [read], checkpointer=own)
    result = graph.invoke(says("Go."), on("t"))["messages"][2]
    assert (result.text, statuses(other, result.tool_call_id)) == ("Seen.", ["succeeded"])


def test_a_node_is_saved_while_its_neighbour_still_runs(journals, monkeypatch):
    own, other = journals
    monkeypatch.setattr("thinkact.journal.transactions._DELAY_SECONDS", 60)

    def saved():
        found = other.get_tuple(on("t"))
        return str(found and found.pending_writes)

    builder = StateGraph(MessagesState)
    builder.add_node("quick", lambda state: {"messages": "Saved."})
    builder.add_node("slow", lambda state: until(lambda: "Saved." in saved()) and None)
    builder.add_edge(START, "quick").add_edge(START, "slow")
    state = durable(builder.compile(checkpointer=own)).invoke(says("Go."), on("t"))
    assert state["messages"][-1].text == "Saved."


def test_concurrent_writers_share_a_commit_and_fail_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("thinkact.journal.group_commit._MAX_WAIT_SECONDS", 60)
    path, commits = tmp_path / "journal.db", []

    def stored():
        with closing(sqlite3.connect(path)) as connection:
            return {name for (name,) in connection.execute("SELECT name FROM thinkact_threads")}

    def write(name):
        with journal.writer.transaction(name):
            if name == "bad":
                raise ValueError(name)
        return name in stored()

    with open_journal(path) as journal, ThreadPoolExecutor(8) as pool:
        writer = journal.database._sqlite_writer
        writer._driver.set_trace_callback(lambda sql: sql == "COMMIT" and commits.append(sql))
        with writer.paused():
            writes = [pool.submit(write, name) for name in "abcdef"]
            until(lambda: len(writer._queued) == 6)
        assert ([write.result() for write in writes], len(commits)) == ([True] * 6, 1)
        with writer.paused():
            writes = [pool.submit(write, name) for name in ("g", "bad", "h")]
            until(lambda: len(writer._queued) == 3)
        assert [bool(write.exception()) for write in writes] == [False, True, False]
        assert stored() == set("abcdefgh")
