"""What the agent needs from a journal. Nothing here imports a database."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from thinkact import flow
from thinkact.context import current_context, with_context
from thinkact.errors import ThreadBusy
from thinkact.flow import Flow

Kind = Literal["read", "idempotent", "write", "undeclared"]
Status = Literal[
    "new",
    "waiting",  # put to a person
    "approved",
    "cleared",  # may run, even if a repeat: a person or a retrying middleware said so
    "started",
    "succeeded",
    "failed",
    "rejected",
    "superseded",  # its outcome stayed unknown, and a person let another call take its place
]

WITHOUT_STATE = "__thinkact_without_state"
"""A config's key that lets `get_tuple` leave out the graph's state. Other savers ignore it."""
NO_RUN = "-"
"""The run of a call that a new message has left behind."""
LOCK_WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.02


class FileUse(TypedDict):
    """A file that a call attaches or writes, as it was when the call was judged."""

    path: str
    """Relative to the working folder."""
    use: Literal["attach", "create", "overwrite"]
    bytes: int | None
    sha256: str | None
    """For "overwrite", these are of the file that would be lost. For "create", they are None."""


@dataclass(frozen=True)
class Decider:
    """Who makes some decisions, and when."""

    name: str | None
    via: str
    """The front end, such as "server", or the flag that approved in a person's place."""
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class LoggedDecision:
    thread: str
    call_id: str
    tool: str
    reason: str
    """Why the call waited."""
    fingerprint: str
    """Of the tool and the arguments that were shown."""
    type: str
    """That of the decision, or "withdraw"."""
    arguments: dict[str, Any] | None
    """As they were decided on. None once the thread is deleted."""
    note: str
    by: str | None
    via: str
    time: float
    remains: dict[str, Any] | None = None
    """What the ledger knew of the call as its thread was deleted."""


@dataclass
class LedgerEntry:
    """One tool call in the ledger."""

    thread: str | None
    """None once its thread is deleted and only a fork remembers it."""
    call_id: str
    asked_fingerprint: str
    """The fingerprint of the tool and arguments that the model asked for."""
    run_fingerprint: str
    """The fingerprint of the tool and `arguments`."""
    tool: str
    arguments: dict[str, Any]
    """What runs: with defaults filled in and types coerced, unless `given` is None."""
    kind: Kind
    run: str
    key: str
    status: Status = "new"
    attempts: int = 0
    result: Any = None
    given: dict[str, Any] | None = None
    """The arguments as the model or an editing person wrote them. Format 1 did not store them."""
    is_edited: bool = False
    files: list[FileUse] = field(default_factory=list)
    why: str | None = None
    """For a person: why it may be a repeat, though no earlier call is the same. Not stored."""
    rule: str | None = None
    """Why it ran with nobody asked. Stored for the audit as it starts, and not read back."""
    decision: LoggedDecision | None = None
    """One that is still to be logged, in the transaction that records the entry."""

    @property
    def is_finished(self) -> bool:
        return self.status in ("succeeded", "failed", "rejected", "superseded")

    @property
    def is_repeatable(self) -> bool:
        return self.kind in ("read", "idempotent")

    @property
    def outcome_is_unknown(self) -> bool:
        return self.status == "started" and not self.is_repeatable

    @property
    def may_have_happened(self) -> bool:
        return self.status == "succeeded" or (self.attempts > 0 and self.status != "failed")

    @property
    def was_run(self) -> bool:
        """Whether it may have had an effect of its own: a repeat that was called done had none."""
        return self.attempts > 0 and self.may_have_happened

    def summary(self) -> dict[str, Any]:
        return {
            "thread": self.thread,
            "call_id": self.call_id,
            "tool": self.tool or "a call of a deleted thread",
            "arguments": self.arguments,
            "status": "done" if self.status == "succeeded" else "unknown",
        }


