"""The interrupts of a graph of one's own, over REST and AG-UI."""

import asyncio
import json
from contextlib import suppress

import pytest
from langchain.agents import create_agent as langchain_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from tests.server.in_process import Obedient, Served, calling
from thinkact import create_agent, open_journal
from thinkact.runs.worker import Worker

makers = pytest.mark.parametrize("make", [create_agent, langchain_agent], ids=["ours", "theirs"])
modes = pytest.mark.parametrize("mode", ["batched", "per_call"])
PAY, PAY_MORE, WIPE = ("pay", {"amount": 1}), ("pay", {"amount": 2}), "wipe"
done = []


@tool
def pay(amount: int) -> str:
    """Pay."""
    done.append(amount)
    return f"paid {amount}"


@tool
def wipe() -> str:
    """Wipe."""
    done.append("wiped")
    return "wiped"


@tool
def ask_twice() -> str:
    """Ask the same thing twice."""
    return json.dumps([interrupt({"ask": "Which?"}), interrupt({"ask": "Which?"})])


@pytest.fixture
def journal(tmp_path):
    done.clear()
    with open_journal(tmp_path / "journal.db") as opened:
        yield opened


def reviewed(make, journal, mode="batched"):
    rules = {"pay": True, "wipe": {"allowed_decisions": ["reject"], "description": "For good."}}
    review = HumanInTheLoopMiddleware(rules, interrupt_mode=mode)
    return Served(make(Obedient(), [pay, wipe, ask_twice], middleware=[review]), journal)


def graph_of(*nodes):
    builder = StateGraph(MessagesState)
    for number, node in enumerate(nodes):
        builder.add_node(f"node_{number}", node).add_edge(START, f"node_{number}")
    return builder.compile()


def asking(value, **options):
    return lambda state: {"messages": [AIMessage(repr(interrupt(value, **options)))]}


@makers
@modes
def test_reviewed_calls_are_decided_one_by_one_within_their_choices(make, mode, journal):
    server = reviewed(make, journal, mode)
    paused = server.ask(calling(WIPE, PAY, PAY, PAY_MORE, ("pay", {"amount": 3})))
    pending = {call["call_id"]: call for call in paused["pending"]}
    assert {call["reason"] for call in pending.values()} == {"approval"}
    assert pending.keys() <= {call["call_id"] for call in paused["calls"]}
    decisions = iter(
        [
            {"type": "reject", "reason": "Keep it."},
            {"type": "approve"},
            {"type": "reject"},
            {"type": "edit", "arguments": {"amount": 20}},
            {"type": "respond", "value": "Paid in cash."},
        ]
    )
    result = paused
    for made in paused["calls"]:
        [call] = [call for call in result["pending"] if call["call_id"] == made["call_id"]]
        if call["tool"] == "wipe":
            assert (call["choices"], call["description"]) == (["reject"], "For good.")
            assert "only the type reject" in server.decide(call, "approve", status=422)["detail"]
        else:
            server.decide(call, "edit", status=422, arguments={"amount": "many"})
            server.decide(call, "respond", status=422, value=5)
        result = server.decide(call, **next(decisions))
        server.decide(call, "reject", status=409)
    assert (result["status"], sorted(done)) == ("answered", [1, 20])
    assert [call["status"] for call in result["calls"]].count("rejected") == 2
    assert "Keep it." in result["answer"]
    assert "Paid in cash." in result["answer"]
    for shown in (result, server.post("t/forks", {"thread": "f", "at": 2})):
        assert [call["arguments"] for call in shown["calls"] if "edited" in call] == [
            {"amount": 20}
        ]
    _, reply, *results = server.get("t/steps/2")["values"]["messages"]
    for parts in (
        results,
        reply["calls"],
        server.get("t/steps/1")["values"]["messages"][1]["calls"],
    ):
        assert [p["edited_arguments"] for p in parts if "edited_arguments" in p] == [{"amount": 20}]


@makers
@pytest.mark.parametrize("calls", [(PAY, PAY_MORE), ("ask_twice",)])
def test_a_new_message_drops_what_waits(make, calls, journal):
    server = reviewed(make, journal)
    server.ask(calling(*calls))
    [old, *_] = server.http.get("/api/inbox").json()["items"]
    assert server.ask("Wait.", rejects=[])["queued"] == ["Wait."]
    assert server.post("t/cancel")["status"] == "paused"
    assert server.ask("Never mind.")["answer"] == 'You said: "Never mind."'
    assert server.http.get("/api/inbox").json()["items"] == []
    [new, *_] = server.ask(calling(*calls))["pending"]
    server.decide(new, new["choices"][0], status=409, question=old["question"])
    assert done == []


@makers
def test_a_fork_asks_again(make, journal):
    server = reviewed(make, journal)
    [call] = server.ask(calling(PAY))["pending"]
    [shown] = server.http.get("/api/inbox").json()["items"]
    assert server.post("t/forks", {"thread": "same"})["pending"] == [call]
    server.decide(call, "approve", "same", 409, question=shown["question"])
    [edited] = server.post("t/forks", {"thread": "f", "arguments": {"amount": 7}})["pending"]
    assert server.decide(edited, "approve", "f")["answer"] == "paid 7"
    assert (server.get("t")["pending"], done) == ([call], [7])


