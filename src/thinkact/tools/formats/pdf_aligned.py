"""Putting a PDF's words into lines, and finding the tables that are only aligned.

pdfplumber's strategy for these takes a whole page for one table, and cuts its prose into columns.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from thinkact.tools.formats.pdf_page import Box, joined
from thinkact.tools.formats.tables import Cell, is_amount

Line = list[Box]
"""Phrases that stand side by side."""

_BULLET = re.compile(r"[^\w\s]|\(?\w[.)]|\d+(?:\.\d+)*[.)]")
_CURRENCY = re.compile("[$€£¥]")
_MAX_WRAPPED_LINES = 6
_MAX_LABELS_IN_A_ROW = 2
_MAX_ROW_GAP = 2.5  # In heights of a line.


def text_lines(words: list[Box]) -> list[Line]:
    """Group words into lines, and those of a line into phrases, which wide gaps set apart."""
    lines: list[list[list[Box]]] = []
    for word in words:
        last = lines[-1][-1][-1] if lines else None
        if last is None or not word.is_level_with(last):
            lines.append([[word]])
        elif _is_new_phrase(lines[-1], word):
            lines[-1].append([word])
        else:
            lines[-1][-1].append(word)
    return [[joined(phrase) for phrase in line] for line in lines]


def _is_new_phrase(line: list[list[Box]], word: Box) -> bool:
    last = line[-1][-1]
    letter = (last.right - last.left + word.right - word.left) / len(last.text + word.text)
    # A space is at most as wide as a letter, and that only in a typewriter's font.
    widest_space = min(max(1.25 * letter, 0.45 * word.height), 0.8 * word.height)
    if -word.x_overlap(last) <= widest_space:
        return False
    # Justified prose stretches the space after a clause most.
    ends_clause = len(line[-1]) > 3 and last.text[-1] in ".,:;?!" and word.text[0].isalpha()
    if ends_clause and -word.x_overlap(last) < 1.5 * word.height:
        return False
    if len(line[-1]) == 1 and _CURRENCY.fullmatch(last.text):
        return False
    return not (len(line) == len(line[0]) == 1 and _BULLET.fullmatch(last.text))


def blocks(words: list[Box]) -> Iterator[str | list[Cell]]:
    """Yield each line of prose as text, and each table as its cells."""
    rows = _with_wrapped_cells(text_lines(words))
    start = 0
    while start < len(rows):
        end = _end_of_table(rows, start)
        if end - start > 1 and (cells := _cells(rows[start:end])):
            yield cells
        else:
            # Outside a table too, numbers with a gap between them must not read as one.
            lines = ("\t".join(phrase.text for phrase in row) for row in rows[start:end])
            yield from (re.sub(r"(?<=\d)\t(?=\d)", " | ", s).replace("\t", " ") for s in lines)
        start = end


def _with_wrapped_cells(lines: list[Line]) -> list[Line]:
    """Join the lines of a row whose cells wrap. It is drawn cell by cell, so it goes back up."""
    rows: list[Line] = []
    for line in lines:
        first = line[0]
        if rows and _continues_cell(rows[-1], first):
            rows[-1][-1] = joined([rows[-1][-1], first], "\n")
            rows[-1] += line[1:]
        elif count := _lines_of_first_cell(rows, first):
            cell = joined([phrase for row in rows[-count:] for phrase in row], "\n")
            rows[-count:] = [[cell, *line]]
        elif rows and len(rows[-1]) > 1 and _is_beside(joined(rows[-1]), first):
            rows[-1] += line
        else:
            rows.append(line)
    return rows


def _is_beside(left: Box, right: Box) -> bool:
    return left.right <= right.left and left.y_overlap(right) > right.height / 4


def _is_next_line(upper: Box, lower: Box) -> bool:
    is_close = -lower.height / 2 < lower.top - upper.bottom < lower.height / 2
    return is_close and upper.x_overlap(lower) > 0


def _continues_cell(row: Line, phrase: Box) -> bool:
    is_text = not is_amount(row[-1].text) and not is_amount(phrase.text)
    return (
        len(row) > 1 and is_text and row[-2].right < phrase.left and _is_next_line(row[-1], phrase)
    )


def _lines_of_first_cell(rows: list[Line], phrase: Box) -> int:
    """Count the last rows that are one wrapped cell, beside which `phrase` stands."""
    stack: list[Box] = []
    for row in rows[: -_MAX_WRAPPED_LINES - 1 : -1]:
        if len(row) > 1 or row[0].right > phrase.left:
            break
        if stack and not _is_next_line(row[0], stack[-1]):
            break
        stack.append(row[0])
    beside = [at for at, line in enumerate(stack) if _is_beside(line, phrase)]
    # A cell that is centred has as many lines above the phrase as below it.
    return min(beside[-1] + 1 + beside[0], len(stack)) if beside else 0


def _end_of_table(rows: list[Line], start: int) -> int:
    """Find the end of the run of rows with several phrases, and a few labels among them."""
    end = start + 1
    if len(rows[start]) < 2:
        return end
    for at in range(end, len(rows)):
        row, above = joined(rows[at]), joined(rows[at - 1])
        height = min(phrase.height for phrase in rows[at])
        if not -2 * height < row.top - above.bottom < _MAX_ROW_GAP * height:
            break
        if len(rows[at]) > 1:
            end = at + 1
            continue
        crosses_columns = sum(row.x_overlap(cell) > 0 for cell in rows[end - 1]) > 1
        is_heading = height > 1.1 * min(phrase.height for phrase in rows[end - 1])
        if crosses_columns or is_heading or at - end >= _MAX_LABELS_IN_A_ROW:
            break
    return end


@dataclass
class _Column:
    box: Box
    phrases: dict[int, Box]
    """By row."""


def _cells(rows: list[Line]) -> list[Cell]:
    """Put each phrase in the column that it overlaps. Empty if too many do not line up."""
    columns: list[_Column] = []
    spanning: list[tuple[int, Box]] = []
    # The fullest rows show the columns best.
    for number, row in sorted(enumerate(rows), key=lambda item: -len(item[1])):
        for phrase in row:
            hit = [column for column in columns if column.box.x_overlap(phrase) > 0]
            if not hit:
                columns.append(_Column(phrase, {number: phrase}))
            elif len(hit) > 1:
                spanning.append((number, phrase))
            else:
                (column,) = hit
                column.box = joined([column.box, Box(phrase.left, 0, phrase.right, 0)], "")
                before = column.phrases.get(number)
                column.phrases[number] = joined([before, phrase], "\t") if before else phrase
    columns = _with_headings_in_place(sorted(columns, key=lambda column: column.box.left))
    aligned = [column for column in columns if _is_aligned(list(column.phrases.values()))]
    if len(aligned) < 2 or len(spanning) > sum(map(len, rows)) / 4:
        return []
    cells = [
        Cell(phrase.text, row, at)
        for at, column in enumerate(columns)
        for row, phrase in column.phrases.items()
    ]
    taken = {(cell.row, cell.column): cell for cell in cells}
    for number, phrase in spanning:
        under = [at for at, column in enumerate(columns) if column.box.x_overlap(phrase) > 0]
        if free := [at for at in under if (number, at) not in taken]:
            taken[number, free[0]] = Cell(phrase.text, number, free[0], width=len(free))
        else:
            taken[number, under[0]].text += f"\t{phrase.text}"
    return list(taken.values())


def _is_aligned(phrases: list[Box]) -> bool:
    """Whether most share a left edge, a right edge or a middle, as words in prose seldom do."""
    for weight in (0, 0.5, 1):
        places = sorted(box.left + weight * (box.right - box.left) for box in phrases)
        median = places[len(places) // 2]
        if sum(abs(place - median) < 1.5 for place in places) >= max(2, len(places) / 2):
            return True
    return len(phrases) > 1 and sum(is_amount(box.text) for box in phrases) >= len(phrases) / 2


def _with_headings_in_place(columns: list[_Column]) -> list[_Column]:
    """Move a heading that overlaps none of its values to the nearest column that lacks one."""
    for heading in [column for column in columns if column.phrases.keys() == {0}]:
        at = columns.index(heading)
        if beside := [c for c in columns[max(at - 1, 0) : at + 2] if 0 not in c.phrases]:
            nearest = max(beside, key=lambda column: column.box.x_overlap(heading.box))
            nearest.phrases[0] = heading.phrases[0]
            nearest.box = joined([nearest.box, heading.box], "")
            columns.remove(heading)
    return columns
