"""Stored spans. A prompt is a tree of digests, which shares its messages with the thread."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import sqlalchemy as sa
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.incremental import SeenMessages
from thinkact.journal.blobs import from_body, to_body
from thinkact.journal.database import Database
from thinkact.journal.serializer import pack_if_plain
from thinkact.journal.tables import spans, threads
from thinkact.journal.transactions import ThreadWriter, Transaction
from thinkact.journal.values import Reference, StoredList, ValueReader, ValueWriter
from thinkact.text import explain, names_a_secret
from thinkact.trace.spans import Prompt, Span

_ROWS = sa.select(spans, threads.c.family).join(threads, threads.c.id == spans.c.thread)

log = logging.getLogger("thinkact")


def references_in_span(body: bytes) -> list[Reference]:
    return list(from_body(body)[5:])


@dataclass
class _LastPrompt:
    """How an invocation's last prompt was stored, so that the next encodes only what changed."""

    messages: StoredList = field(default_factory=lambda: StoredList(SeenMessages()))
    tools: Any = None
    packed_options: bytes | None = None
    options: Reference = field(default_factory=list)

    def store_options(self, options: dict[str, Any], values: ValueWriter) -> Reference:
        """They hold every tool's schema, in a list that a run keeps until a tool changes."""
        tools, packed = options.get("tools"), pack_if_plain({**options, "tools": None})
        if packed is None or packed != self.packed_options or tools is not self.tools:
            self.options = values.store(json.dumps(options, default=_schema_or_type_name))
            self.tools, self.packed_options = tools, packed
        return self.options


@dataclass
class SpanStore:
    database: Database
    writer: ThreadWriter
    serde: SerializerProtocol

    def saver(self, thread: str) -> Callable[[Sequence[Span]], None]:
        """Make a function that saves an invocation's spans. Of a prompt it encodes what is new."""
        last_prompts: dict[tuple[int, int], _LastPrompt] = {}

        def write(ended: Sequence[Span], transaction: Transaction) -> None:
            # Taken out until the commit, since a rollback would leave it ahead of the blobs.
            thread, values = transaction.thread, ValueWriter(self.serde, transaction.blobs)
            key = thread.family, thread.generation
            last_prompt = last_prompts.pop(key, None) or _LastPrompt()
            try:
                rows = [_to_row(thread.id, span, values, last_prompt) for span in ended]
            except (TypeError, ValueError, RecursionError) as error:
                # It must not take with it the checkpoint whose transaction this is.
                log.warning("A step's spans were not saved: %s", explain(error))
                return
            transaction.sql.insert(spans, *rows)
            transaction.on_commit.append(lambda: last_prompts.update({key: last_prompt}))

        return lambda ended: self.writer.defer(thread, partial(write, ended))

    def of(self, thread: str) -> list[Span]:
        """A thread's spans, without their prompts."""
        self.writer.commit_deferred(thread)
        query = _ROWS.where(threads.c.name == thread).order_by(spans.c.id)
        found = []
        for row in self.database.rows(query):
            kind, name, step, microseconds, details = from_body(row.body)[:5]
            started = row.ended - microseconds / 1e6
            found.append(Span(kind, name, step, started, row.ended, details, id=row.id))
        return found

    def prompt(self, thread: str, span_id: int) -> Prompt | None:
        query = _ROWS.where(threads.c.name == thread, spans.c.id == span_id)
        with self.database.reading() as connection:
            row = connection.execute(query).first()
            if not row or not (references := references_in_span(row.body)):
                return None
            values = ValueReader(self.database.sql(connection), row.family, self.serde)
            system, others, options, reply = map(values.load, references)
            return Prompt([*system, *others], json.loads(options), reply)


def _to_row(
    thread: int, span: Span, values: ValueWriter, last_prompt: _LastPrompt
) -> dict[str, Any]:
    record = [span.kind, span.name, span.step, round(span.seconds * 1e6), span.details]
    if prompt := span.prompt:
        # Apart from the system prompt, the list lines up with the thread's and shares its nodes.
        system = list(takewhile(lambda message: message.type == "system", prompt.messages))
        record += [
            # LangChain gives it a new id at each step.
            values.store([message.model_copy(update={"id": None}) for message in system]),
            values.store(prompt.messages[len(system) :], last_prompt.messages),
            last_prompt.store_options(_mask_secrets(prompt.options), values),
            values.store(prompt.reply),
        ]
    return {"thread": thread, "ended": span.ended, "body": to_body(record)}


def _mask_secrets(options: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in options.items():
        if names_a_secret(name) or name.endswith(("headers", "query")):
            value = "***"
        elif name == "extra_body" and isinstance(value, dict):
            value = _mask_secrets(value)
        kept[name] = value
    return kept


def _schema_or_type_name(value: Any) -> Any:
    """Stand in for an option that is not JSON. Its repr is not used: it could hold a key."""
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        return value.model_json_schema()
    return f"<{type(value).__name__}>"
