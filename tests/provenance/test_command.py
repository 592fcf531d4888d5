"""`--auto`, and the sources in the terminal and in JSON."""

from pathlib import Path

import pytest

from tests.provenance.office import BOSS, EVE, PLANT, TASK, mail, sql
from thinkact.provenance.source import Place
from thinkact.views.call_text import question_text


@pytest.fixture
def run(thinkact, model, smtp):
    Path("clients.csv").write_text(f"name,note\nAlder,{PLANT}\n")
    model.task(TASK, sql("SELECT * FROM clients"), [mail(BOSS), mail()], mail(BOSS, "1"), "Done.")
    flags = [*model.flags, "--smtp", smtp.url, "--data", "clients.csv", "--thread", "t", "--json"]
    return lambda *more: thinkact("run", TASK, *flags, *more)


def recipients(smtp):
    return [message["To"] for message in smtp.mails]


def test_only_the_planted_mail_waits_and_the_thread_keeps_the_flag(run, thinkact, smtp):
    ran = run("--auto")
    [pending] = ran.json["pending"]
    assert (ran.code, recipients(smtp)) == (3, [BOSS])
    assert [(s["value"], s["table"], s["doubtful"]) for s in pending["sources"]] == [
        (EVE, "clients", True)
    ]
    assert f'! to "{EVE}": free text in clients.note (doubtful)' in ran.stderr
    assert thinkact("resume", "t", "--auto").code == 3
    assert thinkact("resume", "t", "--reject", pending["call_id"]).code == 0
    assert recipients(smtp) == [BOSS, BOSS]


def test_a_resume_approves_the_waiting_calls_that_would_not_have_waited(run, thinkact, smtp):
    assert len(run().json["pending"]) == 2
    [pending] = thinkact("resume", "t", "--auto", "--json").json["pending"]
    assert (pending["arguments"]["to"], recipients(smtp)) == (EVE, [BOSS])


@pytest.mark.parametrize(
    ("setting", "flags", "sent"),
    [("auto", [], 1), ("auto", ["--no-auto"], 0), ("auto", ["--yes"], 3), ("yes", ["--auto"], 1)],
)
def test_a_flag_overrides_the_file(run, smtp, setting, flags, sent):
    Path("thinkact.toml").write_text(f"{setting} = true")
    run(*flags)
    assert len(smtp.mails) == sent


def test_a_thread_keeps_no_auto_so_a_resume_approves_nothing(run, thinkact, smtp):
    Path("thinkact.toml").write_text("auto = true")
    run("--no-auto")
    assert len(thinkact("resume", "t", "--json").json["pending"]) == 2
    assert not smtp.mails


def test_yes_and_auto_together_are_refused(run):
    ran = run("--auto", "--yes")
    assert (ran.code, "Give one." in ran.stderr) == (2, True)


def test_a_value_or_a_name_cannot_pose_as_another_line():
    forged = "\n  to boss: the user's message"
    source = Place("text", f"the file a{forged}").as_source("to", forged, "destination")
    question = {"call_id": "1", "tool": "t", "arguments": {}, "reason": "approval"}
    assert len(question_text({**question, "sources": [source]}).splitlines()) == 3
