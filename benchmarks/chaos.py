"""Runs that each send one mail, on 2 servers and 3 workers, while things break at random.

    python -m benchmarks.chaos [RUNS [SEED]]

Workers are killed or frozen, and Postgres is stopped without warning once. It fails if a run is
lost, a mail is sent twice, or a run ends other than answered or paused on an unknown outcome.
"""

import json
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle

import httpx

from tests.support.postgres import Postgres
from tests.support.provider import Hangs, Provider
from tests.support.serving import Hosted, Scripts, together, until
from tests.support.smtp import MailServer
from thinkact.journal.locks import SILENCE_SECONDS
from thinkact.testing import call

RUNS_A_SECOND = 5


def mail_then_answer(body):
    time.sleep(0.3)
    task, last = body["messages"][1]["content"], body["messages"][-1]
    if last["role"] == "tool":
        return "Sent."
    return call("send_email", to="list@example.com", subject=task, body="Hello.")


def submit(servers, number):
    """As a client would: the same request to one server after another, until one accepts it."""
    request = {"json": {"message": str(number)}, "headers": {"Idempotency-Key": str(number)}}
    turns = cycle(servers[::-1] if number % 2 else servers)

    def is_accepted():
        with suppress(httpx.TransportError):
            reply = next(turns).http.post(f"/api/threads/{number}/runs", **request)
            assert reply.status_code in (202, 503), reply.text
            return reply.is_success

    until(is_accepted)


def harm(worker, chance, silence, enough):
    """Until `enough` is set. A freeze is too short to cost the worker its locks, or too long."""
    done = Counter()
    while not enough.wait(chance.uniform(0.2, 0.8) * silence):
        kind = chance.choice(["kills", "kills", "short freezes", "long freezes"])
        done[kind] += 1
        if kind == "kills":
            worker.kill()
            worker.start()
        else:
            worker.send(signal.SIGSTOP)
            time.sleep(silence * (0.15 if kind == "short freezes" else 1.4))
            worker.send(signal.SIGCONT)
        if not worker.process.is_alive():
            worker.start()  # One that starts while Postgres is down says so and exits.
    return done


def outcome(server, number):
    result = server.at_rest(number)
    asked = [e["text"] for e in server.get(f"{number}/history")["items"] if e["role"] == "user"]
    assert asked == [str(number)], asked
    assert result["status"] in ("answered", "paused"), result
    return result["pending"][0]["reason"] if result["pending"] else result["status"]


def chaos(runs, seed, postgres, silence=SILENCE_SECONDS, prepare=None):
    with Provider(mail_then_answer) as model, MailServer() as smtp:
        smtp.seconds_to_confirm = 0.3  # A kill in this time leaves the outcome unknown.
        flags = ["--journal", postgres.new_database(), "--smtp", smtp.url, "--yes"]
        flags += ["--model", "stand-in", "--base-url", model.url]
        servers = [Hosted("serve", "--no-worker", *flags, prepare=prepare) for _ in range(2)]
        workers = [Hosted("worker", *flags, prepare=prepare) for _ in range(3)]
        enough = threading.Event()
        with together(*servers, *workers), ThreadPoolExecutor(64) as pool:
            harms = [
                pool.submit(harm, worker, random.Random(f"{seed} {n}"), silence, enough)
                for n, worker in enumerate(workers)
            ]
            tasks = []
            for number in range(runs):
                tasks.append(pool.submit(submit, servers, number))
                tasks += [pool.submit(postgres.restart)] if number == runs // 2 else []
                time.sleep(1 / RUNS_A_SECOND)
            enough.set()
            faults = sum((each.result() for each in harms), Counter())
            for each in tasks:
                each.result()
            for worker in workers:
                if not worker.process.is_alive():
                    worker.start()
            outcomes = [outcome(servers[number % 2], number) for number in range(runs)]
            for each in (*servers, *workers):
                assert "Traceback" not in each.log, each.log[each.log.find("Traceback") - 300 :]
    mails = Counter(int(each["Subject"]) for each in smtp.mails)
    assert max(mails.values()) == 1, "a mail was sent twice"
    assert set(outcomes) <= {"answered", "unknown_outcome"}, Counter(outcomes)
    assert all(mails[n] for n, each in enumerate(outcomes) if each == "answered")
    return {**faults, **Counter(outcomes), "mails": len(smtp.mails)}


def takeover_seconds(postgres, number, delay):
    """From a signal to a worker that waits for its model, until another asks that model again."""
    with Scripts() as model:
        flags = ["--journal", postgres.new_database(), *model.flags]
        first, again = Hangs(), Hangs()
        with together(Hosted("serve", "--no-worker", *flags), Hosted("worker", *flags)) as both:
            both[0].post("t/runs", {"message": model.task("Wait.", first)})
            first.reached.wait()
            model.task("Wait.", again)
            with Hosted("worker", *flags):
                time.sleep(delay)
                started = time.monotonic()
                both[1].send(number)
                again.reached.wait()
                return round(time.monotonic() - started, 1)


def main(runs=500, seed=1):
    with Postgres(waits_for_disk=True) as postgres:
        print(json.dumps(chaos(runs, seed, postgres)), flush=True)
        for number in (signal.SIGKILL, signal.SIGSTOP):
            # A worker looks for lost runs every 2 s, so the tries are spread over that time.
            seconds = [takeover_seconds(postgres, number, delay) for delay in (0.3, 1, 1.7)]
            print(f"Taken over after {number.name} in {seconds} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
