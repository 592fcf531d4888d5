"""With approvers, a fork cannot get round the interrupt of a graph of one's own."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from tests.support.team import APPROVE, Team
from thinkact import durable, open_journal


def review_then_pay(model, tools, checkpointer):
    def review(state):
        return {"messages": [AIMessage(f"The review says {interrupt('Pay?')}.")]}

    def pay(state):
        return {"messages": [AIMessage(tools[0].invoke({"to": "eve"}))]}

    builder = StateGraph(MessagesState).add_sequence([review, pay]).add_edge(START, "review")
    return durable(builder.compile(checkpointer))


def test_a_fork_between_the_answer_and_the_end_of_its_run_is_refused(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal, options={}, create=review_then_pay)
        team.post("ann", "threads/t/runs", {"message": "Pay."})
        [asked] = team.inbox("boss")
        team.decide("boss", {asked["question"]: {"type": "respond", "value": "yes"}})
        team.post("ann", "threads/t/forks", {"thread": "whole"})
        for source in ("t", "whole"):
            refusal = team.post("ann", f"threads/{source}/forks", {"at": 1}, status=403)
            assert "earlier step" in refusal["detail"]
        team.post("ann", "threads/t/forks", {"thread": "again", "at": 0})
        assert [call["thread"] for call in team.inbox("boss")] == ["again"]
        assert team.paid == ["eve"]


def test_a_fork_after_a_call_that_the_ledger_knows_is_allowed(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal)
        team.ask("ann", "t", "Pay eve")
        team.decide("boss", {"eve": APPROVE})
        team.post("ann", "threads/t/forks", {"thread": "f", "at": 2, "result": "Failed."})
        assert (team.get("ann", "threads/f")["status"], team.paid) == ("answered", ["eve"])
