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