class Ledger(Protocol):
    """What each tool call was allowed to do, and what became of it."""

    def of_call(self, thread: str, call_id: str) -> list[LedgerEntry]:
        """A call's entries: several only if its arguments were changed in the thread's state."""

    def alike(
        self, thread: str, fingerprints: Collection[str], statuses: Collection[Status]
    ) -> list[LedgerEntry]:
        """Calls with one of these fingerprints in the thread and its forks, without results."""

    def unknown(self, thread: str) -> list[LedgerEntry]:
        """The thread's calls whose outcome is unknown, on any branch and in any subgraph."""

    def in_forks(self, thread: str, call_id: str, asked: str) -> list[LedgerEntry]:
        """This very call, where the thread's source or another fork may have made it."""

    def happened(self, thread: str) -> list[LedgerEntry]:
        """What the thread and its forks did or may have done to the world, oldest first."""

    def version_of_relatives(self, thread: str) -> tuple[float, ...] | None:
        """A value that changes with the writes of the other threads in a fork's family.

        None if the thread is no fork.
        """

    def check_held(self, thread: str) -> None:
        """Raise LockLost if this run may no longer write to the thread."""

    def record(self, entry: LedgerEntry) -> None: ...

    def record_if_unchanged(self, entry: LedgerEntry, version: tuple[float, ...]) -> bool:
        """Record a fork's start of a write, if `version_of_relatives` still gives `version`."""

    def record_decision(self, entry: LedgerEntry) -> None:
        """Record a decision on an unknown outcome, unless the result has come in meanwhile."""

    def record_outcome(self, entry: LedgerEntry) -> None:
        """Record how an attempt ended, if it is still the open one, even after the run's end.

        Raises LockLost if the run lost its lock and another has had the thread since.
        """


@dataclass(eq=False)
class Lease:
    """The right to write to one thread."""

    locks: "Locks"
    thread: str
    token: str
    unlock: Callable[[], None]
    is_released: bool = False
    is_lost: bool = False
    was_awaited: bool = False
    """Whether another run held the thread when this one asked for it."""
    before_release: Callable[["Lease"], None] | None = None

    def release(self) -> None:
        if self.is_released:
            return
        try:
            if self.before_release:
                self.before_release(self)
        finally:
            self.is_released = True
            self.unlock()


class Locks(Protocol):
    wait_seconds: float

    def try_lock(self, thread: str) -> Lease | None: ...


def lease_on(locks: Locks, thread: str) -> Lease | None:
    """The lease that the calling code holds on this thread, if any."""
    lease = current_context().lease
    return lease if lease and lease.locks is locks and lease.thread == thread else None


def acquire(locks: Locks, thread: str, seconds: float | None = None) -> Flow[Lease]:
    """Wait for a thread's lock. Raises ThreadBusy after `seconds`."""
    seconds = locks.wait_seconds if seconds is None else seconds
    deadline = time.monotonic() + seconds
    lease: Lease | None = None
    has_waited = False

    def try_lock() -> None:
        nonlocal lease  # Not returned, since a cancellation can arrive just as the lock is won.
        lease = locks.try_lock(thread)

    try:
        while True:
            yield from flow.offload(try_lock)
            if lease:
                lease.was_awaited = has_waited
                return lease
            if time.monotonic() >= deadline:
                raise ThreadBusy(
                    f"Another run holds the thread {thread!r} (waited {seconds:g} s). "
                    "Nothing was added to it; try again when that run has ended."
                )
            has_waited = True
            yield from flow.sleep(_POLL_SECONDS)
    except BaseException:
        if lease:
            lease.release()
        raise


@contextmanager
def holding(locks: Locks, thread: str, seconds: float | None = None) -> Iterator[None]:
    """Hold a thread over several operations, which then do not wait for each other."""
    lease = flow.run(acquire(locks, thread, seconds))
    try:
        with with_context(lease=lease):
            yield
    finally:
        lease.release()
