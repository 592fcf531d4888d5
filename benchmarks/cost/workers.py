"""The job of 10 steps on workers with Postgres, which are given more runs than they can do."""

import sys
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import psycopg

from benchmarks.cost import job
from benchmarks.cost.bench import Bench, Samples, Subject
from benchmarks.cost.measuring import check_finished, step_ms
from benchmarks.load import cpu_seconds, server_and_worker
from tests.support.postgres import Postgres

_STEPS = 10
_RUNS = 40
_CONCURRENCY = 8
"""Low, so that the runs wait in the queue, and go to whichever process is free."""
_TOOLS = """
from benchmarks.cost.job import read_page
from thinkact import tool

tools = [tool(read_page, effect="read")]
"""
_OPEN_RUNS = "SELECT count(*) FROM thinkact_requests WHERE outcome IS NULL"


class Load(NamedTuple):
    steps_a_second: float
    step_ms: dict[str, float]
    """The CPU time of each party."""


@dataclass
class Deployment:
    postgres: Postgres
    journal: psycopg.Connection[Any]
    server: Any
    worker: Any

    @classmethod
    def start(
        cls, bench: Bench, postgres: Postgres, processes: int, cleanup: ExitStack
    ) -> "Deployment":
        url, tools = postgres.new_database(), bench.folder / "tools.py"
        tools.write_text(_TOOLS)
        flags = ["--journal", url, "--model", "scripted", "--base-url", bench.url]
        flags += ["--tools", tools, "--only", "read_page"]
        own = ["--processes", processes, "--concurrency", _CONCURRENCY]
        server, worker = cleanup.enter_context(server_and_worker(flags, own))
        journal = cleanup.enter_context(psycopg.connect(url, autocommit=True))
        deployment = cls(postgres, journal, server, worker)
        deployment.load(_CONCURRENCY * processes)  # To warm up.
        return deployment

    def load(self, runs: int = _RUNS) -> Load:
        threads = [uuid.uuid4().hex for _ in range(runs)]
        before, began = self._cpu_seconds(), time.monotonic()
        for thread in threads:
            self.server.post(f"{thread}/runs", {"message": job.task(_STEPS)})
        while self.journal.execute(_OPEN_RUNS).fetchone() != (0,):
            time.sleep(0.05)
        seconds, after = time.monotonic() - began, self._cpu_seconds()
        check_finished(*(self.server.get(thread)["answer"] for thread in threads))
        steps = runs * _STEPS
        return Load(steps / seconds, {k: 1000 * (after[k] - before[k]) / steps for k in after})

    def _cpu_seconds(self) -> dict[str, float]:
        return {
            "worker": cpu_seconds(self.worker.process.pid),
            "Postgres": cpu_seconds(self.postgres.pid),
            "server": cpu_seconds(self.server.process.pid),
            "model": time.process_time() - time.thread_time(),
            "client": time.thread_time(),
        }


class Rounds(NamedTuple):
    library_ms: Samples
    one_process: list[Load]
    two_processes: list[Load]


def measure(bench: Bench) -> Rounds:
    rounds = Rounds([], [], [])
    with Postgres(waits_for_disk=True) as postgres, ExitStack() as cleanup:
        one, two = (Deployment.start(bench, postgres, count, cleanup) for count in (1, 2))
        for _ in range(bench.rounds):
            library = Subject("thinkact", step_ms, ("thinkact", _STEPS))
            rounds.library_ms.append(bench.sample(library))
            rounds.one_process.append(one.load())
            rounds.two_processes.append(two.load())
    print(f"One process: {_summary(rounds.one_process)}", file=sys.stderr)
    print(f"Two processes: {_summary(rounds.two_processes)}", file=sys.stderr)
    return rounds


def busy_cores(loads: list[Load]) -> float:
    return median(load.steps_a_second * sum(load.step_ms.values()) / 1000 for load in loads)


def _summary(loads: list[Load]) -> str:
    speed = median(load.steps_a_second for load in loads)
    parts = (f"{k} {median(load.step_ms[k] for load in loads):.1f}" for k in loads[0].step_ms)
    return (
        f"{speed:.0f} steps a second on {busy_cores(loads):.2f} cores. "
        f"CPU a step, in ms: {', '.join(parts)}."
    )
