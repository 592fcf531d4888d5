"""The ledger in the journal's database. `contract.Ledger` says what its methods do."""

import time
from collections.abc import Collection
from typing import Any, get_args

from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.contract import LedgerEntry, Status
from thinkact.journal.database import Database
from thinkact.journal.decision_log import log_decisions
from thinkact.journal.locks import ThreadLocks, ThreadRow
from thinkact.journal.sql import Sql
from thinkact.journal.storable import storable_result
from thinkact.journal.tables import effects, unescape_name
from thinkact.journal.values import Reference, ValueStore

_ROWS = (
    "SELECT t.name, e.family, e.call_id, e.asked, e.edited, e.kind, e.status, e.attempts, e.body "
    "FROM thinkact_effects e LEFT JOIN thinkact_threads t ON t.id = e.thread WHERE "
)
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
    "SELECT count(*), sum(e.attempts), count(e.body), max(e.updated) "
    "FROM thinkact_threads t JOIN thinkact_effects e ON e.family = t.family AND e.thread != t.id "
    "WHERE t.name = ? AND t.origin IS NOT NULL AND e.kind = 'write' AND e.attempts > 0 "
    "AND e.status != 'failed'"
)
_OPEN_ATTEMPT = (
    "SELECT attempts FROM thinkact_effects "
    "WHERE status = 'started' AND thread = ? AND call_id = ? AND asked = ?"
)


def references_in_entry(body: bytes) -> list[Reference]:
    return list(from_body(body)[3:6])


class SqlLedger:
    def __init__(self, database: Database, locks: ThreadLocks, serde: SerializerProtocol) -> None:
        self._database, self._locks, self._serde = database, locks, serde

    def of_call(self, thread: str, call_id: str) -> list[LedgerEntry]:
        return self._read(_OF_CALL, thread, call_id, with_results=True)

    def read_call(self, sql: Sql, thread: str, call_id: str) -> list[LedgerEntry]:
        """As `of_call`, but in the caller's transaction, and without results."""
        return [self._entry(sql, row, False) for row in sql.rows(_OF_CALL, thread, call_id)]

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
        values: list[str | bytes] = [thread, *map(bytes.fromhex, fingerprints)]
        return self._read(_ALIKE.format(f"({marks}) AND e.status IN ({listed})"), *values, *values)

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
        with self._database.reading_directly() as sql:
            [version] = sql.rows(_WRITES_OF_RELATIVES, thread)
        return tuple(version) if version[0] else None

    def check_held(self, thread: str) -> None:
        with self._locks.writing(thread):
            pass

    def record(self, entry: LedgerEntry) -> None:
        with self._locks.writing(entry.thread or "") as (sql, thread):
            self._write(sql, thread, entry, is_start=entry.status == "started")

    def record_decision(self, entry: LedgerEntry) -> None:
        with self._locks.writing(entry.thread or "") as (sql, thread):
            self._close_attempt(sql, thread, entry)

    def record_outcome(self, entry: LedgerEntry) -> None:
        with self._database.writing_directly() as sql:
            if thread := self._locks.lock_row(sql, entry.thread or ""):
                self._locks.check_not_taken_over(entry.thread or "", thread)
                self._close_attempt(sql, thread, entry)

    def _close_attempt(self, sql: Sql, thread: ThreadRow, entry: LedgerEntry) -> None:
        key = thread.id, entry.call_id, bytes.fromhex(entry.asked_fingerprint)
        if sql.rows(_OPEN_ATTEMPT, *key) == [(entry.attempts,)]:
            self._write(sql, thread, entry)

    def _write(
        self, sql: Sql, thread: ThreadRow, entry: LedgerEntry, is_start: bool = False
    ) -> None:
        values = ValueStore(sql, thread.family, self._serde)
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
        values.blobs.save()
        row = {
            "thread": thread.id,
            "call_id": entry.call_id,
            "asked": bytes.fromhex(entry.asked_fingerprint),
            "family": thread.family,
            "edited": None if is_as_asked else bytes.fromhex(entry.run_fingerprint),
            "kind": entry.kind,
            "status": entry.status,
            "attempts": entry.attempts,
            "updated": time.time(),
            "body": to_body(body),
        }
        if is_start:
            row |= {"started": row["updated"], **({"rule": entry.rule} if entry.rule else {})}
        sql.insert(effects, row, replaces=True)
        if entry.decision:
            log_decisions(sql, thread.id, [entry.decision])
            entry.decision = None

    def _store_what_remains(self, result: Any, values: ValueStore) -> Reference:
        """That the call was made matters more than a result which cannot be stored."""
        try:
            return values.store(storable_result(result, self._serde))
        except (TypeError, ValueError, RecursionError):
            return values.store(None)

    def _read(
        self, query: str, *values: str | bytes, with_results: bool = False
    ) -> list[LedgerEntry]:
        with self._database.reading_directly() as sql:
            return [self._entry(sql, row, with_results) for row in sql.rows(query, *values)]

    def _entry(self, sql: Sql, row: Any, with_result: bool) -> LedgerEntry:
        name, family, call_id, asked, edited, kind, status, attempts, body = row
        values = ValueStore(sql, family, self._serde)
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
