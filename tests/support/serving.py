"""`thinkact serve` and `thinkact worker` as processes, with a model that follows scripts."""

import json
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.postgres import free_port
from tests.support.processes import CONTEXT
from tests.support.provider import Provider


class Scripts(Provider):
    """Replies by the user's latest message, so that runs can come in any order and be repeated."""

    def __init__(self):
        super().__init__(self._next)
        self.scripts = {}
        self.flags = ["--model", "stand-in", "--base-url", self.url]

    def task(self, text, *replies):
        self.scripts[text] = replies
        return text

    def _next(self, body):
        messages = body["messages"]
        at = max(n for n, message in enumerate(messages) if message["role"] == "user")
        script = self.scripts.get(messages[at]["content"], [f"You said: {messages[at]['content']}"])
        reply = script[sum(message["role"] == "assistant" for message in messages[at:])]
        return reply(body) if callable(reply) else reply


def until(check, seconds=60):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (found := check()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.15)  # Each check takes time from what it waits for.
    return found


def short_silence():
    """For `prepare`: a frozen process loses its locks after 3 s, so that tests need not wait."""
    from thinkact.journal import locks

    locks.SILENCE_SECONDS = 3


@contextmanager
def together(*hosted):
    """Starts them all at once."""
    with ExitStack() as stack:
        for process in hosted:
            process.start()
            stack.push(process)
        yield [process.ready() for process in hosted]


def _main(arguments, environment, folder, log, prepare):
    from thinkact.cli.app import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    sys.argv = ["thinkact", *arguments]
    if prepare:
        prepare()
    main()


class Hosted:
    """It keeps its port, so that it can be killed and started again."""

    def __init__(self, *arguments, keys="", prepare=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        self._log.touch()
        own = {k: v for k, v in os.environ.items() if not k.startswith(("THINKACT_", "OTEL_"))}
        own |= {"THINKACT_API_KEYS": keys, "THINKACT_HOME": self._folder.name}
        arguments = [*map(str, arguments), "--port", str(self.port)]
        self._given = (arguments, own, self._folder.name, self._log, prepare)

    def __enter__(self):
        self.start()
        return self.ready()

    def __exit__(self, *_):
        self.kill()
        if "PYTEST_CURRENT_TEST" in os.environ:
            print(self.log[-3000:])
        self._folder.cleanup()

    def start(self):
        self.process = CONTEXT.Process(target=_main, args=self._given)
        self.process.start()

    def ready(self):
        def answers():
            assert self.process.is_alive(), self.log
            with suppress(httpx.TransportError):
                return self.http.get("/readyz").is_success

        until(answers)
        return self

    def send(self, number):
        # It may have ended by itself, and its id could be another's by now.
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def restart(self):
        self.kill()
        self.start()
        self.ready()

    def stop(self):
        self.send(signal.SIGTERM)
        self.process.join(60)
        return self.process.exitcode

    @property
    def log(self):
        return self._log.read_text()

    def post(self, path, body=None, status=202, **options):
        reply = self.http.post(f"/api/threads/{path}", json=body, **options)
        assert reply.status_code == status, reply.text
        return reply.json()

    def get(self, path, **options):
        return self.http.get(f"/api/threads/{path}", **options).raise_for_status().json()

    def at_rest(self, thread, **options):
        def rested():
            result = self.get(thread, **options)
            return result["status"] != "running" and result

        return until(rested)

    def ask(self, thread, message, **options):
        self.post(f"{thread}/runs", {"message": message}, **options)
        return self.at_rest(thread, **options)

    def events(self, thread, **options):
        with self.http.stream("GET", f"/api/threads/{thread}/events", **options) as reply:
            event = {}
            for line in reply.raise_for_status().iter_lines():
                name, _, value = line.partition(": ")
                if name:
                    event[name] = json.loads(value) if name == "data" else value
                elif event:
                    yield event
                    event = {}
