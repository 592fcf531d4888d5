"""Ctrl-C, a cancel and an abandoned stream."""

import asyncio
import signal
import threading

import pytest

from tests.middleware.rig import CLIENTS, interruptible
from tests.support.modes import on, says
from tests.support.provider import Hangs
from thinkact import tool
from thinkact.testing import call

PROGRAM = """
import asyncio, sys, threading
from langgraph.checkpoint.memory import InMemorySaver
from tests.support.signals import hear_ctrl_c
from thinkact import create_agent, load_model, tool

hear_ctrl_c()

@tool(effect="read")
def hang() -> str:
    "Hang."
    print("hanging", flush=True)
    threading.Event().wait()

model = load_model("stand-in", base_url=sys.argv[1])
agent = create_agent(model, [hang], checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "t"}}
for text in ("Hang in the tool.", "Hang in the model.", "Answer."):
    given = {"messages": [("user", text)]}
    try:
        if sys.argv[2] == "sync":
            state = agent.invoke(given, thread)
        else:
            state = asyncio.run(agent.ainvoke(given, thread))
    except KeyboardInterrupt:
        pass
print(*(each.text for each in state["messages"]), sep="\\n")
"""
CTRL_C_BETWEEN_CHUNKS = """
import signal, threading
from langgraph.config import get_stream_writer
from thinkact import create_agent, tool
from thinkact.testing import ScriptedModel, call

@tool(effect="read")
def hang() -> str:
    "Hang."
    get_stream_writer()("hanging")
    threading.Event().wait()

agent = create_agent(ScriptedModel([call("hang")]), [hang])
for chunk in agent.stream({"messages": "Hang."}, stream_mode="custom"):
    if chunk == "hanging":
        # Ctrl-C comes as the next read begins, before the agent has set its handler.
        signal.getsignal = signal.raise_signal
"""


@pytest.mark.parametrize("form", ["sync", "async"])
def test_after_ctrl_c_the_thread_goes_on_and_the_process_exits(serve, form):
    hangs = Hangs()
    provider = serve([call("hang"), hangs, "Still here."])
    with interruptible(PROGRAM, provider.url, form) as process:
        assert process.stdout.readline() == "hanging\n"
        process.send_signal(signal.SIGINT)
        assert hangs.reached.wait(60)
        process.send_signal(signal.SIGINT)
        # The tool and the request are still hanging.
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "interrupted during this call" in output
    assert output.endswith("Still here.\n")


def test_ctrl_c_between_two_chunks_of_a_stream_ends_the_process():
    with interruptible(CTRL_C_BETWEEN_CHUNKS) as process:
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


async def _cancel_when(reached, agent):
    task = asyncio.ensure_future(agent.agent.ainvoke(says("Go."), on("t")))
    assert await asyncio.to_thread(reached.wait, 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    return await agent.agent.ainvoke(says("And now?"), on("t"))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_cancel_during_a_model_call_leaves_a_usable_thread(rig, client):
    hangs = Hangs()
    agent = rig([call("query", q="x"), hangs, "Still here."], client)
    agent.state = asyncio.run(_cancel_when(hangs.reached, agent))
    assert agent.ending == ("answered", "Still here.")
    assert agent.results == ["rows for x"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_cancel_during_a_tool_closes_its_call(rig, client):
    started = threading.Event()

    @tool(effect="read")
    async def hang() -> None:
        """Hang."""
        started.set()
        await asyncio.Event().wait()

    agent = rig([call("hang"), "Still here."], client, tools=[hang])
    agent.state = asyncio.run(_cancel_when(started, agent))
    assert agent.ending == ("answered", "Still here.")
    assert agent.results == ["The run was interrupted during this call, so it has no result."]


@pytest.mark.parametrize("form", ["sync", "async"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_stream_that_is_abandoned_at_a_call_closes_it_as_not_run(rig, client, form):
    agent = rig([call("query", q="x")], client)

    async def abandon():
        events = agent.agent.astream(says("Go."), on("t"), stream_mode="updates")
        assert "model" in await anext(events)
        await events.aclose()

    if form == "async":
        asyncio.run(abandon())
    else:
        for update in agent.agent.stream(says("Go."), on("t"), stream_mode="updates"):
            assert "model" in update
            break
    agent.assert_thread_goes_on()
    assert agent.ran == []
    assert not any("rows" in each for each in agent.results)
    assert all(each.startswith("Not run") for each in agent.results)
