"""A cancel stops a program, and neither it nor a kill leaves the sandbox's process behind."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress

import psutil
import pytest
from langgraph.types import Command

from tests.support.modes import on, says
from tests.support.processes import CONTEXT, started
from tests.support.serving import until
from tests.support.signals import hear_ctrl_c
from tests.tool_calls.world import World
from thinkact import open_journal
from thinkact.runs.result import read_result
from thinkact.testing import call
from thinkact.tools import code_tool
from thinkact.tools.code import sandbox

COMPUTING = "send(to='ann')\nwhile True: pass"
ONE_LONG_STEP = "send(to='ann')\n7 ** 10**8"
BATCH = "for to in ('ann', 'bob', 'cy'): send(to=to)"


def programmed(world, *steps):
    return world.graph(steps, code_tool([world.tool()]))


def sandbox_of(pid):
    [worker] = [child for child in psutil.Process(pid).children() if "monty" in child.name()]
    return worker


def wait_until_it_computes(worker):
    before = worker.cpu_times().user
    until(lambda: worker.cpu_times().user > before + 0.03)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def host(path, code, reached, seconds=600):
    """Runs a program as a terminal's job does. In a batch, the second write hangs."""
    os.setsid()
    hear_ctrl_c()
    sandbox.MAX_SECONDS, sandbox._CANCEL_SECONDS = seconds, 30

    def hang():
        reached.set()
        threading.Event().wait()

    world = World(open_journal(path), mishaps=[None, hang] if code == BATCH else [reached.set])
    with pytest.raises(KeyboardInterrupt):
        programmed(world, call("run_python", code=code)).invoke(says("Go."), on("t"))
    # A chat goes on after Ctrl-C, so the exit must not be what ends the sandbox.
    until(lambda: all(map(has_ended, psutil.Process().children())), 10)


def assert_it_can_be_resumed(journal, code):
    result = read_result(journal, "t")
    if code == COMPUTING:
        assert (result.stop_reason, result.calls[0]["status"]) == ("interrupted", "pending")
        [program] = journal.ledger.of_call("t", result.calls[0]["call_id"])
        assert not program.is_finished
        return
    [question] = result.questions
    assert question.value["reason"] == "unknown_outcome"
    assert question.value["arguments"] == {"to": "bob"}
    world = World(journal)
    programmed(world, "Done.").invoke(Command(resume={question.id: {"type": "done"}}), on("t"))
    assert world.sent == ["cy"]


def to_the_sandbox_first(pid, number):
    """A terminal signals the whole group, and either process may be the first to act on it."""
    worker = sandbox_of(pid)
    worker.send_signal(number)
    until(lambda: has_ended(worker))
    os.kill(pid, number)


@pytest.mark.parametrize(
    ("code", "send"),
    [(COMPUTING, os.kill), (COMPUTING, to_the_sandbox_first), (BATCH, os.killpg)],
    ids=["computing", "sandbox_first", "batch"],
)
def test_ctrl_c_stops_a_program(journal, code, send):
    reached = CONTEXT.Event()
    with started(host, journal.database.path, code, reached) as process:
        assert reached.wait(60)
        worker = sandbox_of(process.pid)
        if code == COMPUTING:
            wait_until_it_computes(worker)
        send(process.pid, signal.SIGINT)
        process.join(30)
        assert process.exitcode == 0
    assert has_ended(worker)
    assert_it_can_be_resumed(journal, code)


@pytest.mark.parametrize("code", [COMPUTING, BATCH], ids=["computing", "batch"])
def test_cancelling_the_task_stops_a_program(world, journal, code, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 600)
    reached = threading.Event()

    def hang():
        reached.set()
        threading.Event().wait()

    async def cancel_halfway():
        graph = programmed(world, call("run_python", code=code))
        task = asyncio.create_task(graph.ainvoke(says("Go."), on("t")))
        assert await asyncio.to_thread(reached.wait, 60)
        worker = sandbox_of(os.getpid())
        if code == COMPUTING:
            await asyncio.to_thread(wait_until_it_computes, worker)
        task.cancel()
        await asyncio.wait([task], timeout=30)
        assert task.cancelled()
        await asyncio.to_thread(until, lambda: has_ended(worker), 10)

    world.mishaps = [None, hang] if code == BATCH else [reached.set]
    asyncio.run(cancel_halfway())
    assert world.sent == (["ann", "bob"] if code == BATCH else ["ann"])
    assert_it_can_be_resumed(journal, code)


@pytest.mark.parametrize(
    ("code", "seconds"), [(ONE_LONG_STEP, 0.3), (BATCH, 600)], ids=["busy", "idle"]
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits another process's CPU")
def test_a_killed_host_leaves_no_sandbox_for_long(journal, code, seconds):
    reached = CONTEXT.Event()
    with started(host, journal.database.path, code, reached, seconds) as process:
        assert reached.wait(60)
        worker = sandbox_of(process.pid)
        if code == ONE_LONG_STEP:
            wait_until_it_computes(worker)
    until(lambda: has_ended(worker), 30)
