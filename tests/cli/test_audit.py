import csv
import getpass
import io
import json

import pytest
from langgraph.types import Command
from typer.testing import CliRunner

from tests.support.team import APPROVE, Team
from thinkact import open_journal
from thinkact.cli.app import app
from thinkact.runs.audit import read_effects
from thinkact.runs.runner import Runner
from thinkact.runs.settings import Settings


@pytest.fixture
def team(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        yield Team(journal)


def audit(location, *flags, code=0):
    ran = CliRunner().invoke(app, ["audit", "--journal", str(location), *flags])
    assert ran.exit_code == code, ran.output
    return ran.output


def test_every_effect_is_exported_and_deleting_hides_none(journal_location):
    with open_journal(journal_location) as journal:
        team = Team(journal)
        team.ask("ann", "=1+1", "Pay eve nobody joe lost")

        def in_order(row):
            return list(team.ids.values()).index(row["call_id"])

        edit = {"type": "edit", "arguments": {"to": 'Ева, "E";=cmd()'}}
        reject = {"type": "reject", "reason": "Not him."}
        team.decide("boss", {"eve": edit, "nobody": APPROVE, "joe": reject, "lost": APPROVE})
        rows = sorted(json.loads(audit(journal_location, "--json")), key=in_order)
        expected = [
            ("ann", "succeeded", "boss", "edit"),
            ("ann", "failed", "boss", "approve"),
            ("ann", "rejected", "boss", "reject"),
            ("ann", "unknown", "boss", "approve"),
        ]
        assert [(r["user"], r["outcome"], r["approver"], r["decision"]) for r in rows] == expected
        assert rows[0]["arguments"] == edit["arguments"]
        assert rows[0]["decided"] <= rows[0]["started"] <= rows[0]["time"]
        [row] = csv.DictReader(io.StringIO(audit(journal_location, "--outcome", "succeeded")))
        assert (row["thread"], row["approver"]) == ("'=1+1", "boss")
        assert ";=cmd" not in row["arguments"]
        for flags in (["--user", "bob"], ["--approver", "chief"], ["--until", "2001-01-01"]):
            assert json.loads(audit(journal_location, "--format", "json", *flags)) == []

        team.send("ann", "DELETE", "/api/threads/=1+1", status=204)
        text = audit(journal_location, "--json", "--since", "2001-01-01T00:00Z")
        rows = sorted(json.loads(text), key=in_order)
        assert [(r["user"], r["outcome"], r["approver"], r["decision"]) for r in rows] == expected
        assert all(row["deleted"] and row["arguments"] is None for row in rows)
        assert "Not him" not in text


def test_the_library_and_the_command_log_who_decided(team):
    def pause(thread):
        config = {"configurable": {"thread_id": thread}}
        return team.agent.invoke({"messages": f"Pay {thread}"}, config)["__interrupt__"][0], config

    def resume_as_command(thread, decision, **flags):
        call_id = pause(thread)[0].value["call_id"]
        runner = Runner(Settings.load(flags), team.journal, thread, lambda *_: None)
        runner.agent = team.agent
        runner.resume({call_id: decision} if decision else {})

    for thread, answer in (("a", APPROVE), ("b", APPROVE | {"by": "carol"})):
        waiting, config = pause(thread)
        team.agent.invoke(Command(resume={waiting.id: answer}), config)
    resume_as_command("c", APPROVE)
    resume_as_command("d", None, yes=True)
    for thread, approve in (("e", None), ("f", lambda call: False)):
        unasked = Team(team.journal, options={"approve": approve}).agent
        unasked.invoke({"messages": "Pay eve"}, {"configurable": {"thread_id": thread}})
    assert team.audit("thread", "approver", "via", "rule") == [
        ("a", getpass.getuser(), "library", None),
        ("b", "carol", "library", None),
        ("c", getpass.getuser(), "command", None),
        ("d", None, "--yes", None),
        ("e", None, None, "approval_off"),
        ("f", None, None, "not_required"),
    ]
    assert [len(log) for (log,) in team.audit("decisions")] == [1, 1, 1, 1, 0, 0]
    team.journal.delete_thread("a")  # It is no user's, so nothing of it stays.
    assert ("a",) not in team.audit("thread")


def test_a_request_cannot_name_another_as_the_approver(team):
    team.ask("ann", "t", "Pay eve")
    team.threads.of_user("boss").decide_in(
        {("ann", "t"): {team.ids["eve"]: APPROVE | {"by": "chief"}}}, ()
    )
    team.work()
    assert team.audit("outcome", "approver") == [("succeeded", "boss")]


def test_a_wrong_time_is_named(tmp_path):
    assert "--since takes a date" in audit(tmp_path / "journal.db", "--since", "monday", code=2)
    one_day = ["--since", "2030-01-01", "--until", "2030-01-01"]
    assert "the next day" in audit(tmp_path / "journal.db", *one_day, code=2)


def test_a_mistyped_journal_is_not_taken_for_an_empty_one(tmp_path):
    assert "There is no journal" in audit(f"sqlite:///{tmp_path}/typo.db", code=2)
    assert not (tmp_path / "typo.db").exists()


def test_a_filter_reads_only_the_threads_that_it_names(journal_location, monkeypatch):
    with open_journal(journal_location) as journal:
        team, read, entry_in = Team(journal), [], journal.ledger.entry_in
        for user, thread in (("ann", "a:5%\\"), ("bob", "t"), ("ann", "t"), ("ann", "gone")):
            team.threads.of_user(user).start(thread, [{"role": "user", "content": "Pay eve"}])
        team.work()
        team.threads.of_user("ann").delete("gone")
        monkeypatch.setattr(
            journal.ledger, "entry_in", lambda *row: read.append(1) or entry_in(*row)
        )

        def found(**filters):
            return sorted(f"{row.user} {row.thread}" for row in read_effects(journal, **filters))

        assert found(user="bob") == ["bob t"]
        assert found(thread="a:5%\\") == ["ann a:5%\\"]
        assert found(thread="gone") == ["ann gone"]
        assert len(read) == 2
        assert found(thread="t") == ["ann t", "bob t"]
        assert found(thread="ann:t") == found(user="ann", thread="t") == ["ann t"]
