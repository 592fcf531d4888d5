"""Killing a run just before and just after each commit to its journal.

Starting a process takes longer than a run. So one process takes several runs each to its own
moment and freezes it there, and one SIGKILL ends them all.
"""

import itertools
import os
import queue
import signal
import threading
import traceback
from contextlib import ExitStack, contextmanager

from tests.support.processes import CONTEXT, exit_code_of
from tests.support.serving import until
from thinkact import open_journal

_RUNS_PER_KILL = 16


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed_runs(run, location, *arguments):
    """Kill `run(journal, thread, *arguments)` at each moment. Yields each journal and thread."""
    # A frozen transaction locks the whole of a SQLite file.
    locations = [location if "://" in location else f"{location}{n}" for n in range(_RUNS_PER_KILL)]
    with ExitStack() as stack:
        journals = {place: stack.enter_context(open_journal(place)) for place in set(locations)}
        for first in itertools.count(step=_RUNS_PER_KILL):
            frozen = CONTEXT.Value("i", 0, lock=False)
            code = exit_code_of(_freeze_and_die, run, locations, first, frozen, arguments)
            assert code == -signal.SIGKILL
            for moment, place in enumerate(locations[: frozen.value], first):
                journal, thread = journals[place], f"moment {moment}"
                _wait_until_free(journal, thread)
                yield journal, thread
            if frozen.value < _RUNS_PER_KILL:
                assert first + frozen.value > 50
                return


def _wait_until_free(journal, thread):
    """Postgres takes a moment to free a dead process's lock."""
    until(lambda: not journal.locks.is_held(thread))


def _freeze_and_die(run, locations, first, frozen, arguments):
    for moment, location in enumerate(locations, first):
        if not _run_until(moment, run, open_journal(location), arguments):
            break
        frozen.value += 1
    die()


def _run_until(moment, run, journal, arguments):
    """Moment 2n is just before commit n, and 2n + 1 just after it. False if the run ends first."""
    moments, outcomes = itertools.count(), queue.SimpleQueue()

    def freeze_if_due():
        if next(moments) >= moment:  # The run's other threads may commit no more either.
            outcomes.put(True)
            threading.Event().wait()

    def freezing(writing):
        @contextmanager
        def transaction():
            with writing() as connection:
                yield connection
                freeze_if_due()
            freeze_if_due()

        return transaction

    def work():
        try:
            run(journal, f"moment {moment}", *arguments)
            outcomes.put(False)
        except BaseException as error:
            outcomes.put(error)

    for name in ("writing", "writing_directly"):
        setattr(journal.database, name, freezing(getattr(journal.database, name)))
    threading.Thread(target=work, daemon=True).start()
    if isinstance(outcome := outcomes.get(), BaseException):
        traceback.print_exception(outcome)
        os._exit(1)  # An ordinary exit would wait for the frozen runs.
    return outcome
