"""SIGKILL at every commit of a run with reads, parallel calls, an approval and a real mail."""

import math
import os
import signal
import threading
from functools import cache

import pytest
from langgraph.types import Command

from tests.support.modes import ainvoke, invoke, on, says
from tests.support.processes import exit_code_of
from tests.support.signals import hear_ctrl_c
from tests.tool_calls.killing import die, killed_runs
from tests.tool_calls.world import World, agent, decide, hand_built, send, waiting
from thinkact import open_journal, tool
from thinkact.runs.result import read_result
from thinkact.testing import ScriptedModel, call
from thinkact.tools.mail import email_tool

ANN = "ann@example.com"


@tool(effect="read")
def look_up(name: str) -> str:
    return f"{name}@example.com"


def insistent(messages):
    """A model that goes on asking for the mail until it has seen it succeed."""
    done = {each.name for each in messages if each.type == "tool" and each.status == "success"}
    if "send_email" in done:
        return "Sent."
    if "look_up" not in done:
        return [call("look_up", name="ann"), call("look_up", name="bob")]
    task = next(each.text for each in messages if each.type == "human")
    return [call("look_up", name="cy"), call("send_email", to=ANN, subject=task, body="Hello.")]


@cache
def tools_for(smtp_url):
    return [look_up, email_tool(smtp=smtp_url)]


def mailer(journal, smtp_url):
    tools = tools_for(smtp_url)
    return agent(ScriptedModel([insistent] * 9), tools, journal, approve=["send_email"])


def mail_ann(journal, thread, smtp_url):
    graph = mailer(journal, smtp_url)
    graph.invoke(decide(graph.invoke(says(thread), on(thread)), "approve"), on(thread))


def test_wherever_the_process_is_killed_the_mail_goes_once(journal_location, smtp):
    endings = set()
    for journal, thread in killed_runs(mail_ann, journal_location, smtp.url):

        def mails(thread=thread):
            return len(smtp.by_subject[thread])

        graph, config, sent_before = mailer(journal, smtp.url), on(thread), mails()
        state = graph.invoke(None if journal.get_tuple(config) else says(thread), config)
        assert read_result(journal, thread).questions == state.get("__interrupt__", [])
        pause = waiting(state)
        assert pause in ([], [("approval", ANN)], [("unknown_outcome", ANN)])
        assert mails() == (sent_before if pause else 1)
        if pause:
            # The person looks into the mailbox, and answers truly.
            answers = {"approval": "approve", "unknown_outcome": "done" if mails() else "retry"}
            state = graph.invoke(decide(state, answers[pause[0][0]]), config)
        assert (mails(), state["messages"][-1].text) == (1, "Sent."), thread
        endings.add((sent_before, pause[0][0] if pause else None))
    assert endings == {
        (0, "approval"),
        (0, None),
        (0, "unknown_outcome"),
        (1, "unknown_outcome"),
        (1, None),
    }


def die_in_the_tool(path, shape, mode, durability):
    graph = World(open_journal(path), mishaps=[die]).graph([send()], shape=shape)
    mode(graph, says("Go."), on("t"), durability=durability)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize(("shape", "mode"), [(agent, ainvoke), (hand_built, invoke)])
def test_no_durability_forgets_a_call(world, journal, shape, mode, durability):
    code = exit_code_of(die_in_the_tool, journal.database.path, shape, mode, durability)
    assert code == -signal.SIGKILL
    # The journal names the call even before the thread is resumed.
    [question] = read_result(journal, "t").questions
    graph = world.graph(["Done."], shape=shape)
    [asked] = graph.invoke(None, on("t"))["__interrupt__"]
    # Sources are traced when the agent puts the question, which it had not yet done.
    assert (asked.id, asked.value | {"sources": []}) == (question.id, question.value)
    graph.invoke(Command(resume={question.id: {"type": "done"}}), on("t"))
    assert (question.value["reason"], world.sent) == ("unknown_outcome", [])


def press_ctrl_c_in_the_tool(path):
    def hang():
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()

    hear_ctrl_c()
    world = World(open_journal(path), mishaps=[hang])
    graph = world.graph([[send(), call("send")]], world.tool(timeout=math.inf))
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(says("Go."), on("t"))


def test_ctrl_c_does_not_wait_for_a_write_and_leaves_it_unknown(journal):
    assert exit_code_of(press_ctrl_c_in_the_tool, journal.database.path) == 0
    [question] = read_result(journal, "t").questions
    assert question.value["reason"] == "unknown_outcome"
