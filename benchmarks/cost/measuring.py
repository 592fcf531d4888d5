"""Timing one agent, inside its own process."""

import gc
import time
from functools import cache
from pathlib import Path

from benchmarks.cost import job
from benchmarks.cost.agents import AGENTS, Agent

_LEAST_STEPS = 100
"""A shorter job is repeated, so that one sample is not all noise."""


@cache
def _warmed_up(name: str, url: str, folder: Path) -> Agent:
    folder.mkdir()
    agent = AGENTS[name][1](url, folder)
    agent(job.task(3))
    return agent


def milliseconds(name: str, url: str, folder: Path, steps: int) -> float:
    """User and system time of all threads, for each call of the tool."""
    agent, jobs = _warmed_up(name, url, folder / name), max(1, _LEAST_STEPS // steps)
    gc.collect()
    began = time.process_time()
    answers = {agent(job.task(steps)) for _ in range(jobs)}
    spent = time.process_time() - began
    if answers != {job.ANSWER}:
        raise RuntimeError(f"{name} did not finish the job: {answers}")
    return 1000 * spent / (steps * jobs)
