"""Timing on long threads. Their past is made of copies of a real step, which saves minutes."""

import gc
import uuid
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.cost import job
from benchmarks.cost.agents import bare_loop, new_thread, thinkact_graph
from benchmarks.cost.measuring import check_finished, cpu_ms, new_folder

_STEPS_TIMED = 30
_TURNS_TIMED = 10
_WINDOW = 32_000
"""100 turns fill it already, so that the threads differ in length and the prompts do not."""


@dataclass
class _TimedTool:
    """Notes the time of each call, so that a run's start can be left out."""

    times: list[float] = field(default_factory=list)

    def read_page(self, number: int) -> str:
        """Read a page."""
        self.times.append(cpu_ms())
        return job.read_page(number)

    def step_ms(self) -> float:
        return (self.times[-1] - self.times[-1 - _STEPS_TIMED]) / _STEPS_TIMED


def _say(graph: Any, thread: Any, *messages: Any) -> list[Any]:
    state = graph.invoke({"messages": list(messages)}, thread)
    check_finished(state["messages"][-1].text)
    return list(state["messages"])


def _copies(messages: list[Any], count: int) -> list[Any]:
    """Messages with one call among them, again and again, each time with a page of its own."""
    copies = []
    for number in range(count):
        for message in messages:
            copy = message.model_copy(update={"id": uuid.uuid4().hex}, deep=True)
            if copy.type == "tool":
                copy.tool_call_id, copy.content = f"c{number:08}", job.read_page(number)
            for call in getattr(copy, "tool_calls", ()):
                call.update(id=f"c{number:08}", args={"number": number})
            copies.append(copy)
    return copies


def late_step_ms(url: str, folder: Path, steps_before: int) -> float:
    """A step of thinkact's, in a run that has made so many. All of them are sent."""
    tool = _TimedTool()
    graph = thinkact_graph(url, new_folder(folder), tools=[tool.read_page])
    _, *step, _ = _say(graph, new_thread(), job.task(1))
    task = job.task(steps_before + _STEPS_TIMED + 2)
    _say(graph, new_thread(), task, *_copies(step, steps_before))
    return tool.step_ms()


def late_bare_step_ms(url: str, folder: Path, steps_before: int) -> float:
    tool, earlier = _TimedTool(), list[Any]()
    for number in range(steps_before):
        result = {"role": "tool", "tool_call_id": f"call_{number}"}
        earlier += [job.reply_with_call(number), {**result, "content": job.read_page(number)}]
    agent = bare_loop(url, folder, tool.read_page, earlier)
    check_finished(agent(job.task(steps_before + _STEPS_TIMED + 2)))
    return tool.step_ms()


@cache
def _long_thread(url: str, folder: Path, turns: int) -> tuple[Any, Any]:
    graph, thread = thinkact_graph(url, new_folder(folder), window=_WINDOW), new_thread()
    turn = _say(graph, new_thread(), job.task(1))
    _say(graph, thread, *_copies(turn, turns - 1), job.task(1))
    return graph, thread


def turn_ms(url: str, folder: Path, turns_before: int) -> float:
    """A question, a call and an answer, in the process that made the thread's last turn."""
    graph, thread = _long_thread(url, folder, turns_before)
    gc.collect()
    began = cpu_ms()
    for _ in range(_TURNS_TIMED):
        _say(graph, thread, job.task(1))
    return (cpu_ms() - began) / _TURNS_TIMED
