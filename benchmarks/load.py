"""Many runs at once on one worker, with a stand-in model that takes 1 s a call. Linux only.

    python -m benchmarks.load [RUNS ...]

Each run takes 10 steps: 9 calls of the calculator and an answer. Added latency is the time from
the model's reply to its next request in the same run.
"""

import os
import re
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.provider import Provider
from tests.support.serving import Hosted, together
from thinkact.testing import call

STEPS = 10
MODEL_SECONDS = 1


def cpu_seconds(pid):
    """With that of its children, living or ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def server_and_worker(flags, worker_flags=()):
    return together(Hosted("serve", "--no-worker", *flags), Hosted("worker", *flags, *worker_flags))


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def load(runs, postgres):
    calls = defaultdict(list)

    def reply(body):
        asked = time.monotonic()
        time.sleep(MODEL_SECONDS)
        own = calls[body["messages"][1]["content"]]
        own.append((asked, time.monotonic()))
        return call("calculate", expression=f"{len(own)} + 1") if len(own) < STEPS else "Done."

    with Provider(reply) as model:
        flags = ["--journal", postgres.new_database(), "--model", "m", "--base-url", model.url]
        with server_and_worker(flags) as (server, worker), ThreadPoolExecutor(8) as clients:
            server.ask("warm", "Warm up.")
            calls.clear()
            pids = [worker.process.pid, postgres.pid, server.process.pid]
            before = [cpu_seconds(pid) for pid in pids]
            list(clients.map(lambda n: server.post(f"{n}/runs", {"message": str(n)}), range(runs)))
            while sum(map(len, list(calls.values()))) < runs * STEPS:
                time.sleep(0.2)
            cpu = [cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
            assert all(server.at_rest(n)["answer"] == "Done." for n in range(runs))
            memory = peak_megabytes(worker.process.pid)
    added = [1000 * (b[0] - a[1]) for own in calls.values() for a, b in pairwise(own)]
    cuts = statistics.quantiles(added, n=100)
    starts, ends = [own[0][0] for own in calls.values()], [own[-1][1] for own in calls.values()]
    at_once = max(sum(s <= t < e for s, e in zip(starts, ends, strict=True)) for t in starts)
    return [
        at_once,
        runs * STEPS / (max(ends) - min(starts)),
        cuts[49],
        cuts[98],
        memory,
        1000 * cpu[0] / (runs * STEPS),
        1000 * cpu[1] / (runs * STEPS),
        1000 * cpu[2] / runs,
    ]


def main():
    print(
        "| Runs at once | Steps a second | Added p50, ms | Added p99, ms | Worker's memory, MB "
        "| Worker's CPU, ms a step | Postgres's CPU, ms a step | Server's CPU, ms a run |"
    )
    print("|---" * 8 + "|")
    with Postgres(waits_for_disk=True) as postgres:
        for runs in map(int, sys.argv[1:] or [10, 25, 50, 200]):
            print("|", " | ".join(f"{each:,.0f}" for each in load(runs, postgres)), "|", flush=True)


if __name__ == "__main__":
    main()