@makers
def test_two_interrupts_in_a_row_in_one_tool(make, journal):
    server = reviewed(make, journal)
    [first] = server.ask(calling("ask_twice"))["pending"]
    assert (first["reason"], first["value"]) == ("interrupt", {"ask": "Which?"})
    server.decide(first, "respond", status=422)
    [second] = server.decide(first, "respond", value=None)["pending"]
    server.decide(first, "respond", status=409, value=1)
    assert server.decide(second, "respond", value=False)["answer"] == "[null, false]"


def test_several_interrupts_at_once_take_any_json(journal):
    values = [None, False, 0, "", [], {}, {"type": "approve"}, {"0" * 32: 1}]
    server = Served(graph_of(*map(asking, range(len(values)))), journal)
    pending = sorted(server.ask("Go.")["pending"], key=lambda call: call["value"])
    assert len(server.decide(pending[0], "respond", value=values[0])["pending"]) == len(values) - 1
    rest = {c["call_id"]: {"type": "respond", "value": values[c["value"]]} for c in pending[1:]}
    assert server.post("t/decisions", {"decisions": rest})["status"] == "answered"
    assert [item["text"] for item in server.get("t/history")["items"][1:]] == [*map(repr, values)]


def test_a_fork_of_a_graph_with_its_own_nodes(journal):
    builder = StateGraph(MessagesState).add_edge(START, "draft")
    builder.add_sequence(
        [("draft", lambda _: {"messages": [AIMessage("Draft.")]}), ("ask", asking(1))]
    )
    server = Served(builder, journal)
    [call] = server.ask("Go.")["pending"]
    [forked] = server.post("t/forks", {"thread": "f"})["pending"]
    server.decide(call, "respond", "f", 409, value=1)
    assert server.decide(forked, "respond", "f", value=2)["answer"] == "2"
    assert server.get("t")["pending"] == [call]


def test_an_answer_is_checked_against_the_response_schema(journal):
    class Seats(BaseModel):
        count: int

    server = Served(graph_of(asking(Seats(count=1), response_schema=Seats)), journal)
    [call] = server.ask("Go.")["pending"]
    assert call["value"] == {"count": 1}
    assert (
        "value.count" in server.decide(call, "respond", status=422, value={"count": "x"})["detail"]
    )
    assert server.decide(call, "respond", value={"count": 2})["answer"] == "Seats(count=2)"


def test_a_pattern_that_only_pydantic_reads_does_not_refuse_the_answer(journal):
    class Guest(BaseModel):
        name: str = Field(pattern=r"^\p{L}+$")

    server = Served(graph_of(asking("Who?", response_schema=Guest)), journal)
    [call] = server.ask("Go.")["pending"]
    assert server.decide(call, "respond", value={"name": "Zoë"})["answer"] == "Guest(name='Zoë')"


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("stops_at", ["before", "after"])
@pytest.mark.parametrize("is_cancel", [False, True])
def test_a_run_that_breaks_off_uses_its_answer_once(is_nested, stops_at, is_cancel, journal):
    stop = {}

    async def hang_once(place):
        if reached := stop.pop(place, None):
            reached.set()
            await asyncio.Event().wait()

    async def node(state):
        await hang_once("before")
        first = interrupt("first")
        await hang_once("after")
        return {"messages": [AIMessage(f"{first} {interrupt('second')}")]}

    async def break_off():
        reached = stop[stops_at] = asyncio.Event()
        worker = Worker(journal, server.agent)
        working, watching = map(asyncio.create_task, (worker.advance("t"), worker.watch()))
        await reached.wait()
        journal.requests.cancel("t") if is_cancel else working.cancel()
        with suppress(asyncio.CancelledError):
            await working
        watching.cancel()

    server = Served(graph_of(graph_of(node) if is_nested else node), journal)
    [call] = server.ask("Go.")["pending"]
    server.works = False
    server.decide(call, "respond", value="A")
    asyncio.run(break_off())
    server.works = True
    if is_cancel:
        assert (server.get("t")["stop_reason"], server.get("t")["pending"]) == ("cancelled", [])
        if server.post("t/resume")["pending"] == [call]:
            server.decide(call, "respond", value="A")
    else:
        server.work("t")
    [call] = server.get("t")["pending"]
    assert call["value"] == "second"
    assert server.decide(call, "respond", value="B")["answer"] == "A B"


@makers
def test_over_ag_ui(make, journal):
    server = reviewed(make, journal)

    def resume(asked, payload, status="resolved"):
        entry = {"interruptId": asked["id"], "status": status, "payload": payload}
        return server.ag_ui(resume=[entry])

    [asked] = server.ag_ui(calling(PAY))[-1]["outcome"]["interrupts"]
    assert asked["reason"] == "tool_call"
    assert "respond" in asked["responseSchema"]["properties"]["type"]["enum"]
    assert resume(asked, {"approved": True, "editedArgs": {}}).status_code == 422
    ended = resume(asked, {"approved": True, "editedArgs": {"amount": 9}})[-1]
    assert (ended["outcome"]["type"], done) == ("success", [9])

    [first] = server.ag_ui(calling("ask_twice"))[-1]["outcome"]["interrupts"]
    assert first["metadata"]["value"] == {"ask": "Which?"}
    assert resume(first, None, "cancelled").status_code == 422
    [second] = resume(first, {"approved": False})[-1]["outcome"]["interrupts"]
    assert resume(first, 1).status_code == 409
    assert resume(second, 0)[-2]["messages"][-1]["content"] == '[{"approved": false}, 0]'
