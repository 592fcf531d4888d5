"""The trace of a fork and of a failed step, and how its prompts are numbered."""

import json
import re

import pytest

from tests.support.modes import on, says
from thinkact import create_agent, open_journal
from thinkact.testing import ScriptedModel, call
from thinkact.trace.spans import Span, tree


def step(name, started, ended, *calls):
    details = {"run": "r", "calls": list(calls)}
    return Span("step", "step", name, started, ended, details)


def of_call(kind, started, ended, **details):
    return Span(kind, "send", "", started, ended, {"call_id": "c", **details})


@pytest.mark.parametrize(("tool_began", "idle_in_step"), [(101, 0), (174, 73)])
def test_idle_time_before_a_fork_is_not_counted(tool_began, idle_in_step):
    tool = of_call("tool", tool_began, tool_began + 1)
    [run] = tree([step("a", 100, 101, "c"), tool, step("b", 175, 176)])
    assert (run.seconds, run.as_json()["idle_seconds"], run.ended) == (3, 73, 176)
    assert (run.children[0].seconds, run.children[0].idle_seconds) == (2, idle_in_step)


def test_a_wait_for_a_person_is_counted():
    asked = of_call("wait", 101, 101, question="q")
    decided = of_call("wait", 160, 160, question="q", decision="approve")
    [run] = tree([step("a", 100, 101, "c"), asked, decided, of_call("tool", 160, 161)])
    assert (run.seconds, run.idle_seconds) == (61, 0)


def test_prompts_go_by_their_steps_even_if_they_failed(thinkact, tmp_path):
    def add(a: int) -> int:
        return a

    model = ScriptedModel([call("add", a=1), ValueError("out of order"), "One."])
    where = ("--journal", tmp_path / "journal.db")
    with open_journal(where[1]) as journal:
        agent = create_agent(model, [add], checkpointer=journal)
        with pytest.raises(ValueError, match="out of order"):
            agent.invoke(says("Add."), on("t"))
        shown = thinkact("trace", "t", "--prompt", 3, "--json", *where)
        [prompt] = json.loads(shown.stdout)["prompts"]
        assert (prompt["messages"][-1]["text"], prompt["error"]) == (
            "1",
            "ValueError: out of order",
        )
        agent.invoke(None, on("t"))
    assert "Model call 2 of 2" in thinkact("trace", "t", "--prompt", 3, *where).stdout
    thinkact("trace", "t", "--html", "run.html", *where)
    html = (tmp_path / "run.html").read_text()
    names = re.findall("<summary>(Step [^·<]*)", html)
    assert list(map(str.strip, names)) == ["Step 1", "Step 3 (no reply)", "Step 3"]
    assert re.findall('href="#(prompt-.*?)"', html) == re.findall('id="(prompt-.*?)"', html)
