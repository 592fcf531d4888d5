"""The ledger and the locks for graphs whose checkpointer is not a journal.

They hold within one process, and are gone after a crash.
"""

import threading
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import replace

from thinkact.journal.contract import LOCK_WAIT_SECONDS, Lease, LedgerEntry, Status

_MAX_THREADS = 1000


class MemoryLedger:
    def __init__(self) -> None:
        self._threads: OrderedDict[str | None, dict[str, dict[str, LedgerEntry]]] = OrderedDict()
        self._mutex = threading.RLock()

    def of_call(self, thread: str, call_id: str) -> list[LedgerEntry]:
        with self._mutex:
            return list(map(replace, self._threads.get(thread, {}).get(call_id, {}).values()))

    def alike(
        self, thread: str, fingerprints: Collection[str], statuses: Collection[Status]
    ) -> list[LedgerEntry]:
        return [
            replace(entry, result=None)
            for entry in self._entries(thread)
            if entry.status in statuses
            and (entry.asked_fingerprint in fingerprints or entry.run_fingerprint in fingerprints)
        ]

    def unknown(self, thread: str) -> list[LedgerEntry]:
        return [replace(entry) for entry in self._entries(thread) if entry.outcome_is_unknown]

    def in_forks(self, thread: str, call_id: str, asked: str) -> list[LedgerEntry]:
        return []  # Only a journal knows which threads are copies of each other.

    def happened(self, thread: str) -> list[LedgerEntry]:
        return [e for e in self._entries(thread) if e.kind != "read" and e.may_have_happened]

    def version_of_relatives(self, thread: str) -> tuple[float, ...] | None:
        return None

    def check_held(self, thread: str) -> None:
        """A lock in this process cannot be lost."""

    def claim(self, thread: str, call_id: str) -> bool:
        """Note that a call has this id. False if another call of the thread has had it."""
        with self._mutex:
            is_new = call_id not in self._threads.get(thread, {})
            self._versions(thread, call_id)
            return is_new

    def record(self, entry: LedgerEntry) -> None:
        with self._mutex:
            self._versions(entry.thread, entry.call_id)[entry.asked_fingerprint] = replace(entry)

    def record_if_unchanged(self, entry: LedgerEntry, version: tuple[float, ...]) -> bool:
        self.record(entry)
        return True

    def _versions(self, thread: str | None, call_id: str) -> dict[str, LedgerEntry]:
        calls = self._threads.setdefault(thread, {})
        self._threads.move_to_end(thread)
        if len(self._threads) > _MAX_THREADS:
            self._threads.popitem(last=False)
        return calls.setdefault(call_id, {})

    def record_outcome(self, entry: LedgerEntry) -> None:
        with self._mutex:
            known = (
                self._threads.get(entry.thread, {})
                .get(entry.call_id, {})
                .get(entry.asked_fingerprint)
            )
            if known and (known.status, known.attempts) == ("started", entry.attempts):
                self.record(entry)

    record_decision = record_outcome

    def _entries(self, thread: str) -> list[LedgerEntry]:
        with self._mutex:
            calls = self._threads.get(thread, {}).values()
            return [entry for versions in calls for entry in versions.values()]


class MemoryLocks:
    wait_seconds = LOCK_WAIT_SECONDS

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._mutex = threading.Lock()

    def try_lock(self, thread: str) -> Lease | None:
        with self._mutex:
            if thread in self._held:
                return None
            self._held.add(thread)
        return Lease(self, thread, "", lambda: self._held.discard(thread))
