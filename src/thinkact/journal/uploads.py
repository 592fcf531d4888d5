"""The files that were uploaded to threads. A fork shares the content of its source's files."""

import json
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa
import zstandard

from thinkact.errors import JournalError, SetupError
from thinkact.journal.database import DamagedData, Database
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.tables import (
    id_of_thread,
    name_starts_with,
    record_user,
    threads,
    upload_contents,
    uploads,
)

Kind = Literal["data", "document", "image", "attachment"]
"""An attachment is a document that goes whole with a message, as an image does."""

_JOINED = uploads.join(threads, threads.c.id == uploads.c.thread)
_IN_ORDER = sa.select(uploads).select_from(_JOINED).order_by(uploads.c.added, uploads.c.name)


@dataclass(frozen=True)
class Upload:
    name: str
    kind: Kind
    size: int
    sha256: str
    added: float
    reading: dict[str, Any]
    """How it was read when it was uploaded."""
    content: int = field(default_factory=lambda: secrets.randbits(63))
    """The id of its bytes, which only the thread and its forks have."""
    message: str | None = None
    """The id of the message that it went with."""

    @property
    def waits_for_message(self) -> bool:
        return self.kind in ("image", "attachment") and self.message is None


def _from_row(row: Any) -> Upload:
    reading = json.loads(row.reading)
    return Upload(
        row.name, row.kind, row.size, row.sha256, row.added, reading, row.content, row.message
    )


@dataclass
class UploadStore:
    database: Database
    locks: ThreadLocks

    def of(self, thread: str) -> list[Upload]:
        """The thread's files, oldest first."""
        return list(map(_from_row, self.database.rows(_IN_ORDER.where(threads.c.name == thread))))

    def bytes_under(self, prefix: str) -> int:
        """The size of one user's files. What forks share counts once."""
        return int(self.database.scalar(_bytes_under(prefix)))

    def add(
        self,
        thread: str,
        upload: Upload,
        data: bytes,
        prefix: str,
        check: Callable[[list[Upload], int], None],
    ) -> None:
        """Store a file in place of any of the same name, and make the thread if need be.

        `check` sees the thread's files, and the size of those of the threads under `prefix`.
        """
        body = zstandard.ZstdCompressor(write_checksum=True).compress(data)
        with self.database.writing() as connection:
            row = self.locks.lock_or_create_row(self.database.sql(connection), thread)
            found = connection.execute(_IN_ORDER.where(uploads.c.thread == row.id))
            present = list(map(_from_row, found))
            check(present, int(connection.scalar(_bytes_under(prefix)) or 0))
            replaced = [old.name for old in present if is_same_name(old.name, upload.name)]
            _delete(connection, (uploads.c.thread == row.id) & uploads.c.name.in_(replaced))
            connection.execute(upload_contents.insert().values(id=upload.content, body=body))
            values = vars(upload) | {"reading": json.dumps(upload.reading)}
            connection.execute(uploads.insert().values(thread=row.id, **values))
            record_user(connection, row.id, prefix)
        self.database.truncate_wal(wait=False)

    def remove(self, thread: str, name: str) -> None:
        with self.database.writing() as connection:
            if row := self.locks.lock_row(self.database.sql(connection), thread):
                _delete(connection, (uploads.c.thread == row.id) & (uploads.c.name == name))
        self.database.truncate_wal(wait=True)

    def mark_sent(self, thread: str, sent: Sequence[Upload], message: str) -> None:
        contents = [file.content for file in sent]
        chosen = uploads.c.thread == id_of_thread(thread), uploads.c.content.in_(contents)
        with self.database.writing() as connection:
            connection.execute(uploads.update().where(*chosen).values(message=message))

    def read(self, upload: Upload) -> bytes:
        query = sa.select(upload_contents.c.body).where(upload_contents.c.id == upload.content)
        if (body := self.database.scalar(query)) is None:
            raise JournalError(f"The file {upload.name!r} was removed as it was read. Try again.")
        try:
            return zstandard.ZstdDecompressor().decompress(body)
        except zstandard.ZstdError as error:
            raise DamagedData("an uploaded file fails its checksum") from error

    def stored_among(self, contents: Collection[int]) -> set[int]:
        query = sa.select(upload_contents.c.id).where(upload_contents.c.id.in_(contents))
        return {row.id for row in self.database.rows(query)}


def is_same_name(one: str, other: str) -> bool:
    """Without regard to case, as tables and many file systems have it."""
    return one.casefold() == other.casefold()


def copy_uploads(connection: sa.Connection, source: int, target: int) -> None:
    """Give a new fork the files of its source. The rows of both threads must be locked."""
    if connection.scalar(sa.select(sa.exists().where(uploads.c.thread == target))):
        raise SetupError("A thread with that id has files already. Choose another id.")
    columns = list(uploads.c)[1:]
    rows = sa.select(sa.literal(target, sa.BigInteger), *columns).where(uploads.c.thread == source)
    connection.execute(uploads.insert().from_select(list(uploads.c), rows))


def delete_uploads(connection: sa.Connection, thread_ids: Sequence[int]) -> None:
    _delete(connection, uploads.c.thread.in_(thread_ids))


def _delete(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> None:
    """Delete these files, and the content of each that no other thread has."""
    if not (contents := connection.scalars(sa.select(uploads.c.content).where(chosen)).all()):
        return
    theirs = upload_contents.c.id.in_(contents)
    # Or two forks that drop a file at once would each leave its content to the other.
    in_order = sa.select(upload_contents.c.id).where(theirs).order_by(upload_contents.c.id)
    connection.execute(in_order.with_for_update()).all()
    connection.execute(uploads.delete().where(chosen))
    is_used = sa.exists().where(uploads.c.content == upload_contents.c.id)
    connection.execute(upload_contents.delete().where(theirs, ~is_used))


def _bytes_under(prefix: str) -> sa.Select[Any]:
    files = sa.select(uploads.c.content, uploads.c.size).select_from(_JOINED)
    distinct = files.where(name_starts_with(prefix)).distinct().subquery()
    return sa.select(sa.func.coalesce(sa.func.sum(distinct.c.size), 0))
