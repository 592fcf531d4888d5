"""Writing rows to an Excel workbook in constant memory, each value with its own type."""

import datetime as dt
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from thinkact.prompts import load_prompts
from thinkact.tools.formulas import FORMULA_START
from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.cell_text import full_text

PROMPTS = load_prompts("sql")
_MAX_ROWS = 1_048_576 - 1  # The header takes one.
_MAX_COLUMNS = 16_384
_MAX_CELL_CHARS = 32_767
_EXCEL_DIGITS = 15
_FIRST_DAY = dt.date(1900, 3, 1)  # Excel has no earlier year, and miscounts that February.
_MIN_WIDTH, _MAX_WIDTH = 8, 60
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
_LOOKS_COMPUTED = re.compile(rf"{FORMULA_START}|\d")

_Batch = Sequence[Sequence[Any]]


def spool_rows(names: list[str], batches: Iterable[_Batch], spool: Path) -> int:
    """Keep a result in a file for `write_workbook`, or refuse it if no sheet can hold it."""
    if len(names) > _MAX_COLUMNS:
        raise _too_large(f"{_MAX_COLUMNS:,} columns")
    count = 0
    with spool.open("wb") as file:
        pickle.dump([names], file)
        for batch in batches:
            count += len(batch)
            if count > _MAX_ROWS:
                raise _too_large(f"{_MAX_ROWS:,} rows under its header")
            pickle.dump(batch, file)
            file.flush()
    return count


def write_workbook(spool: Path, path: Path, dates_are_text: bool) -> None:
    # Here, since every worker imports this module and must start quickly.
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    rows = chain.from_iterable(_spooled(spool))
    names = next(rows)
    date_columns = _date_columns(spool) if dates_are_text else set()
    options = {"constant_memory": True, "tmpdir": spool.parent, "use_zip64": True}
    try:
        book = Workbook(path, options)
        sheet = _Sheet(book, names)
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row):
                cell = _date(value) if column in date_columns else value
                if cell is not None:
                    sheet.write(number, column, cell)
        sheet.fit_columns()
        book.close()
    except (OSError, FileCreateError) as error:
        cause = error if isinstance(error, OSError) else error.args[0]
        raise QueryFailed(PROMPTS["cannot_write"].format(why=cause.strerror)) from None


class _Sheet:
    """The one sheet of a workbook, which keeps track of how wide each column must be."""

    def __init__(self, book: Any, names: Sequence[str]) -> None:
        from rich.cells import cell_len

        self._sheet, self._names, self._text_width = book.add_worksheet(), names, cell_len
        self._widths = [_MIN_WIDTH] * len(names)
        self._format = cache(lambda code: book.add_format({"num_format": code}) if code else None)
        # Such a cell stays text even after someone edits it.
        self._quoted = book.add_format({"quote_prefix": True})
        bold = book.add_format({"bold": True, "quote_prefix": True})
        for column, name in enumerate(names):
            self._write_text(0, column, name, bold)
            self._widths[column] = max(_MIN_WIDTH, cell_len(name) + 1)
        self._sheet.freeze_panes(1, 0)

    def write(self, row: int, column: int, value: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(row, column, value)
            return
        if isinstance(value, int | float | Decimal) and (number := _as_number(value)):
            code, width = number
            self._sheet.write_number(row, column, value, self._format(code))
        elif isinstance(value, dt.date | dt.time | dt.timedelta) and (moment := _as_time(value)):
            value, code = moment
            self._sheet.write_datetime(row, column, value, self._format(code))
            width = len(code)
        else:
            text = value if isinstance(value, str) else full_text(value)
            style = self._quoted if _LOOKS_COMPUTED.match(text) else None
            self._write_text(row, column, text, style)
            width = len(text) if text.isascii() else self._text_width(text[:_MAX_WIDTH])
        if width > self._widths[column]:
            self._widths[column] = width

    def _write_text(self, row: int, column: int, text: str, style: Any) -> None:
        # Excel counts an emoji as two characters.
        if len(text) > _MAX_CELL_CHARS / 2 and len(text.encode("utf-16-le")) / 2 > _MAX_CELL_CHARS:
            place = f"row {row:,} of the column {self._names[column][:100]}"
            raise _too_large(f"{_MAX_CELL_CHARS:,} characters in a cell (see {place})")
        self._sheet.write_string(row, column, text, style)

    def fit_columns(self) -> None:
        for column, width in enumerate(self._widths):
            self._sheet.set_column(column, column, min(width + 2, _MAX_WIDTH))


def _as_number(value: int | float | Decimal) -> tuple[str, int] | None:
    """A number's format and its width, or None if only text can hold it."""
    if isinstance(value, int):
        digits = len(str(abs(value)))
        # Without a format, Excel shows 12 digits as 1.23457E+11.
        return ("0" if digits > 11 else "", digits + 1) if digits <= _EXCEL_DIGITS else None
    if isinstance(value, float):
        size = abs(value)
        if 1e11 <= size < 10**_EXCEL_DIGITS:
            return "0" if value.is_integer() else "0.00", len(f"{value:.2f}")
        return ("", min(len(repr(value)), 12)) if size < 1e308 else None
    if not value.is_finite():
        return None
    whole, _, fraction = f"{value:f}".lstrip("-").partition(".")
    # The tail of a quotient may be rounded, but not an amount's units or hundredths.
    if len(whole) + len(fraction[:2].rstrip("0")) > _EXCEL_DIGITS:
        return None
    places = min(len(fraction), _EXCEL_DIGITS - len(whole))
    if places > 6:
        return _as_number(float(value))
    return f"0.{'0' * places}" if places else "0", len(whole) + places + 2


def _as_time(value: dt.date | dt.time | dt.timedelta) -> tuple[Any, str] | None:
    """A date, time or duration as Excel holds it and its format, or None if only text can."""
    if isinstance(value, dt.timedelta):
        return (value, "[h]:mm:ss") if value >= dt.timedelta() else None
    if isinstance(value, dt.time):
        return None if value.tzinfo else (value, "hh:mm:ss")
    if not isinstance(value, dt.datetime):
        return (value, "yyyy-mm-dd") if value >= _FIRST_DAY else None
    # The last instant would be rounded up to the year 10000.
    if not _FIRST_DAY <= value.date() < dt.date.max:
        return None
    if value.tzinfo:
        return value.astimezone(dt.UTC).replace(tzinfo=None), 'yyyy-mm-dd hh:mm:ss "UTC"'
    # date_trunc gives a month as its first midnight.
    return value, "yyyy-mm-dd" if value.time() == dt.time.min else "yyyy-mm-dd hh:mm:ss"


def _date_columns(spool: Path) -> set[int]:
    """The columns that hold nothing but ISO dates."""
    rows = chain.from_iterable(_spooled(spool))
    columns = set(range(len(next(rows))))
    for row in rows:
        columns -= {c for c in columns if row[c] not in (None, "") and _date(row[c]) is None}
        if not columns:
            break
    return columns


def _date(value: Any) -> dt.date | None:
    if not (isinstance(value, str) and (found := _ISO_DATE.fullmatch(value))):
        return None
    try:
        return dt.datetime.fromisoformat(value) if found[1] else dt.date.fromisoformat(value)
    except ValueError:
        return None


def _spooled(spool: Path) -> Iterator[_Batch]:
    with spool.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _too_large(limit: str) -> QueryFailed:
    return QueryFailed(PROMPTS["past_excel"].format(limit=limit))
