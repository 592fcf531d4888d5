import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent as langchains_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt

from tests.server.in_process import Obedient, calling
from tests.support.team import APPROVE, KEYS, Team
from thinkact import create_agent, durable, open_journal, tool
from thinkact.errors import SetupError, ThreadBusy
from thinkact.journal.contract import Decider
from thinkact.journal.tables import threads
from thinkact.runs.build import build_agent
from thinkact.runs.settings import Settings
from thinkact.server.hosting import Hosting
from thinkact.testing import ScriptedModel, call


@pytest.fixture
def team(tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        yield Team(journal)


@pytest.fixture
def on_each_database(journal_location):
    with open_journal(journal_location) as journal:
        yield Team(journal)


def badge(team, user):
    found = re.search(r'class="count">(\d+)', team.send(user, "GET", "/inbox").text)
    return int(found[1]) if found else 0


def test_only_another_approver_decides(on_each_database):
    team = on_each_database
    team.ask("boss", "t", "My salary is secret.")
    team.ask("boss", "t", "Pay eve")
    body = team.body({"eve": APPROVE})
    for user in ("ann", "boss"):
        team.post(user, "inbox/decisions", body, 403)
        team.post(user, "threads/t/decisions", body, 403)
        assert (team.inbox(user), badge(team, user)) == ([], 0)
    [call] = team.inbox("chief")
    assert (call["user"], call["thread"], call["request"]) == ("boss", "t", "Pay eve")
    assert call["sources"] is not None
    assert "salary" not in str(call) + team.send("chief", "GET", "/inbox").text
    for path in ("t", "boss:t", "boss:t/history", "boss:t/trace", "boss:t/decisions"):
        team.send("chief", "GET", f"/api/threads/{path}", status=404)
    resume = [{"interruptId": call["question"], "status": "resolved", "payload": APPROVE}]
    run = {"threadId": "t", "runId": "r", "messages": [], "tools": [], "context": []}
    team.send("boss", "POST", "/ag-ui", run | {"resume": resume}, 403)
    team.post("boss", "threads/t/resume")
    assert team.paid == []

    assert team.decide("chief", body["decisions"]) == {"decided": [call["call_id"]]}
    assert team.paid == ["eve"]
    [decided] = team.get("boss", "threads/t/decisions")["items"]
    assert (decided["by"], decided["type"], decided["tool"]) == ("chief", "approve", "pay")
    assert "<strong>chief</strong> approved" in team.send("boss", "GET", "/threads/t").text


def test_unknown_outcomes_and_repeats_are_the_approvers_too(team):
    team.ask("ann", "t", "Pay lost")
    team.decide("boss", {"lost": APPROVE})
    for kind in ("done", "retry", "reject"):
        team.post("ann", "threads/t/decisions", team.body({"lost": {"type": kind}}), 403)
    team.post("ann", "threads/t/cancel")  # It may have been paid, which no cancel takes back.
    team.ask("ann", "t", "Never mind.")
    assert [call["reason"] for call in team.inbox("boss")] == ["unknown_outcome"]
    team.decide("chief", {"lost": {"type": "retry"}})
    assert team.audit("outcome", "approver", "decision") == [
        ("unknown", "chief", "retry"),
        ("succeeded", "chief", "retry"),
    ]
    team.post("ann", "threads/t/forks", {"thread": "f", "at": 1})
    [repeat] = team.inbox("boss")
    team.post("ann", "threads/f/decisions", {"decisions": {repeat["question"]: APPROVE}}, 403)
    assert team.paid == ["lost", "lost"]


def test_a_cancelled_call_leaves_the_inbox_and_never_runs(on_each_database):
    team = on_each_database
    team.ask("ann", "t", "Pay eve joe")
    team.decide("boss", {"joe": APPROVE})  # It waits for its turn behind the first.
    cancelled = team.post("ann", "threads/t/cancel")
    assert (cancelled["status"], cancelled["stop_reason"]) == ("stopped", "cancelled")
    assert (cancelled["pending"], team.inbox("boss")) == ([], [])
    team.decide("boss", {"eve": APPROVE}, 409)
    team.post("ann", "threads/t/resume")
    assert (team.get("ann", "threads/t")["answer"], team.paid) == ("Finished.", [])
    assert team.audit("outcome") == [("withdrawn",)] * 2
    assert "the user cancelled" in team.get("ann", "threads/t")["calls"][0]["result"]
    assert len(team.ask("ann", "t", "Pay eve")["pending"]) == 1


def test_the_steps_say_who_decided(team):
    team.ask("ann", "t", "Pay eve joe lost")
    edit = {"type": "edit", "arguments": {"to": "kim"}}
    team.decide("boss", {"eve": {"type": "reject"}, "joe": edit, "lost": APPROVE})
    team.decide("boss", {"lost": {"type": "done"}})
    told = [call["result"] for call in team.get("ann", "threads/t")["calls"]]
    assert ["he approver" in text and "user" not in text for text in told] == [True] * 3
    assert "the approver rejected this call" in team.send("ann", "GET", "/threads/t").text

    review = {"middleware": [HumanInTheLoopMiddleware({"pay": True})]}
    team = Team(team.journal, options=review)
    team.ask("ann", "u", "Pay eve")
    team.decide("boss", {"eve": {"type": "reject"}})
    assert "A reviewer rejected" in team.send("ann", "GET", "/threads/u").text


@pytest.mark.parametrize("how", ["cancel", "message", "library"])
def test_a_write_that_is_withdrawn_at_its_own_interrupt(team, how):
    @tool(effect="write")
    def pay(to: str) -> str:
        """Pay somebody."""
        return interrupt("From which account?")

    def outcomes():
        return [row[1:] for row in team.audit("tool", "outcome", "attempts") if row[0] == "pay"]

    team = Team(team.journal, create=lambda model, _, **more: create_agent(model, [pay], **more))
    team.ask("ann", "t", "Pay eve")
    team.decide("boss", {"eve": APPROVE})
    assert outcomes() == [("waiting", 1)]
    if how == "library":
        team.agent.invoke({"messages": "Never mind."}, {"configurable": {"thread_id": "ann:t"}})
    elif how == "message":
        team.ask("ann", "t", "Never mind.")
    else:
        team.post("ann", "threads/t/cancel")
    assert outcomes() == [("withdrawn", 1)]
    if how == "cancel":
        team.post("ann", "threads/t/resume")
        assert outcomes() == [("waiting", 2)]


def test_a_cancel_overtakes_a_decision_that_no_worker_has_begun(team):
    team.ask("ann", "t", "Pay eve")
    team.send("boss", "POST", "/api/inbox/decisions", team.body({"eve": APPROVE}), 202)
    team.post("ann", "threads/t/cancel")
    team.post("ann", "threads/t/resume")
    assert (team.paid, team.audit("outcome")) == ([], [("withdrawn",)])


def test_a_new_message_withdraws_and_is_logged_so(team):
    team.ask("ann", "t", "Pay eve")
    team.ask("ann", "t", "Never mind.")
    [(outcome, approver, log)] = team.audit("outcome", "approver", "decisions")
    assert (outcome, approver) == ("withdrawn", None)
    assert [(one["type"], one["by"]) for one in log] == [("withdraw", "ann")]
    assert (team.paid, team.inbox("boss")) == ([], [])


def test_equal_call_ids_never_decide_the_wrong_call(team):
    team.ask("ann", "t", "Pay eve")
    team.post("ann", "threads/t/forks", {"thread": "f", "at": 1, "arguments": {"to": "ann"}})
    assert "2 threads" in team.decide("boss", {"eve": APPROVE}, 409)["detail"]
    team.post("ann", "threads/t/cancel")  # Now only the call that was not read has the id.
    assert "other arguments" in team.decide("boss", {"eve": APPROVE}, 409)["detail"]
    team.post("ann", "threads/t/forks", {"thread": "g", "at": 1, "arguments": {"to": "joe"}})
    team.decide("boss", {"eve": APPROVE}, query="?user=ann&thread=g")
    assert team.paid == ["joe"]
    team.decide("boss", {team.inbox("boss")[0]["question"]: APPROVE})
    assert team.paid == ["joe", "ann"]


def test_decisions_on_several_threads_are_taken_together_or_not_at_all(on_each_database):
    team = on_each_database
    team.ask("ann", "t", "Pay eve")
    team.ask("bob", "t", "Pay joe")
    bobs, anns = (call["question"] for call in team.inbox("boss"))
    edit = {"type": "edit", "arguments": {}}
    assert team.decide("boss", {anns: APPROVE, bobs: edit}, 422)["call_id"] == team.ids["joe"]
    team.decide("boss", {anns: APPROVE, "gone": APPROVE}, 409)
    assert (team.paid, team.audit("decisions")) == ([], [([],), ([],)])
    edit["arguments"] = {"to": "jo"}
    for _ in range(2):
        team.decide("boss", {anns: APPROVE, bobs: edit}, **{"Idempotency-Key": "k"})
    assert sorted(team.paid) == ["eve", "jo"]


def test_of_two_approvers_on_two_servers_one_wins(on_each_database, journal_location):
    team = on_each_database
    with open_journal(journal_location) as journal, ThreadPoolExecutor() as people:
        other = Team(journal)

        def approve(server, user):
            headers = {"Authorization": f"Bearer key-{user}"}
            body = team.body({"eve": APPROVE})
            return server.http.post("/api/inbox/decisions", json=body, headers=headers).status_code

        team.ask("ann", "t", "Pay eve")
        assert sorted(people.map(approve, (team, other), ("boss", "chief"))) == [202, 409]
        team.work()
    # The slower one loses even if the other's run has ended before it stores its own decision.
    team.ask("ann", "u", "Pay joe")
    anns = team.threads.of_user("ann")
    late = anns._request_to_decide("u", {team.ids["joe"]: APPROVE}, Decider("chief", "server"))
    team.decide("boss", {"joe": {"type": "reject"}})
    with pytest.raises(ThreadBusy):
        team.journal.requests.add(late)
    assert team.paid == ["eve"]
    assert [len(log) for (log,) in team.audit("decisions")] == [1, 1]


def test_without_approvers_the_inbox_pages_through_ones_own_calls(team):
    team = Team(team.journal, approvers=())
    team.ask("ann", "decided", "Pay eve")
    team.send("ann", "POST", "/api/inbox/decisions", team.body({"eve": APPROVE}), 202)
    team.work()
    for thread in "abcd":
        team.ask("ann", thread, f"Pay {thread}1 {thread}2")
    team.ask("bob", "a", "Pay joe")
    first = team.get("ann", "inbox?limit=2")
    second = team.get("ann", f"inbox?limit=2&cursor={first['next']}")
    assert [call["thread"] for call in first["items"] + second["items"]] == list("ddccbbaa")
    assert (second["next"], badge(team, "ann"), badge(team, "bob")) == (None, 8, 1)
    team.decide("ann", {team.inbox("bob")[0]["question"]: APPROVE}, 409)
    team.decide("ann", {call["question"]: APPROVE for call in second["items"]})
    emptied = team.send("ann", "GET", f"/inbox?cursor={first['next']}").text
    assert "4 newer calls" in emptied
    assert "Nothing waits" not in emptied


def test_a_programs_calls_are_decided_withdrawn_and_audited_one_by_one(team):
    team = Team(team.journal, has_programs=True)
    team.ask("ann", "t", "Loop eve joe")
    team.decide("boss", {"eve": APPROVE})
    assert team.post("ann", "threads/t/cancel")["stop_reason"] == "cancelled"
    team.post("ann", "threads/t/resume")
    assert (team.paid, team.inbox("boss")) == (["eve"], [])
    rows = [row[1:] for row in team.audit("tool", "outcome", "approver") if row[0] == "pay"]
    assert rows == [("succeeded", "boss"), ("withdrawn", None)]


@pytest.mark.parametrize(
    ("journal_location", "create", "outcome"),
    [("sqlite", create_agent, "succeeded"), ("postgres", langchains_agent, "unrecorded")],
    indirect=["journal_location"],
)
def test_a_graphs_own_interrupts_are_under_the_same_rules(on_each_database, create, outcome):
    def served(*arguments, **options):
        return durable(create(*arguments, **options))

    review = HumanInTheLoopMiddleware({"pay": True})
    team = Team(on_each_database.journal, options={"middleware": [review]}, create=served)
    team.ask("ann", "t", "Pay eve")
    with team.journal.database.writing() as connection:  # As format 1 left it.
        connection.execute(threads.update().values(interrupts=None))
    assert badge(team, "boss") == 1
    team.post("ann", "threads/t/decisions", team.body({"eve": APPROVE}), 403)
    team.decide("boss", {"eve": APPROVE})
    for fork, edit in (("same", {}), ("edited", {"arguments": {"to": "ann"}})):
        team.post("ann", "threads/t/forks", {"thread": fork, "at": 1, **edit})
        assert [call["thread"] for call in team.inbox("boss")] == [fork]
        assert team.post("ann", f"threads/{fork}/cancel")["stop_reason"] == "cancelled"
    assert (team.paid, team.inbox("boss")) == (["eve"], [])
    assert team.ask("ann", "edited", "Hello.")["answer"] == "Finished."
    assert team.audit("thread", "outcome", "approver") == [
        ("t", outcome, "boss"),
        ("same", "withdrawn", None),
        ("edited", "withdrawn", None),
    ]
    # A resume asks again, also about the call that was approved before the cancel.
    team.ask("ann", "u", "Pay joe kim")
    team.decide("boss", {"joe": APPROVE})
    team.post("ann", "threads/u/cancel")
    team.post("ann", "threads/u/resume")
    asked = {call["question"]: APPROVE for call in team.inbox("boss")}
    assert (len(asked), team.paid) == (2, ["eve"])
    team.decide("boss", asked)
    assert sorted(team.paid) == ["eve", "joe", "kim"]


def test_a_reused_call_id_does_not_approve_the_threads_next_call(team):
    class CountsFromZero(Obedient):
        def _generate(self, *arguments, **options):
            result = super()._generate(*arguments, **options)
            for number, made in enumerate(result.generations[0].message.tool_calls):
                made["id"] = str(number)
            return result

    def reusing_ids(_, tools, **options):
        return durable(langchains_agent(CountsFromZero(), tools, **options))

    review = HumanInTheLoopMiddleware({"pay": True})
    team = Team(team.journal, options={"middleware": [review]}, create=reusing_ids)
    for name in ("eve", "ann"):
        team.ask("ann", "t", calling(("pay", {"to": name})))
    for query in ("", "?user=ann&thread=t"):
        assert "other arguments" in team.decide("boss", {"0": APPROVE}, 409, query)["detail"]
    assert team.paid == []


@pytest.mark.parametrize("flag", ["yes", "auto"])
def test_no_flag_of_a_worker_passes_a_write(team, tmp_path, flag):
    def built(*_, **flags):
        model = ScriptedModel([call("send_email", to="a@example.com", subject="s", body="b"), "."])
        settings = Settings(outbox=str(tmp_path / "out"), **{flag: flag in flags})
        return build_agent(settings, team.journal, model)

    team = Team(team.journal, create=built)
    team.agent = built(**{flag: True})  # The worker's. The server keeps its own.
    [waiting] = team.ask("ann", "t", "Mail a@example.com")["pending"]
    assert "the user's message" in team.inbox("boss")[0]["sources"][0]["where"]
    team.decide("boss", {waiting["call_id"]: APPROVE})
    assert team.audit("outcome", "approver") == [("succeeded", "boss")]


def test_a_static_breakpoint_is_refused(team):
    with pytest.raises(SetupError, match="interrupt_before"):
        Team(team.journal, options={"interrupt_before": ["tools"]}, create=langchains_agent)


@pytest.mark.parametrize(
    ("keys", "flags", "options", "words"),
    [
        ("", {}, {}, "there are none"),
        (KEYS, {}, {"approvers": frozenset(["bos"])}, "'bos' is not a user.*boss"),
        (KEYS, {"yes": True}, {}, "--yes runs every write"),
        (KEYS, {"auto": True}, {}, "--auto runs"),
        (KEYS, {}, {"webhook": "hooks.example/secret"}, r"^--webhook takes a URL(?!.*secret)"),
    ],
)
def test_options_that_cannot_work_are_refused(monkeypatch, keys, flags, options, words):
    monkeypatch.setenv("THINKACT_API_KEYS", keys)
    options = {"approvers": frozenset(["boss"]), **options}
    with pytest.raises(SetupError, match=words):
        Hosting(Settings.load(flags), True, True, None, "127.0.0.1", 0, 1, 0, **options).run()
