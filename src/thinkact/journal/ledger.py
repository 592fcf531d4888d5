"""The effect ledger: what each tool call was allowed to do, and what became of it."""

import time
from collections.abc import Collection
from typing import Any, get_args

import sqlalchemy as sa
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.journal.blobs import Blobs, from_body, to_body
from thinkact.journal.contract import Effect, Status
from thinkact.journal.database import Database
from thinkact.journal.locks import ThreadLocks, ThreadRow
from thinkact.journal.tables import effects, threads
from thinkact.journal.values import Reference, Values

_ROWS = sa.select(threads.c.name, effects).select_from(
    effects.outerjoin(threads, threads.c.id == effects.c.thread)
)
_OF_CALL = _ROWS.where(
    threads.c.name == sa.bindparam("name"), effects.c.call_id == sa.bindparam("call_id")
).order_by(effects.c.updated)
_STARTED = _ROWS.where(
    threads.c.name == sa.bindparam("name"), effects.c.status == "started"
).order_by(effects.c.updated)
_FAMILY = sa.select(threads.c.family).where(threads.c.name == sa.bindparam("name")).correlate(None)
_IN_FAMILY = _ROWS.where(
    effects.c.family == _FAMILY.scalar_subquery(),
    effects.c.status.in_(sa.bindparam("statuses", expanding=True)),
)
_ALIKE = sa.union_all(
    _IN_FAMILY.where(effects.c.asked == sa.bindparam("fingerprint")),
    _IN_FAMILY.where(effects.c.edited == sa.bindparam("fingerprint")),
)
_OF_CALL_IN_FAMILY = _ROWS.where(
    effects.c.family == _FAMILY.scalar_subquery(),
    *(effects.c[name] == sa.bindparam(name) for name in ("asked", "call_id")),
).order_by(effects.c.updated)
_OPEN_ATTEMPT = sa.select(effects.c.attempts).where(
    effects.c.status == "started",
    *(effects.c[name] == sa.bindparam(name) for name in ("thread", "call_id", "asked")),
)


def references_in_effect(body: bytes) -> list[Reference]:
    return list(from_body(body)[3:])


class SqlLedger:
    def __init__(self, database: Database, locks: ThreadLocks, serde: SerializerProtocol) -> None:
        self._database, self._locks, self._serde = database, locks, serde

    def of_call(self, thread: str, call_id: str) -> list[Effect]:
        return self._read(_OF_CALL, {"name": thread, "call_id": call_id}, with_results=True)

    def alike(self, thread: str, fingerprint: str, statuses: Collection[Status]) -> list[Effect]:
        wanted = {"name": thread, "fingerprint": bytes.fromhex(fingerprint)}
        return self._read(_ALIKE, {**wanted, "statuses": list(statuses)}, with_results=False)

    def unknown(self, thread: str) -> list[Effect]:
        started = self._read(_STARTED, {"name": thread}, with_results=False)
        return [each for each in started if each.is_unknown]

    def in_forks(self, thread: str, call_id: str, asked: str) -> list[Effect]:
        wanted = {"name": thread, "call_id": call_id, "asked": bytes.fromhex(asked)}
        found = self._read(_OF_CALL_IN_FAMILY, wanted, with_results=True)
        return [each for each in found if each.thread != thread and each.may_have_happened]

    def happened(self, thread: str) -> list[Effect]:
        """What the thread and its forks did or may have done to the world, oldest first."""
        query = _IN_FAMILY.where(effects.c.kind != "read").order_by(effects.c.updated)
        statuses = get_args(Status)
        found = self._read(query, {"name": thread, "statuses": statuses}, with_results=False)
        return [effect for effect in found if effect.may_have_happened]

    def check_held(self, thread: str) -> None:
        with self._locks.writing(thread):
            pass

    def record(self, effect: Effect) -> None:
        with self._locks.writing(effect.thread or "") as (connection, thread):
            self._write(connection, thread, effect)

    def record_decision(self, effect: Effect) -> None:
        with self._locks.writing(effect.thread or "") as (connection, thread):
            self._close_attempt(connection, thread, effect)

    def record_outcome(self, effect: Effect) -> None:
        with self._database.writing() as connection:
            if thread := self._locks.existing_row(connection, effect.thread or ""):
                self._locks.check_not_taken_over(effect.thread or "", thread)
                self._close_attempt(connection, thread, effect)

    def _close_attempt(self, connection: sa.Connection, thread: ThreadRow, effect: Effect) -> None:
        if connection.scalar(_OPEN_ATTEMPT, _key(thread, effect)) == effect.attempts:
            self._write(connection, thread, effect)

    def _write(self, connection: sa.Connection, thread: ThreadRow, effect: Effect) -> None:
        values = Values(Blobs(self._database, connection, thread.family), self._serde)
        is_edited = effect.performs != effect.asked
        # The thread holds a read's arguments, and nothing asks the ledger for them.
        arguments = effect.arguments if is_edited or effect.kind != "read" else {}
        body = [effect.tool, effect.run, effect.key, values.store(arguments)]
        try:
            body.append(values.store(effect.result))
        except TypeError as error:
            # That the call was made matters more than a result which cannot be stored.
            note = f"The call was made, but its result could not be stored: {error}"
            body.append(values.store(ToolMessage(note, tool_call_id=effect.call_id)))
        values.blobs.save(connection)
        connection.execute(
            self._database.upsert(effects),
            {
                **_key(thread, effect),
                "family": thread.family,
                "edited": bytes.fromhex(effect.performs) if is_edited else None,
                "kind": effect.kind,
                "status": effect.status,
                "attempts": effect.attempts,
                "updated": time.time(),
                "body": to_body(body),
            },
        )

    def _read(
        self, query: sa.Executable, wanted: dict[str, Any], *, with_results: bool
    ) -> list[Effect]:
        found = []
        with self._database.reading() as connection:
            for row in connection.execute(query, wanted).all():
                values = Values(Blobs(self._database, connection, row.family), self._serde)
                body: list[Any] = from_body(row.body) if row.body else [""] * 5
                tool, run, key, arguments, result = body
                found.append(
                    Effect(
                        thread=row.name,
                        call_id=row.call_id,
                        asked=row.asked.hex(),
                        performs=(row.edited or row.asked).hex(),
                        tool=tool,
                        arguments=values.load(arguments) if arguments else {},
                        kind=row.kind,
                        run=run,
                        key=key,
                        status=row.status,
                        attempts=row.attempts,
                        result=values.load(result) if result and with_results else None,
                    )
                )
        return found


def _key(thread: ThreadRow, effect: Effect) -> dict[str, Any]:
    return {"thread": thread.id, "call_id": effect.call_id, "asked": bytes.fromhex(effect.asked)}
