"""The questions that the command asks, on a real terminal."""

import json
from contextlib import ExitStack

import pytest

from tests.support.provider import Provider
from tests.support.terminal import Terminal
from thinkact.testing import call

MAIL = {"to": "ann@example.com", "subject": "Hi", "body": "Hello.\x1b[2J"}
ASKS = "[l]ater:"


@pytest.fixture
def provider():
    with Provider([call("send_email", **MAIL), "Done."]) as server:
        yield server


@pytest.fixture
def terminal(tmp_path, monkeypatch, provider, smtp):
    monkeypatch.chdir(tmp_path)
    run = ["run", "Write to Ann.", "--thread", "t", "--smtp", smtp.url, "--protocol", "native"]
    run += ["--model", "stand-in", "--base-url", provider.url]
    with ExitStack() as stack:
        yield lambda *arguments, typed_early="": Terminal(
            stack, [*(arguments or run), "--journal", "journal.db"], typed_early
        )


def told(provider):
    return provider.requests[-1]["messages"][-1]["content"]


def test_the_call_is_shown_whole_and_yes_runs_it(terminal, smtp):
    session = terminal().answer(ASKS, "\r").answer(ASKS, "maybe\r").answer(ASKS, "Yes\r")
    assert (session.exit_code(), len(smtp.mails)) == (0, 1)
    assert r'body: "Hello.\u001b[2J"' in session.screen
    assert "Hello.\x1b" not in session.screen


def test_keys_pressed_before_the_question_do_not_answer_it(terminal, smtp, provider):
    session = terminal(typed_early="y\n").answer(ASKS, "n\r").answer("Why", "Too early.\r")
    assert (session.exit_code(), smtp.mails) == (0, [])
    assert told(provider).endswith("Their reason: Too early.")


def test_an_edit_is_asked_for_until_it_is_valid(terminal, smtp):
    session = terminal()
    for text in ("{", "{}", json.dumps({**MAIL, "to": "bob@example.com"})):
        session.answer(ASKS, "e\r").answer("Arguments:", f"\x15{text}\r")
    assert session.exit_code() == 0
    assert [each["To"] for each in smtp.mails] == ["bob@example.com"]
    assert "not valid JSON" in session.screen
    assert "the edit is not valid" in session.screen


def test_later_ctrl_d_and_ctrl_c_leave_the_call_waiting(terminal, smtp):
    assert terminal().answer(ASKS, "l\r").exit_code() == 3
    assert terminal("resume", "t").answer(ASKS, "\x04").exit_code() == 3
    assert terminal("resume", "t").answer(ASKS, "\x03").exit_code() == 130
    assert smtp.mails == []
    assert terminal("resume", "t").answer(ASKS, "y\r").exit_code() == 0


def test_an_unknown_outcome_takes_neither_yes_nor_no(terminal, smtp, provider):
    smtp.drops_link_after_data = True
    session = terminal().answer(ASKS, "y\r")
    for keys in ("y\r", "n\r", "d\r"):
        session.answer("[d]one", keys)
    assert (session.exit_code(), len(smtp.mails)) == (0, 1)
    assert told(provider) == "The user confirms that this call is done."


def test_delete_asks_first(terminal, thinkact):
    terminal().answer(ASKS, "l\r").exit_code()
    for keys, left in (("\r", 1), ("\x04", 1), ("y\r", 0)):
        assert terminal("threads", "delete", "t").answer("[y/N]", keys).exit_code() == 0
        assert len(thinkact("threads", "--json", "--journal", "journal.db").json["threads"]) == left
