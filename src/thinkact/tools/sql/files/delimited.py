"""Reading CSV, TSV and their relatives.

DuckDB parses the rows, but its `sniff_csv` is not asked: titles, footnotes and decimal commas
lead it to the wrong separator.
"""

import csv
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO, Any

import duckdb

from thinkact.text import counted, one_line
from thinkact.tools.encodings import detect_encoding
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.files.header import HEAD_ROWS, cell_kind, find_header
from thinkact.tools.sql.files.sheet import (
    MAX_LINE_LENGTH,
    BadFile,
    FileOptions,
    Row,
    Sheet,
    new_file,
    text_rows,
)

# A comma comes last: it also stands inside numbers and prose.
_SEPARATORS = "\t;|,，"


@contextmanager
def open_text(path: Path, options: FileOptions, warnings: list[str]) -> Iterator[TextIOWrapper]:
    """Open a file in its own encoding, with any line ends. A byte order mark beats the option."""
    with path.open("rb") as raw:
        encoding = detect_encoding(raw)
    if options.encoding and encoding not in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = options.encoding
    elif encoding is None:
        raise BadFile("it is not text. Give a SQLite, CSV, TSV, Excel, JSON Lines or Parquet file")
    elif not encoding.startswith("utf-8"):
        warnings.append(f"read as {encoding}; if its letters look wrong, give --encoding")
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise BadFile(
            f"line {line} is not valid {encoding}. Mend it, or name the encoding with --encoding"
        ) from None


def load_delimited(
    path: Path, options: FileOptions, scratch: Path, convert: Callable[[Sheet], TableSchema]
) -> TableSchema:
    """Let DuckDB parse the rows, which is fast. If it cannot, mend them in Python first."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    warnings: list[str] = []
    with open_text(path, options, warnings) as file:
        lines = _first_lines(file)
        stated = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None
        if stated:
            lines[0] = "\n"
        separator = stated[1] if stated else _detect_separator(lines)
        reader = _reader(lines, separator)
        head = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
        sheet = find_header([row for row, _ in head])
        sheet.separator, sheet.warnings = separator, warnings + sheet.warnings
        skipped = head[sheet.first_row - 1][1] if sheet.first_row else 0
        first = sheet.first_row + 1

        def body() -> IO[str]:
            file.seek(0)
            for _ in range(skipped):
                file.readline()
            return file

        # DuckDB would keep quotes that follow a space as part of the value.
        if not any(f'{separator} "' in line for line in lines):
            in_place = skipped == 1 and file.encoding in ("utf-8", "utf-8-sig")
            if not in_place:
                with new_file(scratch) as copy:
                    shutil.copyfileobj(body(), copy)
                path = Path(copy.name)
            sheet.source = text_rows(path, len(sheet.names), separator, has_header=in_place)
            # DuckDB skips an empty line, unless that could be a row of one empty cell.
            sheet.row_numbers = lambda: [
                number
                for number, row in enumerate(csv.reader(body(), delimiter=separator), first)
                if row or len(sheet.names) == 1
            ]
            with suppress(duckdb.InvalidInputException):
                return convert(sheet)
        sheet.row_numbers = None
        sheet.store(_padded_rows(body(), sheet, skipped), scratch)
        return convert(sheet)


def _first_lines(file: IO[str]) -> list[str]:
    lines: list[str] = []
    while len(lines) < 5 * HEAD_ROWS and (line := file.readline(MAX_LINE_LENGTH)):
        if len(line) == MAX_LINE_LENGTH:
            raise BadFile(f"line {len(lines) + 1} is longer than {MAX_LINE_LENGTH:,} characters")
        lines.append(line)
    return lines


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _detect_separator(lines: list[str]) -> str:
    """Pick the separator that gives the most rows of one width, then the most text in the first."""

    def score(separator: str) -> tuple[float, int]:
        rows = [row for row in islice(_reader(lines, separator), HEAD_ROWS) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, count = max(widths.items(), key=lambda item: item[::-1])
        first = next(row for row in rows if len(row) == width)
        splits_a_number = len(rows[0]) == 1 and cell_kind(separator.join(first)) == "number"
        if splits_a_number or (len(rows[0]) == 1 and count < len(rows) / 4):
            return 0, 0
        return count, sum(cell_kind(cell) == "text" for cell in first)

    best = max(_SEPARATORS, key=score)
    # One column: a separator that it does not use keeps its cells whole.
    return best if score(best)[0] else "\t"


def _padded_rows(file: IO[str], sheet: Sheet, skipped: int) -> Iterator[Row]:
    """Give every row the header's width. A row with more cells is an error."""
    separator, width = sheet.separator, len(sheet.names)
    reader = _reader(file, separator, strict=True)
    short, line = [], skipped + 1
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise BadFile(
                    f"line {line} has {len(row)} cells, and the header has {width}: "
                    f"{one_line(separator.join(row), 60)!r}. "
                    f"Put quotes round any value that holds {separator!r}"
                )
            if len(row) < width and "".join(row[1:]).strip():
                short.append(line)
            yield row[:width] + [""] * (width - len(row))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BadFile(
            f"the quotes from line {line} on do not pair up ({error}). "
            'A quote inside a value is written twice: ""'
        ) from None
    if short:
        sheet.warnings.append(
            f"{counted(len(short), 'row')} with too few cells, first at line {short[0]}: "
            "the missing cells are read as empty"
        )
