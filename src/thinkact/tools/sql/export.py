"""Writing a query's whole result to a .csv or .xlsx file, a batch of rows at a time."""

import csv
import io
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from thinkact.prompts import load_prompts
from thinkact.tools.formulas import as_text_cell
from thinkact.tools.sql.catalog import EXPORT_TIME_FACTOR, QueryFailed
from thinkact.tools.sql.cell_text import full_text
from thinkact.tools.sql.fetching import batches, column_names
from thinkact.tools.sql.watchdog import watchdog
from thinkact.tools.sql.workbook import spool_rows, write_workbook
from thinkact.tools.sql.worker import OverLimit, file_size, run_limited, run_query

PROMPTS = load_prompts("sql")
CSV_LINE_END = "\r\n"
_MAX_BYTES = 2_000_000_000
_BATCH_ROWS = 2000


class Export:
    """Takes all of a query's rows to a file. The query may run for as long as the file grows."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self.total_seconds = seconds * EXPORT_TIME_FACTOR

    def limits(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        started = grown = time.monotonic()
        size = 0

        def check() -> None:
            nonlocal grown, size
            now, new_size = time.monotonic(), file_size(self.path)
            if new_size != size:
                grown, size = now, new_size
            if now - grown > self.seconds:
                raise QueryFailed(PROMPTS["timed_out"].format(seconds=self.seconds))
            if now - started > self.total_seconds:
                raise QueryFailed(PROMPTS["export_timed_out"].format(seconds=self.total_seconds))
            if size > _MAX_BYTES:
                raise QueryFailed(PROMPTS["export_too_large"].format(limit=_MAX_BYTES / 1e9))

        return watchdog(check, interrupt)

    def consume(self, cursor: Any) -> int:
        if not (names := column_names(cursor)):
            raise QueryFailed(PROMPTS["read_only"])
        try:
            return self._write(names, batches(cursor, _BATCH_ROWS))
        except OSError as error:
            raise QueryFailed(PROMPTS["cannot_write"].format(why=error.strerror)) from None

    def _write(self, names: list[str], rows: Iterable[Sequence[Sequence[Any]]]) -> int:
        raise NotImplementedError


class CsvExport(Export):
    def _write(self, names: list[str], rows: Iterable[Sequence[Sequence[Any]]]) -> int:
        count = 0
        with self.path.open("w", encoding="utf-8", newline="") as file:
            file.write(csv_header(names))
            writer = csv.writer(file, lineterminator=CSV_LINE_END)
            for batch in rows:
                writer.writerows(map(_csv_cell, row) for row in batch)
                file.flush()
                count += len(batch)
        return count


class _SpoolExport(Export):
    def _write(self, names: list[str], rows: Iterable[Sequence[Sequence[Any]]]) -> int:
        return spool_rows(names, rows, self.path)


def export_result(
    run: Callable[[Export], int], path: Path, seconds: float, dates_are_text: bool = False
) -> int:
    """Write a result to `path`, and return its number of rows.

    Args:
        run: Runs the query in a worker, and gives its cursor to the `Export`.
        dates_are_text: The database has no type for dates, so a column of ISO text is one.
    """
    path, suffix = path.absolute(), path.suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise QueryFailed(PROMPTS["export_suffix"])
    try:
        if suffix == ".csv":
            return run_query(seconds, run, CsvExport(path, seconds), output=path)
        # The rows go to a scratch file first, which is many times faster than to a workbook. So a
        # result that Excel cannot hold is refused early, and the database is soon let go.
        with TemporaryDirectory(prefix="thinkact-") as scratch:
            spool = _SpoolExport(Path(scratch, "rows"), seconds)
            count = run_query(seconds, run, spool, output=spool.path)
            run_limited(spool.total_seconds, write_workbook, spool.path, path, dates_are_text)
            return count
    except OverLimit as error:
        raise QueryFailed(PROMPTS["workbook_over_limit"].format(why=error)) from None


def csv_header(names: Sequence[str]) -> str:
    """The first line, after the byte order mark by which Excel knows UTF-8."""
    line = io.StringIO()
    csv.writer(line, lineterminator=CSV_LINE_END).writerow(map(as_text_cell, names))
    return f"\ufeff{line.getvalue()}"


def _csv_cell(value: Any) -> Any:
    if value is None or type(value) is int:
        return value
    return as_text_cell(value if type(value) is str else full_text(value))
