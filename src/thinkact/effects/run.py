"""What the parts of one invocation of a graph share."""

import math
import sys
import threading
import time
import weakref
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from thinkact.effects.memory import MemoryLedger, MemoryLocks
from thinkact.errors import Cancelled
from thinkact.growth import Memos
from thinkact.journal.contract import Ledger, Locks
from thinkact.trace.recorder import Recorder


@dataclass
class Clock:
    """An agent's own: one that runs inside another does not share it."""

    last_step: float = field(default_factory=time.monotonic)
    has_stepped: bool = False
    deadline: float = math.inf


@dataclass
class Run:
    ledger: Ledger
    locks: Locks | None
    """None without a checkpointer, where there is no thread to hold and no way to pause."""
    thread: str
    takes_decisions: bool = False
    """Whether the outermost graph is `durable`, and so fills `decisions`."""
    decisions: dict[str, Any] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    cancelled: Future[None] = field(default_factory=Future)
    accounted_for: set[str] = field(default_factory=set)
    """Calls that this invocation started and has not lost track of."""
    raised: dict[str, tuple[Exception, Any]] = field(default_factory=dict)
    """For each call whose tool raised: the error, and what the model is to be told."""
    spent_inside: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each agent that runs as a tool has used so far, by the call's id."""
    clock: Clock = field(default_factory=Clock)
    memos: Memos = field(default_factory=Memos)
    recorder: Recorder = field(default_factory=Recorder)

    @classmethod
    def on(cls, checkpointer: Any, thread: Any) -> "Run":
        if not isinstance(checkpointer, BaseCheckpointSaver) or thread is None:
            return cls(MemoryLedger(), None, "")
        thread = str(thread)
        # There can be no journal before its module is loaded, which takes a while.
        journals = sys.modules.get("thinkact.journal.saver")
        if journals and isinstance(checkpointer, journals.Journal):
            recorder = Recorder(thread, checkpointer.spans.saver(thread))
            return cls(checkpointer.ledger, checkpointer.locks, thread, recorder=recorder)
        return cls(*_keepers(checkpointer), thread, recorder=Recorder(thread))

    def cancel(self) -> None:
        with suppress(InvalidStateError):
            self.cancelled.set_result(None)

    def check_wanted(self) -> None:
        if self.cancelled.done():
            raise Cancelled("The run was cancelled.")

    def wait_for(self, work: Future[Any], seconds: float | None = None) -> bool:
        """Whether `work` ended in time. Raises as soon as the run is cancelled."""
        wait([work, self.cancelled], seconds, FIRST_COMPLETED)
        if not work.done():
            self.check_wanted()
        return work.done()


active_run: ContextVar[Run | None] = ContextVar("thinkact_run", default=None)


def current_run() -> Run:
    """In a graph that is not `durable`, a run that lasts for the calling node only."""
    if run := active_run.get():
        return run
    given = ensure_config().get("configurable", {})
    return Run.on(given.get(CONFIG_KEY_CHECKPOINTER), given.get("thread_id"))


# By id, since a checkpointer need not be hashable.
_in_memory: dict[int, tuple[Ledger, Locks]] = {}
_mutex = threading.Lock()


def _keepers(checkpointer: BaseCheckpointSaver[Any]) -> tuple[Ledger, Locks]:
    with _mutex:
        if id(checkpointer) not in _in_memory:
            _in_memory[id(checkpointer)] = MemoryLedger(), MemoryLocks()
            weakref.finalize(checkpointer, _in_memory.pop, id(checkpointer))
        return _in_memory[id(checkpointer)]
