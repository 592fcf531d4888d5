"""Whose waiting calls a server finds."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from tests.support.modes import on, says
from tests.support.team import APPROVE, Team
from thinkact import open_journal
from thinkact.runs import waiting


def test_a_thread_that_no_server_has_run_belongs_to_the_user_in_its_name(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal)
        for thread in ("ann:t", "stranger:t", "t"):
            team.agent.invoke(says("Pay eve"), on(thread))
        assert journal.threads.user_of("ann:t") is None
        [call] = team.inbox("boss")
        assert (call["user"], call["thread"]) == ("ann", "t")
        team.decide("boss", {call["question"]: APPROVE})
        assert (team.paid, journal.threads.user_of("ann:t")) == (["eve"], "ann")


def test_pages_that_ask_at_once_read_each_thread_once(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "read_thread_state", read := Mock(wraps=waiting.read_thread_state))
    with open_journal(tmp_path / "journal.db") as journal, ThreadPoolExecutor(6) as pool:
        team = Team(journal)
        for thread in "abc":
            team.agent.invoke(says("Pay eve"), on(f"ann:{thread}"))
        found = pool.map(team.threads.waiting.find, [journal] * 6)
        assert list(map(len, found)) == [3] * 6
    assert read.call_count == 3
