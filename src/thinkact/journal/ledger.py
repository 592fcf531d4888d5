"""The ledger in the journal's database. `contract.Ledger` says what its methods do."""

import time
from collections.abc import Collection
from typing import Any, get_args

import sqlalchemy as sa
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.contract import LedgerEntry, Status
from thinkact.journal.database import Database
from thinkact.journal.decision_log import log_decisions
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.sql import Sql
from thinkact.journal.storable import storable_result
from thinkact.journal.tables import effects, threads, unescape_name
from thinkact.journal.transactions import ThreadWriter, Transaction, Write
from thinkact.journal.values import Reference, ValueReader, ValueWriter

_ROWS = (
    "SELECT t.name, e.family, e.call_id, e.asked, e.edited, e.kind, e.status, e.attempts, e.body "
    "FROM thinkact_effects e LEFT JOIN thinkact_threads t ON t.id = e.thread WHERE "
)
ENTRY_COLUMNS = (
    sa.type_coerce(threads.c.name, sa.Text).label("escaped_name"),
    effects.c.family,
    sa.type_coerce(effects.c.call_id, sa.Text).label("escaped_call_id"),
    *effects.c["asked", "edited", "kind", "status", "attempts", "body"],
)
"""Those of `_ROWS`, for a query of the caller's own. `SqlLedger.entry_in` reads them."""
_IN_THREAD = f"{_ROWS} t.name = ? AND"
_IN_FAMILY = f"{_ROWS} e.family = (SELECT family FROM thinkact_threads WHERE name = ?) AND"
_OF_CALL = f"{_IN_THREAD} e.call_id = ? ORDER BY e.updated"
# The ids that begin with a program's and a full stop: "/" is the next character.
_INSIDE = f"{_IN_THREAD} e.call_id > ? AND e.call_id < ? ORDER BY e.updated"
_STARTED = f"{_IN_THREAD} e.status = 'started' ORDER BY e.updated"
_NOT_BEGUN = (
    f"{_IN_THREAD} (e.status = 'waiting' OR e.status IN ('approved', 'cleared') AND e.attempts = 0)"
)
# The column `edited` holds `performs`, wherever that differs from `asked`.
_ALIKE = f"{_IN_FAMILY} e.asked IN {{0}} UNION {_IN_FAMILY} e.edited IN {{0}}"
_OF_CALL_IN_FAMILY = f"{_IN_FAMILY} e.asked = ? AND e.call_id = ? ORDER BY e.updated"
_NOT_READS = f"{_IN_FAMILY} e.kind != 'read' ORDER BY e.updated"
_WRITES_OF_RELATIVES = (
    "SELECT count(e.thread), sum(e.attempts), count(e.body), max(e.updated) "
    "FROM thinkact_threads t LEFT JOIN thinkact_effects e ON e.family = t.family "
    "AND e.thread != t.id AND e.kind = 'write' AND e.attempts > 0 AND e.status != 'failed' "
    "WHERE t.name = ? AND t.origin IS NOT NULL GROUP BY t.id"
)
# A pair of numbers is no thread's lock.
_LOCK_FAMILY = "SELECT pg_advisory_xact_lock(1718579819, CAST(? AS integer))"
_OPEN_ATTEMPT = (
    "SELECT attempts FROM thinkact_effects "
    "WHERE status = 'started' AND thread = ? AND call_id = ? AND asked = ?"
)
_FRESH_SECONDS = 1


def references_in_entry(body: bytes) -> list[Reference]:
    return list(from_body(body)[3:6])


def _attempt_of(entry: LedgerEntry) -> tuple[str, str, int]:
    return entry.call_id, entry.asked_fingerprint, entry.attempts


def _is_open_attempt(transaction: Transaction, entry: LedgerEntry) -> bool:
    key = transaction.thread.id, entry.call_id, bytes.fromhex(entry.asked_fingerprint)
    return transaction.sql.rows(_OPEN_ATTEMPT, *key) == [(entry.attempts,)]


