"""The table of targets. Each function measures one row."""

import os
from collections.abc import Callable
from functools import partial
from statistics import mean, median
from typing import NamedTuple

from benchmarks.cost import streams, workers
from benchmarks.cost.bench import Bench, Subject, ratio
from benchmarks.cost.long_threads import late_bare_step_ms, late_step_ms, turn_ms
from benchmarks.cost.measuring import step_ms
from tests.support.postgres import find_programs


class Row(NamedTuple):
    measure: str
    measured: str
    target: str


def run_of(agent: str, steps: int) -> Subject:
    return Subject(agent, step_ms, (agent, steps))


def against_langchain(bench: Bench, steps: int, target: float) -> Row:
    agents = ("thinkact", "thinkact-chat-openai", "langchain")
    own, chat_openai, langchain = bench.compare(*(run_of(agent, steps) for agent in agents))
    return Row(
        f"CPU a step at {steps} steps, against LangChain with `SqliteSaver`",
        f"{ratio(own, langchain):.2f} ({ratio(chat_openai, langchain):.2f} with `ChatOpenAI`)",
        f"{target} with either",
    )


def against_agno(bench: Bench) -> Row:
    own, agno = bench.compare(run_of("thinkact", 300), run_of("agno", 300))
    return Row("the same at 300 steps, against Agno", f"{ratio(own, agno):.2f}", "below 1")


def long_run(bench: Bench) -> Row:
    """The mean step of the run, from the middle of each of its thirds."""
    excess = []
    for steps_before in (500, 1500, 2500):
        own, bare = bench.compare(
            Subject("long run", late_step_ms, (steps_before,)),
            Subject("bare", late_bare_step_ms, (steps_before,)),
        )
        excess.append(median(own) - median(bare))
    return Row("a step at 3,000 steps, over the bare loop's", f"{mean(excess):.0f} ms", "15 ms")


def long_thread(bench: Bench) -> Row:
    long, short = bench.compare(*(Subject(f"{n} turns", turn_ms, (n,)) for n in (1000, 100)))
    measure = "a new turn on a thread of 1,000 turns, against one of 100"
    return Row(measure, f"{ratio(long, short):.1f} times", "1.5 times")


def many_tools(bench: Bench) -> Row:
    own, chat_openai = (
        ratio(*bench.compare(*(Subject(agent, step_ms, (agent, 10, n)) for n in (200, 20))))
        for agent in ("thinkact", "thinkact-chat-openai")
    )
    measured = f"{own:.1f} times ({chat_openai:.1f} with `ChatOpenAI`)"
    return Row("a step with 200 tools, against 20", measured, "1.3 times")


def on_workers(bench: Bench) -> list[Row]:
    cpu = "a worker's CPU a step, against the library's on SQLite"
    speed = "steps a second with `--processes 2`, against one"
    if not find_programs():
        return [Row(measure, "not measured: install Postgres", "") for measure in (cpu, speed)]
    library, one, two = workers.measure(bench)
    worker = [load.step_ms["worker"] for load in one]
    gain = ratio(*([load.steps_a_second for load in loads] for loads in (two, one)))
    cores = f"{workers.busy_cores(two):.1f} of {os.cpu_count()} cores busy"
    return [
        Row(cpu, f"{ratio(worker, library):.1f} times", "1.5 times"),
        Row(speed, f"{gain:.1f} times ({cores})", "1.7 times"),
    ]


def idle_streams(_: Bench) -> Row:
    measured = "; ".join(f"{name}: {figures}" for name, figures in streams.measure().items())
    measure = f"{streams.STREAMS} idle event streams' share of a core, and an event's delay"
    return Row(measure, measured, "5%, and 100 ms")


ROWS: dict[str, Callable[[Bench], Row | list[Row]]] = {
    "10-steps": partial(against_langchain, steps=10, target=1.0),
    "300-steps": partial(against_langchain, steps=300, target=0.4),
    "agno": against_agno,
    "long-run": long_run,
    "long-thread": long_thread,
    "many-tools": many_tools,
    "workers": on_workers,
    "streams": idle_streams,
}
