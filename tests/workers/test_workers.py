"""Servers and workers as processes of their own, on one Postgres."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from benchmarks.chaos import chaos
from tests.support.provider import Hangs, Pauses
from tests.support.serving import Hosted, short_silence, together, until
from thinkact.testing import call

MAIL = call("send_email", to="a@example.com", subject="Hello", body="Text")
LONG = "One, two, three, four, five, six, seven, eight, nine and ten."
BLOCKING_TOOL = """
import time
from thinkact import tool

@tool(effect="write")
async def block() -> str:
    with open({marks!r}, "a") as marks:
        marks.write("x")
    time.sleep(6)
    return "Unblocked."
"""


@pytest.fixture
def flags(model, smtp, postgres_url):
    return [*model.flags, "--smtp", smtp.url, "--journal", postgres_url]


def server_on(flags, prepare=short_silence):
    return Hosted("serve", "--no-worker", *flags, prepare=prepare)


def worker_on(flags):
    return Hosted("worker", *flags, prepare=short_silence)


def texts(server, thread="t"):
    return [item["text"] for item in server.get(f"{thread}/history")["items"]]


def count(url, rows):
    with psycopg.connect(url) as connection:
        return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def locks_held(url):
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    return count(url, f"pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND {here}")


def test_they_start_together_and_any_server_steers_any_run(flags, model, smtp, postgres_url):
    hosted = server_on(flags), server_on(flags), worker_on(flags), worker_on(flags)
    with together(*hosted) as (one, other, *_):
        slow = Pauses(LONG)
        (waiting,) = one.ask("t", model.task("Mail.", MAIL, slow))["pending"]
        until(lambda: locks_held(postgres_url) == 0)
        until(lambda: count(postgres_url, "thinkact_queue.procrastinate_jobs") == 0)
        other.post("t/decisions", {"decisions": {waiting["call_id"]: {"type": "approve"}}})
        next(event for event in one.events("t") if event["event"] == "delta")
        other.post("t/cancel")
        assert one.at_rest("t")["stop_reason"] == "cancelled"
        slow.go_on.set()
        for number in range(6):
            (one, other)[number % 2].post("order/runs", {"message": str(number)})
        one.at_rest("order")
        assert texts(other, "order")[::2] == list("012345")
    assert len(smtp.mails) == 1


def test_one_worker_runs_many_threads_on_few_connections(flags, model, postgres_url):
    hangs = [Hangs() for _ in range(40)]
    with together(server_on(flags), worker_on(flags)) as (server, worker):
        for number, hang in enumerate(hangs):
            server.post(f"{number}/runs", {"message": model.task(str(number), hang)})
        assert all(hang.reached.wait(60) for hang in hangs)
        assert "thinkact_active_runs 40.0" in worker.http.get("/metrics").text
        assert count(postgres_url, "pg_stat_activity WHERE datname = current_database()") < 32


def _never_enqueue():
    from thinkact.runs.queue import Queue

    async def lost(self, thread):
        pass

    Queue.announce = lost


def test_a_run_that_was_recorded_and_never_enqueued_is_found(flags):
    with together(server_on(flags, _never_enqueue), worker_on(flags)) as (server, _):
        assert server.ask("t", "Hi.")["answer"] == "You said: Hi."


def test_a_mail_in_flight_when_its_worker_dies_is_put_to_a_person(flags, model, smtp):
    smtp.seconds_to_confirm = 60
    with together(server_on(flags), worker_on([*flags, "--yes"])) as (server, worker):
        server.post("t/runs", {"message": model.task("Mail.", MAIL, "Sent.")})
        until(lambda: smtp.mails)
        worker.restart()
        (waiting,) = server.at_rest("t")["pending"]
        assert waiting["reason"] == "unknown_outcome"
        server.post("t/decisions", {"decisions": {waiting["call_id"]: {"type": "done"}}})
        assert (server.at_rest("t")["answer"], len(smtp.mails)) == ("Sent.", 1)


def test_a_frozen_worker_that_wakes_writes_nothing_and_starts_no_tool(flags, model, smtp):
    late = Pauses(MAIL)
    with together(server_on(flags), worker_on([*flags, "--yes"])) as (server, frozen):
        server.post("t/runs", {"message": model.task("Mail.", late, "Sent.")})
        until(lambda: model.requests)
        frozen.send(signal.SIGSTOP)
        late.go_on.set()
        model.task("Mail.", "I will not.")
        with worker_on(flags):
            server.at_rest("t")
        frozen.send(signal.SIGCONT)
        until(lambda: "lost its lock" in frozen.log)
        assert server.ask("t", "Hi.")["status"] == "answered"
        assert texts(server) == ["Mail.", "I will not.", "Hi.", "You said: Hi."]
    assert not smtp.mails


def test_a_frozen_worker_that_wakes_does_not_record_the_call_it_was_in(flags, model, smtp):
    smtp.may_confirm.clear()
    with together(server_on(flags), worker_on([*flags, "--yes"])) as (server, frozen):
        server.post("t/runs", {"message": model.task("Mail.", MAIL, "Sent.")})
        until(lambda: smtp.mails)
        frozen.send(signal.SIGSTOP)
        smtp.may_confirm.set()
        with worker_on(flags):
            paused = server.at_rest("t")
        frozen.send(signal.SIGCONT)
        until(lambda: "taken up again" in frozen.log)
        assert server.get("t") == paused
    assert paused["pending"][0]["reason"] == "unknown_outcome"


def test_a_tool_that_blocks_its_worker_is_not_taken_for_death(flags, model, tmp_path):
    marks = tmp_path / "marks"
    (tmp_path / "tools.py").write_text(BLOCKING_TOOL.format(marks=str(marks)))
    flags += ["--tools", tmp_path / "tools.py", "--yes"]
    with together(server_on(flags), worker_on(flags), worker_on(flags)) as (server, *workers):
        result = server.ask("t", model.task("Block.", call("block"), "Done."))
        assert not any("taken up again" in worker.log for worker in workers)
    assert (result["answer"], marks.read_text(), len(model.requests)) == ("Done.", "x", 2)


def test_a_run_that_outlasts_the_drain_goes_to_another_worker(flags, model):
    hang = Hangs()
    with together(server_on(flags), worker_on([*flags, "--drain-seconds", 0.2])) as (server, first):
        server.post("t/runs", {"message": model.task("Wait.", hang)})
        assert hang.reached.wait(60)
        model.task("Wait.", "Done.")
        assert first.stop() == 0
        with worker_on(flags):
            assert server.at_rest("t")["answer"] == "Done."


def test_a_restart_of_postgres_is_survived(flags, model, postgres):
    slow = Pauses(LONG)
    hosted = together(server_on(flags), worker_on(flags))
    with hosted as (server, worker), ThreadPoolExecutor() as pool:
        server.post("t/runs", {"message": model.task("Count.", slow)})
        events = server.events("t")
        next(event for event in events if event["event"] == "delta")
        rest = pool.submit(list, events)
        postgres.stop()
        try:
            assert worker.http.get("/readyz").status_code == 503
            assert worker.http.get("/healthz").status_code == 200
            assert "127.0.0.1" not in server.post("t/runs", {"message": "No."}, 503)["detail"]
            slow.go_on.set()
            time.sleep(1)
        finally:
            postgres.start()
        assert rest.result()[-1]["data"]["answer"] == LONG
        assert server.ask("t", "Hi.")["answer"] == "You said: Hi."


def test_old_threads_are_pruned_but_not_those_that_wait(flags, model, postgres_url, thinkact):
    with Hosted("serve", *flags) as server:
        server.ask("done", "Hi.")
        server.ask("paused", model.task("Mail.", MAIL))
        server.post("running/runs", {"message": model.task("Wait.", Hangs())})

        def left_after(*options):
            assert thinkact("threads", "prune", "--journal", postgres_url, *options).code == 0
            return {item["thread"] for item in server.http.get("/api/threads").json()["items"]}

        assert "done" in left_after("--older-than", 1)
        assert "done" in left_after("--older-than", 0, "--dry-run")
        assert left_after("--older-than", 0) == {"paused", "running"}


def test_chaos(postgres):
    found = chaos(40, seed=1, postgres=postgres, silence=3, prepare=short_silence)
    assert found["kills"]
    assert found["long freezes"]
    assert found["answered"] + found.get("unknown_outcome", 0) == 40
