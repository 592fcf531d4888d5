"""Running a function in a process of its own, which is ended if it takes too much memory.

A small file or a short query can ask for gigabytes, in code that no setting of a reader or a
database restrains. The processes keep no state, so each serves many calls.
"""

import atexit
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from thinkact.errors import SetupError
from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import QueryFailed

T = TypeVar("T")

_DEFAULT_MB = 700
_MIN_MB = 150
_MAX_WORKERS = 4
_POLL_SECONDS = 0.01
_SPARE_SECONDS = 5
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class OverLimit(QueryFailed):
    """The work was ended. The message completes "it ...", and names the limit."""


class OutOfTime(OverLimit):
    """It was not memory that ran out."""


def memory_limit_mb() -> int:
    text = os.environ.get("THINKACT_DATA_MB") or str(_DEFAULT_MB)
    if not text.isdecimal() or int(text) < _MIN_MB:
        raise SetupError(f"THINKACT_DATA_MB is a whole number from {_MIN_MB} up, not {text!r}.")
    return int(text)


def run_limited(
    seconds: float, function: Callable[..., T], *arguments: Any, output: Path | None = None
) -> T:
    """Return what `function` returns, or raise what it raises. All of it must be picklable.

    The `seconds` start anew whenever the file `output` grows.
    """
    megabytes = memory_limit_mb()
    request = pickle.dumps((function, arguments, Path.cwd(), dict(os.environ)))
    with _pool.slots:
        worker = _pool.take()
        try:
            result, error = worker.call(request, seconds, megabytes, output)
        except BaseException:
            worker.stop()
            raise
        # Freed memory is not always given back, and would count against the next call.
        if worker.megabytes() < megabytes / 4:
            _pool.idle.put(worker)
        else:
            worker.stop()
    if isinstance(error, MemoryError):
        raise _out_of_memory(megabytes)
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def run_query(
    seconds: float, function: Callable[..., T], *arguments: Any, output: Path | None = None
) -> T:
    """As `run_limited`, with errors for a model. `function` is to stop itself after `seconds`."""
    prompts = load_prompts("sql")
    try:
        return run_limited(seconds + _SPARE_SECONDS, function, *arguments, output=output)
    except OutOfTime:
        raise QueryFailed(prompts["timed_out"].format(seconds=seconds)) from None
    except OverLimit as error:
        raise QueryFailed(prompts["too_large"].format(why=error)) from None


def file_size(path: Path) -> int:
    """0 if there is no such file yet."""
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _out_of_memory(megabytes: int) -> OverLimit:
    return OverLimit(f"needs more memory than the limit of {megabytes:,} MB (THINKACT_DATA_MB)")


class _Worker:
    def __init__(self) -> None:
        import psutil  # Here, since the worker itself imports this module and must start quickly.

        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("THINKACT_DEBUG") else subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the caller, who then stops it.
        )
        self._usage, self._usage_error = psutil.Process(self._process.pid), psutil.Error
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._receive, daemon=True).start()

    def call(
        self, request: bytes, seconds: float, megabytes: int, output: Path | None
    ) -> tuple[Any, Exception | None]:
        assert self._process.stdin
        with suppress(OSError):  # It has died, which `_receive` reports.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
        deadline, size = time.monotonic() + seconds, 0
        while self.megabytes() <= megabytes:
            with suppress(queue.Empty):
                if reply := self._replies.get(timeout=_POLL_SECONDS):
                    return reply  # type: ignore[no-any-return]
                raise OverLimit("ended its process, most likely for want of memory")
            if output and file_size(output) != size:
                deadline, size = time.monotonic() + seconds, file_size(output)
            if time.monotonic() > deadline:
                raise OutOfTime(f"takes longer than the limit of {seconds:g} s")
        raise _out_of_memory(megabytes)

    def _receive(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, suppress(Exception):  # A killed worker stops anywhere.
            while True:
                self._replies.put(pickle.load(pipe))
        self._replies.put(None)

    def megabytes(self) -> float:
        with suppress(self._usage_error):
            return self._usage.memory_info().rss / 1e6
        return 0

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.slots = threading.Semaphore(_MAX_WORKERS)
        self.idle: queue.LifoQueue[_Worker] = queue.LifoQueue()

    def take(self) -> _Worker:
        with suppress(queue.Empty):
            while not (worker := self.idle.get_nowait()).is_alive:
                worker.stop()
            return worker
        return _Worker()

    def close(self) -> None:
        with suppress(queue.Empty):
            while True:
                self.idle.get_nowait().stop()


_pool = _Pool()
atexit.register(_pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def serve() -> None:
    """Be a worker: answer each request on stdin, and exit as soon as the caller is gone."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the replies.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(sys.stdin.buffer, requests), daemon=True).start()
    while True:
        replies.write(_answer(requests.get()))
        replies.flush()


def _read_requests(pipe: IO[bytes], requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments, folder, environment = pickle.loads(request)
        # A driver may read its password from a variable, or a certificate from a relative path.
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        return pickle.dumps((function(*arguments), None))
    except (QueryFailed, SetupError, MemoryError) as error:
        return pickle.dumps((None, error))
    except BaseException as error:  # Such as a panic in a reader, which cannot be pickled.
        return pickle.dumps((None, QueryFailed(f"{type(error).__name__}: {error}")))
