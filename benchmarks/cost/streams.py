"""Idle event streams on a real server, and how soon an event reaches a client among them.

    python -m benchmarks.cost.streams [STREAMS]

Each stream follows a run of its own, which waits for a silent model or for its turn. The CPU time
is all of the server's, and of Postgres's. A delay is from the model's sending to the client's
reading. Linux only, and it needs Postgres installed.
"""

import queue
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from statistics import median

from benchmarks.load import cpu_seconds
from tests.support.postgres import Postgres
from tests.support.provider import Hangs, Pauses, Says
from tests.support.serving import Hosted, Scripts, together, until
from thinkact.testing import call

STREAMS = 500
_CONCURRENCY = 20
_IDLE_SECONDS = 30
"""As long as the time between a stream's pings."""
_TIMED_STEPS = 10


@dataclass
class Figures:
    core_share: float
    delays_ms: list[float]

    def __str__(self) -> str:
        delays = f"{median(self.delays_ms):.0f} ms, at most {max(self.delays_ms):.0f}"
        return f"{self.core_share:.1%} and {delays}"


class _TimedRun:
    """A run whose model sends each half of each reply only when it is told to."""

    def __init__(self, server: Hosted, model: Scripts) -> None:
        self._server = server
        self._replies: queue.SimpleQueue[Pauses | Hangs] = queue.SimpleQueue()
        self._asked: queue.SimpleQueue[None] = queue.SimpleQueue()
        task = model.task(server.url, *[self._reply] * (_TIMED_STEPS + 2))
        server.post("timed/runs", {"message": task})

    def _reply(self, _: object) -> Pauses | Hangs:
        self._asked.put(None)
        return self._replies.get()

    def delays_ms(self) -> list[float]:
        """Of a delta and of a whole message, in each step after the first."""
        delays, pauses = [], random.Random(0)
        with closing(self._server.events("timed")) as events:

            def time_event(kind, send, *arguments):
                time.sleep(pauses.uniform(0.05, 0.1))  # So as not to keep time with a poll.
                sent = time.monotonic()
                send(*arguments)
                next(e for e in events if e["event"] == kind and "word" in e["data"]["text"])
                delays.append(1000 * (time.monotonic() - sent))

            for step in range(_TIMED_STEPS + 1):
                self._asked.get(timeout=60)
                reply = Pauses(Says("word " * 20, [call("calculate", expression=f"{step} + 1")]))
                time_event("delta", self._replies.put, reply)
                time_event("message", reply.go_on.set)
        self._replies.put(Hangs())
        return delays[2:]


def _open_streams(server: Hosted, task: str, count: int, stack: ExitStack) -> None:
    for number in range(count):
        server.post(f"{number}/runs", {"message": task})
    for number in range(count):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        client.sendall(
            f"GET /api/threads/{number}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        lines = stack.enter_context(client.makefile())
        assert "200" in lines.readline()
    next(line for line in lines if '"running"' in line)


def measure(count: int = STREAMS) -> dict[str, Figures]:
    """By database. The two servers idle at the same time, which halves the wait."""
    with ExitStack() as stack:
        postgres, model = stack.enter_context(Postgres()), stack.enter_context(Scripts())
        flags = ["serve", *model.flags, "--concurrency", _CONCURRENCY]
        hosted = Hosted(*flags), Hosted(*flags, "--journal", postgres.new_database())
        servers = stack.enter_context(together(*hosted))
        timed = [_TimedRun(server, model) for server in servers]
        task = model.task("Wait.", Hangs())
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: _open_streams(server, task, count, stack), servers))
        until(lambda: len(model.requests) >= len(servers) * min(count + 1, _CONCURRENCY))

        pids = [server.process.pid for server in servers] + [postgres.pid]
        before = [cpu_seconds(pid) for pid in pids]
        time.sleep(_IDLE_SECONDS)
        on_sqlite, *on_postgres = (
            (cpu_seconds(pid) - earlier) / _IDLE_SECONDS
            for pid, earlier in zip(pids, before, strict=True)
        )
        return {
            "SQLite": Figures(on_sqlite, timed[0].delays_ms()),
            "Postgres": Figures(sum(on_postgres), timed[1].delays_ms()),
        }


if __name__ == "__main__":
    for database, figures in measure(*map(int, sys.argv[1:])).items():
        print(f"{database}: {figures}")
