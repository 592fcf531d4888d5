"""One pass through a program in Monty's worker process, which stops at each call of a tool."""

import asyncio
import io
import math
import os
import signal
import sys
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
)

from thinkact import flow
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.text import one_line, shorten
from thinkact.tools.code.limits import MAX_CALLS, MAX_MEMORY_MB, MAX_OUTPUT_CHARS, MAX_SECONDS
from thinkact.tools.code.values import NO_RESULT, Call, is_too_large

_MAX_ERROR_CHARS = 2000
_CANCEL_SECONDS = 1
# A worker that is stuck, or gets no CPU, is given up this long after its time would have run out.
_SPARE_SECONDS = 50
# Runs before the program. A BaseException, so that `except Exception` lets it pass.
_DEFINE_NO_RESULT = f"""
class {NO_RESULT.name}:
    def _refuse(self, *_):
        raise BaseException("{NO_RESULT.name}")

    __eq__ = _refuse
    __contains__ = _refuse
    __getitem__ = _refuse
    __iter__ = _refuse

    def __repr__(self):
        return "<{NO_RESULT.name}>"

_no_result = {NO_RESULT.name}()
_no_result
"""


@dataclass(frozen=True)
class End:
    value: str = ""
    error: str = ""
    printed: str = ""


class Sandbox:
    """`start`, and then `answer` or `fail` each `Call`, until the `End`. Always `close` it."""

    def __init__(self, names: Collection[str], invocation: Invocation) -> None:
        self._names, self._invocation = names, invocation
        self._printed = io.StringIO()
        self._resources = ExitStack()
        self._step: Future[Call | End] | None = None
        self._worker: int | None = None
        self._snapshot: Any = None
        self._no_result: Any = None

    @property
    def printed(self) -> str:
        return self._printed.getvalue()[:MAX_OUTPUT_CHARS]

    def start(self, code: str, now: datetime, seed: str) -> Flow[Call | End]:
        """With the same `now`, `seed` and answers, a program does the same again."""
        return self._advance(lambda: self._feed(code, now, seed))

    def answer(self, value: Any) -> Flow[Call | End]:
        sent = self._no_result if value is NO_RESULT else value
        return self._advance(lambda: self._snapshot.resume({"return_value": sent}))

    def fail(self, message: str) -> Flow[Call | End]:
        """Raise a RuntimeError in the program, which it may catch."""
        return self._advance(lambda: self._snapshot.resume({"exception": RuntimeError(message)}))

    def close(self) -> None:
        if self._step is None or self._step.done():
            self._resources.close()
            return
        self._stop_worker()  # The run was cancelled while the program computes.
        self._step.add_done_callback(lambda _: self._resources.close())

    def _stop_worker(self) -> None:
        """Monty has no call to stop a program that is computing."""
        if worker := self._worker:
            self._worker = None
            with suppress(OSError):
                os.kill(worker, signal.SIGTERM)

    def _print(self, _stream: str, text: str) -> None:
        """Monty's own collector would let endless output go on until the time is up."""
        if not self._has_printed_too_much:
            self._printed.write(text)
        if self._has_printed_too_much:
            self._stop_worker()

    @property
    def _has_printed_too_much(self) -> bool:
        return self._printed.tell() > MAX_OUTPUT_CHARS

    def _feed(self, code: str, now: datetime, seed: str) -> Any:
        # By CPU time, so that a busy machine does not end a program that ran well before.
        # Monty has that clock only on Linux.
        workers = Monty(
            max_processes=1,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=MAX_SECONDS + _SPARE_SECONDS,
        )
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
        _limit_cpu(self._worker, 6 * MAX_SECONDS)
        self._no_result = session.feed_run(_DEFINE_NO_RESULT)
        functions = {name: _named(name) for name in self._names}
        return session.feed_start(code, external_lookup=functions, print_callback=self._print)

    def _advance(self, resume: Callable[[], Any]) -> Flow[Call | End]:
        step = self._step = flow.in_daemon_thread(lambda: self._until_next_call(resume))
        yield from flow.wait(
            lambda: self._invocation.wait_for(step),
            lambda: asyncio.wait([asyncio.wrap_future(step)]),
        )
        reached = step.result()
        if self._has_printed_too_much:
            error = f"it went over the limit: a program may print {MAX_OUTPUT_CHARS:,} characters."
            return End(error=error, printed=self.printed)
        return reached

    def _until_next_call(self, resume: Callable[[], Any]) -> Call | End:
        try:
            snapshot = resume()
            while not isinstance(snapshot, MontyComplete):
                if isinstance(snapshot, FunctionSnapshot) and snapshot.function_name in self._names:
                    self._snapshot = snapshot
                    return Call(snapshot.function_name, snapshot.args, snapshot.kwargs)
                # With no mounts and no handler, this refuses files, modules and the environment.
                snapshot = snapshot.resume_auto()
            return End(value=_as_text(snapshot.output), printed=self.printed)
        except MontyError as error:
            if isinstance(error, MontyCrashedError) and not error.timed_out:
                # A terminal's Ctrl-C goes to the worker too, and may end it before the run is told.
                wait([self._invocation.cancelled], _CANCEL_SECONDS)
                self._invocation.raise_if_cancelled()
            return End(error=_explain(error), printed=self.printed)


def _limit_cpu(worker: int | None, seconds: float) -> None:
    """One long operation, such as a huge power, would go on after this process was killed."""
    if sys.platform == "linux" and worker:
        import resource

        with suppress(OSError):  # It has a lower limit already.
            resource.prlimit(worker, resource.RLIMIT_CPU, (math.ceil(seconds),) * 2)


def _named(name: str) -> Callable[..., None]:
    """What a program gets if it passes a tool around. Monty reports a call of it by this name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return shorten(value or "", MAX_OUTPUT_CHARS)
    with suppress(ValueError, RecursionError):
        if not is_too_large(value):
            return shorten(repr(value), MAX_OUTPUT_CHARS)
    return "(too large to show)"


def _explain(error: MontyError) -> str:
    if isinstance(error, MontyCrashedError):
        if error.timed_out:
            return f"it went over the time limit: a program may compute for {MAX_SECONDS} s."
        return "it used up its memory or its stack."
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return shorten(str(error), _MAX_ERROR_CHARS)
    message = shorten(error.display("type-msg"), _MAX_ERROR_CHARS)
    if not (frames := error.traceback()):
        return message
    return f"{message}\nAt line {frames[-1].line}: {one_line(frames[-1].source_line or '', 200)}"
