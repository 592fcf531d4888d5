"""Timing one agent, inside its own process. A time is in ms of CPU, of all threads."""

import gc
import time
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.cost import job
from benchmarks.cost.agents import AGENTS, Agent

_LEAST_STEPS = 100
"""A shorter job is repeated, so that one sample is not all noise."""


def cpu_ms() -> float:
    return 1000 * time.process_time()


def new_folder(parent: Path) -> Path:
    return Path(mkdtemp(dir=parent))


def check_finished(*answers: str) -> None:
    if set(answers) != {job.ANSWER}:
        raise RuntimeError(f"The agent did not finish the job: {answers}")


@cache
def _warmed_up(url: str, folder: Path, name: str, *options: int) -> Agent:
    agent = AGENTS[name][1](url, new_folder(folder), *options)
    agent(job.task(3))
    return agent


def step_ms(url: str, folder: Path, name: str, steps: int, *options: int) -> float:
    """The time of a whole run, for each call of the tool. `options` go to the agent's function."""
    agent, jobs = _warmed_up(url, folder, name, *options), max(1, _LEAST_STEPS // steps)
    gc.collect()
    began = cpu_ms()
    check_finished(*(agent(job.task(steps)) for _ in range(jobs)))
    return (cpu_ms() - began) / (steps * jobs)
