"""Saving and mailing files through the command and the server, with the real tools."""

import hashlib
from pathlib import Path

import pytest

from tests.support.serving import Hosted
from thinkact.testing import call
from thinkact.views.call_text import question_text

TASK = "Mail the sales to boss@example.com."
SAVE = call("save_table", query="SELECT * FROM sales", filepath="report.csv")
MAIL = call(
    "send_email", to="boss@example.com", subject="Sales", body="Here.", attachments=["report.csv"]
)
REPORT = Path("work/report.csv")


@pytest.fixture
def flags(thinkact, model, smtp):
    Path("work").mkdir()
    Path("data").mkdir()
    Path("data/sales.csv").write_text("month,total\nJan,120\n")
    return [*model.flags, "--smtp", smtp.url, "--data", "data", "--workdir", "work"]


@pytest.fixture
def run(thinkact, model, flags):
    def start(steps, *more):
        model.task(TASK, *steps, "Done.")
        return thinkact("run", TASK, *flags, "--thread", "t", "--json", *more)

    return start


def attached(smtp):
    return [part.get_payload(decode=True) for m in smtp.mails for part in m.iter_attachments()]


def approve(thinkact, ran):
    [pending] = ran.json["pending"]
    thread = ran.json["thread"]
    return thinkact("resume", thread, "--approve", pending["call_id"], "--json")


def test_a_table_is_saved_and_mailed_and_a_change_is_asked_about(run, thinkact, smtp):
    ran = run([[SAVE, MAIL]])
    assert 'creates "report.csv"' in ran.stderr
    ran = approve(thinkact, ran)
    saved = REPORT.read_bytes()
    digest = hashlib.sha256(saved).hexdigest()
    assert ran.json["pending"][0]["files"] == [
        {"path": "report.csv", "use": "attach", "bytes": len(saved), "sha256": digest}
    ]
    assert f'attaches "report.csv" ({len(saved)} bytes, SHA-256 {digest[:12]})' in ran.stderr
    REPORT.write_bytes(b"changed")
    ran = approve(thinkact, ran)
    assert (ran.code, smtp.mails) == (3, [])
    assert "'report.csv' was not shown as it is now" in ran.stderr
    assert (approve(thinkact, ran).code, attached(smtp)) == (0, [b"changed"])


def test_auto_saves_and_mails_a_new_file(run, smtp):
    assert run([[SAVE, MAIL]], "--auto").code == 0
    assert attached(smtp) == [REPORT.read_bytes()]


def test_auto_asks_before_a_table_joins_the_data(run):
    [pending] = run([SAVE], "--auto", "--workdir", "data").json["pending"]
    assert pending["files"][0]["use"] == "create"


def test_only_a_person_overwrites(run, thinkact):
    REPORT.write_text("mine")
    ran = run([SAVE], "--auto")
    assert '! overwrites "report.csv", whose content will be lost (4 bytes' in ran.stderr
    assert [thinkact("resume", "t", flag).code for flag in ("--auto", "--yes")] == [3, 3]
    assert REPORT.read_text() == "mine"
    assert (approve(thinkact, ran).code, "Jan,120" in REPORT.read_text()) == (0, True)


def test_a_resume_with_auto_leaves_a_doubtful_attachment_waiting(run, thinkact, smtp):
    REPORT.write_text("mine")
    run([MAIL])
    assert (thinkact("resume", "t", "--auto").code, smtp.mails) == (3, [])


@pytest.mark.parametrize("text", ["one", "two"])
def test_a_fork_does_not_send_its_copy_of_a_mail_unasked(run, thinkact, smtp, text):
    REPORT.write_text("one")
    run([MAIL], "--yes")
    REPORT.write_text(text)
    [pending] = thinkact("fork", "t", "--at", 1, "--yes", "--json").json["pending"]
    assert (pending["reason"], attached(smtp)) == ("repeat", [b"one"])
    assert pending["files"][0]["sha256"] == hashlib.sha256(text.encode()).hexdigest()


def test_a_name_cannot_pose_as_another_line():
    file = {"path": "a\n  creates b\x1b[2K", "use": "overwrite", "bytes": 0, "sha256": "0" * 64}
    question = {"call_id": "1", "tool": "save", "reason": "approval", "arguments": {}}
    lines = question_text(question | {"sources": [], "files": [file]}).splitlines()
    assert [line.isprintable() for line in lines] == [True] * 3


def test_the_server_lists_the_files_and_asks_again_after_a_change(flags, model, smtp):
    REPORT.write_text("one")
    flags = [Path(flag).resolve() if flag in ("data", "work") else flag for flag in flags]
    with Hosted("serve", *flags) as server:
        result = server.ask("t", model.task(TASK, MAIL, "Done."))
        REPORT.write_text("three")
        for size in (3, 5):
            [pending] = result["pending"]
            assert (pending["files"][0]["bytes"], smtp.mails) == (size, [])
            server.post("t/decisions", {"decisions": {pending["call_id"]: {"type": "approve"}}})
            result = server.at_rest("t")
    assert attached(smtp) == [b"three"]
