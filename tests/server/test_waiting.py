"""Whose waiting calls a server finds."""

from tests.support.modes import on, says
from tests.support.team import APPROVE, Team
from thinkact import open_journal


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