class SqlLedger:
    def __init__(
        self,
        database: Database,
        locks: ThreadLocks,
        writer: ThreadWriter,
        serde: SerializerProtocol,
    ) -> None:
        self._database, self._locks, self._writer, self._serde = database, locks, writer, serde

    def of_call(self, thread: str, call_id: str) -> list[LedgerEntry]:
        return self._read(_OF_CALL, thread, call_id, with_results=True)

    def read_call(self, sql: Sql, thread: str, call_id: str) -> list[LedgerEntry]:
        """As `of_call`, but in the caller's transaction, and without results."""
        return [self.entry_in(sql, row) for row in sql.rows(_OF_CALL, thread, call_id)]

    def not_begun(self, thread: str) -> list[LedgerEntry]:
        """The calls that wait for a person, or are approved and wait for their turn."""
        return self._read(_NOT_BEGUN, thread)

    def inside(self, thread: str, call_id: str) -> list[LedgerEntry]:
        """The entries of the calls that a program has made or asked about."""
        return self._read(_INSIDE, thread, f"{call_id}.", f"{call_id}/", with_results=True)

    def alike(
        self, thread: str, fingerprints: Collection[str], statuses: Collection[Status]
    ) -> list[LedgerEntry]:
        listed = ", ".join(f"'{status}'" for status in get_args(Status) if status in statuses)
        marks = ", ".join("?" for _ in fingerprints)
        values: list[str | bytes] = [*map(bytes.fromhex, fingerprints)]
        query = _ALIKE.format(f"({marks}) AND e.status IN ({listed})")
        return self._read(query, thread, *values, thread, *values)

    def unknown(self, thread: str) -> list[LedgerEntry]:
        return [entry for entry in self._read(_STARTED, thread) if entry.outcome_is_unknown]

    def in_forks(self, thread: str, call_id: str, asked: str) -> list[LedgerEntry]:
        values = thread, bytes.fromhex(asked), call_id
        found = self._read(_OF_CALL_IN_FAMILY, *values, with_results=True)
        return [entry for entry in found if entry.thread != thread and entry.may_have_happened]

    def happened(self, thread: str) -> list[LedgerEntry]:
        """What the thread and its forks did or may have done to the world, oldest first."""
        return [entry for entry in self._read(_NOT_READS, thread) if entry.may_have_happened]

    def version_of_relatives(self, thread: str) -> tuple[float, ...] | None:
        return next(map(tuple, self._database.rows_directly(_WRITES_OF_RELATIVES, thread)), None)

    def check_held(self, thread: str) -> None:
        with self._writer.transaction(thread):
            pass

    def record(self, entry: LedgerEntry) -> None:
        thread, is_start = entry.thread or "", entry.status == "started"
        write = self._encode(entry, is_start)
        # A read can be made again, so its start need not be on disk. But a process that has
        # been frozen must start nothing, and only a commit tells whether it still has its lock.
        is_plain_read = entry.kind == "read" and entry.rule is not None  # Nobody was asked.
        if (
            is_start
            and is_plain_read
            and self._writer.seconds_since_commit(thread) < _FRESH_SECONDS
        ):
            self._writer.defer(thread, write, key=_attempt_of(entry))
        else:
            self._writer.commit(thread, write)

    def record_if_unchanged(self, entry: LedgerEntry, version: tuple[float, ...]) -> bool:
        write = self._encode(entry, is_start=True)
        with self._writer.transaction(entry.thread or "") as transaction:
            sql = transaction.sql
            if not sql.is_sqlite:  # Forks take turns. SQLite has one writer anyway.
                sql.rows(_LOCK_FAMILY, transaction.thread.family % 2**31)
            if is_unchanged := sql.rows(_WRITES_OF_RELATIVES, entry.thread) == [version]:
                write(transaction)
        return is_unchanged

    def record_decision(self, entry: LedgerEntry) -> None:
        write = self._encode(entry)
        with self._writer.transaction(entry.thread or "") as transaction:
            if _is_open_attempt(transaction, entry):
                write(transaction)

    def record_outcome(self, entry: LedgerEntry) -> None:
        thread, write = entry.thread or "", self._encode(entry)
        if self._writer.replace_deferred(thread, _attempt_of(entry), write):
            return
        with self._database.writing_directly() as sql:
            if row := self._locks.lock_row(sql, thread):
                self._locks.check_not_taken_over(thread, row)
                if _is_open_attempt(transaction := Transaction(sql, row), entry):
                    write(transaction)
                    transaction.save_blobs()

    def _encode(self, entry: LedgerEntry, is_start: bool = False) -> Write:
        """The write that stores the entry as it is now."""
        values = ValueWriter(self._serde)
        is_as_asked = entry.run_fingerprint == entry.asked_fingerprint and not entry.is_edited
        # The thread holds a read's arguments, and nothing asks the ledger for them.
        has_arguments = not is_as_asked or entry.kind != "read"
        body: list[Any] = [entry.tool, entry.run, entry.key]
        body.append(values.store(entry.arguments if has_arguments else {}))
        try:
            body.append(values.store(entry.result))
        except (TypeError, ValueError, RecursionError):
            body.append(self._store_what_remains(entry.result, values))
        if has_arguments and entry.given is not None:
            body += [values.store(entry.given), entry.is_edited, entry.files]
        row = {
            "call_id": entry.call_id,
            "asked": bytes.fromhex(entry.asked_fingerprint),
            "edited": None if is_as_asked else bytes.fromhex(entry.run_fingerprint),
            "kind": entry.kind,
            "status": entry.status,
            "attempts": entry.attempts,
            "updated": time.time(),
            "body": to_body(body),
        }
        if is_start:
            row |= {"started": row["updated"], **({"rule": entry.rule} if entry.rule else {})}
        decisions, entry.decision = [entry.decision] if entry.decision else [], None

        def write(transaction: Transaction) -> None:
            place = {"thread": transaction.thread.id, "family": transaction.thread.family}
            transaction.blobs.update(values.blobs)
            transaction.sql.insert(effects, place | row, replaces=True)
            log_decisions(transaction.sql, transaction.thread.id, decisions)

        return write

    def _store_what_remains(self, result: Any, values: ValueWriter) -> Reference:
        """That the call was made matters more than a result which cannot be stored."""
        try:
            return values.store(storable_result(result, self._serde))
        except (TypeError, ValueError, RecursionError):
            return values.store(None)

    def _read(
        self, query: str, thread: str, *values: str | bytes, with_results: bool = False
    ) -> list[LedgerEntry]:
        self._writer.commit_deferred(thread)
        # Most often there are none, and that takes no transaction to see.
        if not self._database.rows_directly(f"{query} LIMIT 1", thread, *values):
            return []
        with self._database.reading_directly() as sql:
            rows = sql.rows(query, thread, *values)
            return [self.entry_in(sql, row, with_results) for row in rows]

    def entry_in(self, sql: Sql, row: Any, with_result: bool = False) -> LedgerEntry:
        name, family, call_id, asked, edited, kind, status, attempts, body = row
        values = ValueReader(sql, family, self._serde)
        fields: list[Any] = from_body(body) if body else [""] * 5
        tool, run, key, arguments, result = fields[:5]
        # In format 1, only an edit made the two fingerprints differ.
        given, is_edited = fields[5:7] or (None, bool(body and edited))
        return LedgerEntry(
            thread=name and unescape_name(name),
            call_id=unescape_name(call_id),
            asked_fingerprint=asked.hex(),
            run_fingerprint=(edited or asked).hex(),
            tool=tool,
            arguments=values.load(arguments) if arguments else {},
            kind=kind,
            run=run,
            key=key,
            status=status,
            attempts=attempts,
            result=values.load(result) if result and with_result else None,
            given=values.load(given) if given else None,
            is_edited=is_edited,
            files=fields[7] if len(fields) > 7 else [],
        )
