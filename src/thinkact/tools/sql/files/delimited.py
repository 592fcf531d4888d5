"""CSV, TSV and their relatives."""

import csv
import re
import shutil
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO, Any

from thinkact.text import counted, one_line
from thinkact.tools.encodings import encoding_of
from thinkact.tools.sql.files.layout import HEAD_ROWS, cell_kind, find_layout
from thinkact.tools.sql.files.sheet import (
    LONGEST_LINE,
    BadFile,
    Hints,
    Row,
    Sheet,
    new_file,
    write_rows,
)

# A comma comes last: it also stands inside numbers and prose.
_SEPARATORS = "\t;|,，"


@contextmanager
def opened(path: Path, hints: Hints, remarks: list[str]) -> Iterator[TextIOWrapper]:
    """A text file in its own encoding, with any line ends."""
    encoding = encoding_of(path)
    if hints.encoding and encoding not in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = hints.encoding
    elif encoding is None:
        raise BadFile("it is not text. Give a SQLite, CSV, TSV, Excel, JSON Lines or Parquet file")
    elif not encoding.startswith("utf"):
        remarks.append(f"read as {encoding}; if its letters look wrong, give --encoding")
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise BadFile(
            f"line {line} is not valid {encoding}. Mend it, or name the encoding with --encoding"
        ) from None


def read_delimited(path: Path, hints: Hints, scratch: Path) -> Generator[Sheet, None, None]:
    """Yields the sheet for DuckDB to parse and then, if that failed, with its rows mended."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    remarks: list[str] = []
    with opened(path, hints, remarks) as file:
        lines = _first_lines(file)
        stated = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None
        if stated:
            lines[0] = "\n"
        separator = stated[1] if stated else _separator(lines)
        reader = _reader(lines, separator)
        head = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
        layout = find_layout([row for row, _ in head])
        skipped = head[layout.first_row - 1][1] if layout.first_row else 0
        remarks += layout.remarks

        def sheet(source: Path, **options: Any) -> Sheet:
            return Sheet("", layout.names, source, units=layout.units, remarks=remarks, **options)

        def body() -> IO[str]:
            file.seek(0)
            for _ in range(skipped):
                file.readline()
            return file

        # DuckDB would keep such quotes as part of the value.
        has_spaced_quotes = any(f'{separator} "' in line for line in lines)
        if not has_spaced_quotes and skipped == 1 and file.encoding in ("utf-8", "utf-8-sig"):
            yield sheet(path, separator=separator, is_original=True)
        elif not has_spaced_quotes:
            with new_file(scratch) as copy:
                shutil.copyfileobj(body(), copy)
            yield sheet(Path(copy.name), separator=separator)
        rows = _even_rows(body(), separator, len(layout.names), skipped, remarks)
        yield sheet(write_rows(rows, scratch), separator=",")


def _first_lines(file: IO[str]) -> list[str]:
    lines: list[str] = []
    while len(lines) < 5 * HEAD_ROWS and (line := file.readline(LONGEST_LINE)):
        if len(line) == LONGEST_LINE:
            raise BadFile(f"line {len(lines) + 1} is longer than {LONGEST_LINE:,} characters")
        lines.append(line)
    return lines


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    def fit(separator: str) -> tuple[float, int]:
        rows = [row for row in islice(_reader(lines, separator), HEAD_ROWS) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, count = max(widths.items(), key=lambda each: each[::-1])
        first = next(row for row in rows if len(row) == width)
        splits_a_number = len(rows[0]) == 1 and cell_kind(separator.join(first)) == "number"
        if splits_a_number or (len(rows[0]) == 1 and count < len(rows) / 4):
            return 0, 0
        return count, sum(cell_kind(cell) == "text" for cell in first)

    best = max(_SEPARATORS, key=fit)
    # One column: a separator that it does not use keeps its cells whole.
    return best if fit(best)[0] else "\t"


def _even_rows(
    file: IO[str], separator: str, width: int, skipped: int, remarks: list[str]
) -> Iterator[Row]:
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
        remarks.append(
            f"{counted(len(short), 'row')} with too few cells, first at line {short[0]}: "
            "the missing cells are read as empty"
        )
