"""Fetching a result's first rows, within a size that any caller can hold."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, Protocol, TypeVar

from thinkact.prompts import load_prompts
from thinkact.tools.sql.catalog import QueryFailed, Rows
from thinkact.tools.sql.watchdog import watchdog
from thinkact.tools.sql.worker import run_query

T_co = TypeVar("T_co", covariant=True)

MAX_CELL_CHARS = 200_000
"""A longer cell is cut to one character more than this, so that it still counts as too long."""
MAX_RESULT_CHARS = 20_000_000
_MAX_READ_CHARS = 100_000_000  # Before they are cut. More would only take time.
MAX_COUNTED_ROWS = 100_000
_COUNTING_SECONDS = 2
_MAX_BATCH_ROWS = 100
_QUICK_BATCH_SECONDS = 0.05


class LargeBytes(bytes):
    """Stands for bytes of which only the length is kept, which is all that is ever shown."""

    length = 0

    def __len__(self) -> int:
        return self.length


class Consumer(Protocol[T_co]):
    """What takes a query's rows. Each engine runs the query the same way for all of them."""

    seconds: float
    """The longest wait for a row."""
    total_seconds: float

    def limits(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """The block in which to run the query. `interrupt` is called from another thread."""

    def consume(self, cursor: Any) -> T_co:
        """Take the rows of a DB-API cursor."""


class FirstRows:
    """Fetches a query's first rows, and counts the rest if that is quick."""

    def __init__(self, max_rows: int, seconds: float) -> None:
        self._max_rows = max_rows
        self.seconds = self.total_seconds = seconds

    def limits(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        deadline = time.monotonic() + self.seconds

        def check() -> None:
            if time.monotonic() > deadline:
                raise QueryFailed(load_prompts("sql")["timed_out"].format(seconds=self.seconds))

        return watchdog(check, interrupt)

    def consume(self, cursor: Any) -> Rows:
        fetched = 0

        def rows() -> Iterator[Sequence[Any]]:
            nonlocal fetched
            for batch in batches(cursor, _MAX_BATCH_ROWS):
                fetched += len(batch)
                yield from batch

        names, stream = column_names(cursor), rows()
        kept = kept_rows(islice(stream, self._max_rows))
        deadline = time.monotonic() + _COUNTING_SECONDS
        most = min(MAX_COUNTED_ROWS, 2000 * self._max_rows)  # A mere check must not wait for it.
        is_exact = all(fetched <= most and time.monotonic() < deadline for _ in stream)
        return Rows(names, kept, fetched, is_exact)


def read_rows(run: Callable[[FirstRows], Rows], max_rows: int, seconds: float) -> Rows:
    """Call `run` in a worker. It runs the query, and gives its cursor to the `FirstRows`."""
    return run_query(seconds, run, FirstRows(max_rows, seconds))


def column_names(cursor: Any) -> list[str]:
    return [column[0] for column in cursor.description or ()]


def batches(cursor: Any, max_rows: int) -> Iterator[Sequence[Sequence[Any]]]:
    """A cursor's rows, in batches that are smaller if the rows are large or slow to come."""
    batch_rows = 1
    while True:
        started = time.monotonic()
        if not (batch := cursor.fetchmany(batch_rows)):
            return
        is_quick = time.monotonic() - started < _QUICK_BATCH_SECONDS
        yield batch
        wanted = batch_rows * 4 if is_quick else batch_rows
        batch_rows = max(1, min(wanted, max_rows, MAX_RESULT_CHARS // _size(batch[0])))


def kept_rows(rows: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
    """The first rows that fit, with their longest cells cut."""
    kept: list[Sequence[Any]] = []
    room, unread = MAX_RESULT_CHARS, _MAX_READ_CHARS
    for row in rows:
        cells = tuple(_cut(cell) if _length(cell) > MAX_CELL_CHARS else cell for cell in row)
        room, unread = room - _size(cells), unread - _size(row)
        if room < 0 and not kept:
            raise QueryFailed(load_prompts("sql")["row_too_large"].format(limit=MAX_RESULT_CHARS))
        if room < 0:
            break
        kept.append(cells)
        if unread < 0:
            break
    return kept


def _size(row: Sequence[Any]) -> int:
    return 1 + sum(_length(cell) for cell in row if not isinstance(cell, LargeBytes))


def _length(cell: Any) -> int:
    if isinstance(cell, dict | list | tuple):
        return len(_as_json(cell))
    return len(cell) if isinstance(cell, str | bytes | memoryview) else 8


def _cut(cell: Any) -> str | LargeBytes:
    if isinstance(cell, bytes | memoryview):
        stand_in = LargeBytes()
        stand_in.length = len(cell)
        return stand_in
    return (cell if isinstance(cell, str) else _as_json(cell))[: MAX_CELL_CHARS + 1]


def _as_json(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
