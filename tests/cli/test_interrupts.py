"""Answering a graph's own interrupts with the command."""

from contextlib import ExitStack
from pathlib import Path

from tests.server.in_process import Served, calling
from tests.server.own_agent import agent
from tests.support.provider import Provider
from tests.support.terminal import Terminal
from thinkact import open_journal
from thinkact.runs.settings import Settings
from thinkact.testing import call

TOOLS = '''
from langgraph.types import interrupt

def book() -> str:
    """Book seats."""
    return repr([interrupt("Where?"), interrupt("How many?", response_schema=int)])
'''


def test_a_tools_interrupts_by_flag_and_at_the_terminal(thinkact):
    Path("tools.py").write_text(TOOLS)
    with Provider([call("book"), "Booked."]) as model, ExitStack() as stack:
        flags = ["--model", "stand-in", "--base-url", model.url, "--protocol", "native", "--yes"]
        ran = thinkact("run", "Book.", "--thread", "t", "--tools", "tools.py", *flags, "--json")
        asked = ran.json["pending"][0]["call_id"]
        shown = thinkact("threads", "show", "t").stdout
        assert f'The agent asks: "Where?"\nthinkact resume t --respond {asked}=JSON' in shown
        for answer, complaint in [
            ("Rome", "takes ID=JSON"),
            ("[" * 100_000, "takes ID=JSON"),
            ("[" * 400 + "]" * 400, "still waits, as the value is nested too deeply"),
            ("NaN", "still waits, as NaN and Infinity are not JSON"),
        ]:
            assert complaint in thinkact("resume", "t", "--respond", f"{asked}={answer}").stderr
        like_a_decision = thinkact("resume", "t", "--respond", f'{asked}={{"type": "approve"}}')
        assert "How many?" in like_a_decision.stderr
        assert "was ignored" not in like_a_decision.stderr
        session = Terminal(stack, ["resume", "t", "--journal", Settings().journal_location], "")
        session.answer("[t]ext", "t\r").answer("Answer:", "2\r")
        session.answer("[t]ext", "j\r").answer("Answer:", "2\r")
        assert (session.exit_code(), "is not of type 'integer'" in session.screen) == (0, True)
        assert model.requests[-1]["messages"][-1]["content"] == "[{'type': 'approve'}, 2]"


def test_reviews_are_decided_only_with_their_graph_and_never_by_yes(thinkact):
    with open_journal(Settings().journal_location) as journal:
        pending = Served(agent, journal).ask(calling(("pay", {"amount": 1}), "wipe"))["pending"]
        pay, wipe = (waiting["call_id"] for waiting in pending)
        assert "does not have the graph" in thinkact("resume", "t", "--approve", pay).stderr
        journal.threads.set_settings("t", {"agent": "tests.server.own_agent:agent"})
    assert (
        f"For good.\nthinkact resume t --reject {wipe}\n" in thinkact("resume", "t", "--yes").stderr
    )
    edited = thinkact("resume", "t", "--edit", pay, '{"amount": 2}', "--json")
    assert [waiting["call_id"] for waiting in edited.json["pending"]] == [wipe]
    ended = thinkact("resume", "t", "--reject", wipe)
    assert "paid 2" in ended.stdout
    assert "was ignored" not in edited.stderr + ended.stderr
