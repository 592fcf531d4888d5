"""One run of a program in Monty's worker process, which stops at each call of a tool."""

import asyncio
import os
import signal
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_monty import (
    ClassInstance,
    CollectString,
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    NameLookupSnapshot,
)

from thinkact import flow
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.text import one_line, shorten
from thinkact.tools.code.limits import MAX_CALLS, MAX_MEMORY_MB, MAX_OUTPUT_CHARS, MAX_SECONDS

_MAX_ERROR_CHARS = 2000


class CallHasNoResult:
    """What a program gets from a call that has not run. Nothing can be done with it."""


@dataclass(frozen=True)
class Call:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class End:
    value: str = ""
    error: str = ""


class Sandbox:
    """`start`, and then `answer` or `fail` each `Call`, until the `End`. Always `close` it."""

    def __init__(self, names: Collection[str], invocation: Invocation) -> None:
        self._names, self._invocation = names, invocation
        self._printed = CollectString(MAX_OUTPUT_CHARS)
        self._resources = ExitStack()
        self._step: Future[Call | End] | None = None
        self._worker: int | None = None
        self._snapshot: Any = None

    @property
    def printed(self) -> str:
        return self._printed.output

    def start(self, code: str, now: datetime, seed: str) -> Flow[Call | End]:
        """With the same `now`, `seed` and answers, a program does the same again."""
        return self._advance(lambda: self._feed(code, now, seed))

    def answer(self, value: Any) -> Flow[Call | End]:
        sent = ClassInstance(value) if isinstance(value, CallHasNoResult) else value
        return self._advance(lambda: self._snapshot.resume({"return_value": sent}))

    def fail(self, message: str) -> Flow[Call | End]:
        """Raise a RuntimeError in the program, which it may catch."""
        return self._advance(lambda: self._snapshot.resume({"exception": RuntimeError(message)}))

    def close(self) -> None:
        if self._step is None or self._step.done():
            self._resources.close()
            return
        # The run was cancelled while the program computes, and Monty has no call to stop that.
        if self._worker:
            with suppress(OSError):
                os.kill(self._worker, signal.SIGTERM)
        self._step.add_done_callback(lambda _: self._resources.close())

    def _feed(self, code: str, now: datetime, seed: str) -> Any:
        # By CPU time, so that a busy machine does not end a program that ran well before.
        workers = Monty(max_processes=1, execution_clock="cpu", request_timeout=6 * MAX_SECONDS)
        pool = self._resources.enter_context(workers)
        checkout = pool.checkout(
            limits={
                "max_feed_duration_secs": MAX_SECONDS,
                "max_memory": MAX_MEMORY_MB * 10**6,
                # Looking up a name or importing a module also stops the worker.
                "max_suspensions": 3 * MAX_CALLS,
            },
            os_policy={"datetime": now, "random_start": {"seed": seed}, "sleep": "zero"},
        )
        session = self._resources.enter_context(checkout)
        self._worker = session.worker_pid
        functions = {name: _named(name) for name in self._names}
        return session.feed_start(code, external_lookup=functions, print_callback=self._printed)

    def _advance(self, resume: Callable[[], Any]) -> Flow[Call | End]:
        step = self._step = flow.in_daemon_thread(lambda: self._until_next_call(resume))
        yield from flow.wait(
            lambda: self._invocation.wait_for(step),
            lambda: asyncio.wait([asyncio.wrap_future(step)]),
        )
        return step.result()

    def _until_next_call(self, resume: Callable[[], Any]) -> Call | End:
        try:
            snapshot = resume()
            while not isinstance(snapshot, MontyComplete):
                is_on_object = isinstance(snapshot, FunctionSnapshot | NameLookupSnapshot)
                if is_on_object and snapshot.object_id:
                    return End(error=f"AttributeError: {CallHasNoResult.__name__} has none.")
                if isinstance(snapshot, FunctionSnapshot) and snapshot.function_name in self._names:
                    self._snapshot = snapshot
                    return Call(snapshot.function_name, snapshot.args, snapshot.kwargs)
                # With no mounts and no handler, this refuses files, modules and the environment.
                snapshot = snapshot.resume_auto()
            return End(value=_as_text(snapshot.output))
        except MontyError as error:
            return End(error=_explain(error))


def _named(name: str) -> Callable[..., None]:
    """What a program gets if it passes a tool around. Monty reports a call of it by this name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _as_text(value: Any) -> str:
    try:
        text = "" if value is None else value if isinstance(value, str) else repr(value)
    except (ValueError, RecursionError):
        return "(too large to show)"
    return shorten(text, MAX_OUTPUT_CHARS)


def _explain(error: MontyError) -> str:
    if isinstance(error, MontyCrashedError):
        limit = f"{MAX_SECONDS} s of computing" if error.timed_out else "its memory or its stack"
        return f"it used up {limit}."
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return shorten(str(error), _MAX_ERROR_CHARS)
    message = shorten(error.display("type-msg"), _MAX_ERROR_CHARS)
    if not (frames := error.traceback()):
        return message
    return f"{message}\nAt line {frames[-1].line}: {one_line(frames[-1].source_line or '', 200)}"
