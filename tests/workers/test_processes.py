"""`worker --processes`: several worker processes under a supervisor."""

import signal

import psutil
import pytest

from tests.support.provider import Hangs, Pauses
from tests.support.serving import Hosted, together, until


def workers_under(supervisor):
    children = psutil.Process(supervisor.process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_they_are_counted_replaced_drained_and_never_left_behind(model, postgres_url):
    flags = [*model.flags, "--journal", postgres_url]
    two = Hosted("worker", "--processes", 2, "--concurrency", 1, *flags)
    with together(Hosted("serve", "--no-worker", *flags), two) as (server, supervisor):

        def wait_for(route, text):
            until(lambda: text in supervisor.http.get(route).text)

        server.ask("first", "Hi.")
        wait_for("/metrics", 'thinkact_runs_total{status="answered"} 1.0')
        workers_under(supervisor)[0].kill()
        wait_for("/readyz", "1 of 2 processes work")
        supervisor.ready()
        assert "got the signal 9" in supervisor.log

        slow, workers = Pauses("One, two, three and four."), workers_under(supervisor)
        server.post("slow/runs", {"message": model.task("Count.", slow)})
        server.post("hung/runs", {"message": model.task("Wait.", Hangs())})
        wait_for("/metrics", "thinkact_active_runs 2.0")  # One in each.
        wait_for("/metrics", 'process_cpu_seconds_total{process="2"}')

        supervisor.send(signal.SIGTERM)
        until(lambda: supervisor.log.count("Waiting up to") == 2)
        for worker in workers:
            worker.send_signal(signal.SIGINT)  # A terminal signals them too.
        wait_for("/readyz", "draining")
        slow.go_on.set()
        assert server.at_rest("slow")["status"] == "answered"
        wait_for("/metrics", 'thinkact_runs_total{status="answered"} 2.0')

        supervisor.kill()
        until(lambda: all(map(has_ended, workers)), seconds=15)
        assert "Traceback" not in supervisor.log


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--tools", "missing.py", "--model", "openai:m"], "There is no Python file missing.py"),
        ([], "would load the embedded model 2 times"),
    ],
)
def test_an_error_at_the_start_is_said_once(flags, error, postgres_url):
    supervisor = Hosted("worker", "--processes", 2, "--journal", postgres_url, *flags)
    supervisor.start()
    try:
        supervisor.process.join(60)
        assert (supervisor.process.exitcode, supervisor.log.count(error)) == (2, 1)
        assert "Traceback" not in supervisor.log
    finally:
        supervisor.kill()
