"""Killing a run just before and just after each commit to its journal.

Starting a process takes longer than a run. So one process takes several runs each to its own
moment and freezes it there, and one SIGKILL ends them all.

A run invokes the graph twice, and the commits of each invocation are numbered apart: parallel
calls share commits as they happen to meet, which must not shift the numbers of the write's own.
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
from thinkact.journal import ledger, transactions

_RUNS_PER_KILL = 16
_INVOCATIONS = 2


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed_runs(run, location, *arguments):
    """Kill `run(journal, thread, *arguments)` at each moment. Yields each journal and thread."""
    # A frozen transaction locks the whole of a SQLite file.
    locations = [location if "://" in location else f"{location}{n}" for n in range(_RUNS_PER_KILL)]
    with ExitStack() as stack:
        journals = {place: stack.enter_context(open_journal(place)) for place in set(locations)}
        for invocation in range(_INVOCATIONS):
            for place, thread in _kill_invocation(run, locations, invocation, arguments):
                _wait_until_free(journals[place], thread)
                yield journals[place], thread


def _kill_invocation(run, locations, invocation, arguments):
    for first in itertools.count(step=_RUNS_PER_KILL):
        frozen = CONTEXT.Value("i", 0, lock=False)
        given = (run, locations, invocation, first, frozen, arguments)
        assert exit_code_of(_freeze_and_die, *given) == -signal.SIGKILL
        for moment, place in enumerate(locations[: frozen.value], first):
            yield place, f"moment {invocation}-{moment}"
        if frozen.value < _RUNS_PER_KILL:
            assert first + frozen.value > 10
            return


def _wait_until_free(journal, thread):
    """Postgres takes a moment to free a dead process's lock."""
    until(lambda: not journal.locks.is_held(thread))


def _freeze_and_die(run, locations, invocation, first, frozen, arguments):
    # A commit that depends on the clock would shift the numbers too.
    transactions._DELAY_SECONDS = ledger._FRESH_SECONDS = 3600
    for moment, location in enumerate(locations, first):
        if not _run_until(invocation, moment, run, open_journal(location), arguments):
            break
        frozen.value += 1
    die()


def _run_until(invocation, moment, run, journal, arguments):
    """Moment 2n is just before commit n, and 2n + 1 just after it. False if the run ends first."""
    moments, outcomes = itertools.count(), queue.SimpleQueue()
    begun, try_lock = [], journal.locks.try_lock
    journal.locks.try_lock = lambda *given, **more: begun.append(1) or try_lock(*given, **more)

    def freeze_if_due():
        # The run's other threads may commit no more either.
        if len(begun) == invocation + 1 and next(moments) >= moment:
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
            run(journal, f"moment {invocation}-{moment}", *arguments)
            assert len(begun) == _INVOCATIONS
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
