"""Reading the rows of a CSV file in Python, and finding its separator.

DuckDB's `sniff_csv` is not asked: titles, footnotes and decimal commas lead it to the wrong one.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import islice
from typing import IO, Any

from thinkact.tools.sql.files.cell_kinds import cell_kind
from thinkact.tools.sql.files.header import HEAD_ROWS
from thinkact.tools.sql.files.sheet import MAX_LINE_LENGTH, BadFile

# A comma comes last: it also stands inside numbers and prose.
_SEPARATORS = "\t;|,，"
_SAMPLED_LINES = 5 * HEAD_ROWS


class Records:
    """A file's rows, which can be read from any of them on, though by one reader at a time."""

    def __init__(self, file: TextIOWrapper) -> None:
        self.file = file
        self.line = 1
        """Where the latest row began."""
        self._bookmarks = {0: (0, 0)}
        """By a row's index, its position in the file and the number of lines before it."""
        lines = _first_lines(file)
        stated = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None
        if stated:
            lines[0] = "\n"
        self.first_line = lines[0] if lines else ""
        self._states_separator = bool(stated)
        self.separator = stated[1] if stated else _detect_separator(lines)
        self.sample: list[list[str]] = list(_reader(lines, self.separator))
        self.is_all_sampled = len(lines) < _SAMPLED_LINES
        # DuckDB would keep quotes that follow a space as part of the value.
        self.has_spaced_quotes = any(f'{self.separator} "' in line for line in lines)

    def sampled_from(self, top: int) -> Iterator[list[str]]:
        return islice(self.sample, top, None)

    def rows_from(self, top: int, strict: bool = False) -> Iterator[list[str]]:
        """With `strict`, quotes that do not pair up are an error."""
        skipped = self.seek(top)
        reader = _reader(self.file, self.separator, strict)
        self.line = skipped + 1
        try:
            for row in reader:
                yield [] if self._states_separator and self.line == 1 else row
                self.line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise BadFile(
                f"the quotes from line {self.line} on do not pair up ({error}). "
                'A quote inside a value is written twice: ""'
            ) from None

    def seek(self, index: int) -> int:
        """Move the file to the start of a row. Returns the number of lines before it."""
        start = max(at for at in self._bookmarks if at <= index)
        position, lines = self._bookmarks[start]
        self.file.seek(position)
        # Iterating over the file itself would forbid `tell`.
        reader = _reader(iter(self.file.readline, ""), self.separator)
        for _ in islice(reader, index - start):
            pass
        self._bookmarks[index] = self.file.tell(), lines + reader.line_num
        return self._bookmarks[index][1]


def _first_lines(file: IO[str]) -> list[str]:
    lines: list[str] = []
    while len(lines) < _SAMPLED_LINES and (line := file.readline(MAX_LINE_LENGTH)):
        if len(line) == MAX_LINE_LENGTH:
            raise BadFile(f"line {len(lines) + 1} is longer than {MAX_LINE_LENGTH:,} characters")
        lines.append(line)
    return lines


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    trimmed = _trimmed_after_quotes(lines, separator)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _trimmed_after_quotes(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drop white space after a closing quote. Banks add a tab, so that Excel keeps the digits."""
    spaces = " \t\xa0".replace(separator, "")
    padding = re.compile(f'"[{spaces}]+(?={re.escape(separator)}|$)')
    quotes = 0
    for line in lines:
        before, quotes = quotes, quotes + line.count('"')
        if quotes == before or not padding.search(line):
            yield line
            continue
        # Every other piece lies outside the quotes.
        first, *pieces = line.split('"')
        yield first + "".join(
            f'"{piece}' if count % 2 else padding.sub('"', f'"{piece}')
            for count, piece in enumerate(pieces, before + 1)
        )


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
        return count, sum(cell_kind(c) == "text" and c[0] not in _SEPARATORS for c in first)

    best = max(_SEPARATORS, key=score)
    # One column: a separator that it does not use keeps its cells whole.
    return best if score(best)[0] else "\t"
