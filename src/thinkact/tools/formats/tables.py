"""Writing a table as text: one line for its header and each row, with | between the cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_MAX_HEADER_ROWS = 3
_AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)\W*\d[\d\W]*")


@dataclass
class Cell:
    text: str
    row: int
    column: int
    height: int = 1
    width: int = 1


def is_amount(text: str) -> bool:
    """Whether it is a number other than a year, which often names a column."""
    return bool(_AMOUNT.fullmatch(text))


def row_text(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_one_line, cells))} |"


def _one_line(text: str) -> str:
    apart = re.sub(r"(?<=\d) *[\n\t\v]\s*(?=\d)", "; ", text)  # Or two numbers would read as one.
    return " ".join(apart.split()).replace("|", "\\|")


def table_text(cells: Sequence[Cell]) -> str:
    """Write the cells in their columns. A frame of one column is only paragraphs."""
    filled = [cell for cell in cells if cell.text.strip()]
    columns = sorted({cell.column for cell in filled})
    by_row: dict[int, list[Cell]] = {}
    for cell in sorted(filled, key=lambda cell: (cell.row, cell.column)):
        by_row.setdefault(cell.row, []).append(cell)
    rows = list(by_row.values())
    if len(columns) < 2:
        return "\n\n".join(row[0].text for row in rows)
    titles = []
    while rows[1:] and len(rows[0]) == 1 and len(_covered(rows[0][0], columns)) == len(columns):
        titles.append(rows.pop(0)[0].text)
    header_rows = _count_header_rows(rows, columns)
    header = [cell for row in rows[:header_rows] for cell in row]
    names = [
        " ".join(cell.text for cell in header if _covered(cell, [column])) for column in columns
    ]
    lines = [row_text(names)] if header else []
    above: dict[int, Cell] = {}
    for row in rows[header_rows:]:
        # A merged label belongs to each of its rows. A merged amount must be counted once.
        above = {
            column: cell
            for column, cell in above.items()
            if cell.row + cell.height > row[0].row and not is_amount(cell.text)
        }
        above.update((cell.column, cell) for cell in row)
        lines.append(row_text([above[at].text if at in above else "" for at in columns]))
    return "\n".join([*titles, *lines])


def _covered(cell: Cell, columns: list[int]) -> list[int]:
    return [column for column in columns if cell.column <= column < cell.column + cell.width]


def _count_header_rows(rows: list[list[Cell]], columns: list[int]) -> int:
    """Count the first row, and those under it that name the parts of a merged heading."""
    for count, row in enumerate(rows[:_MAX_HEADER_ROWS]):
        if any(is_amount(cell.text) for cell in row):
            return count
        # In a table without lines, a heading over several columns leaves all but one empty.
        named = {cell.column for above in rows[: count + 1] for cell in above}
        is_grouped = any(len(_covered(cell, columns)) > 1 for cell in row)
        has_parts = len(rows) > count + 2 and len(rows[count + 1]) > 1
        if not has_parts or (named >= set(columns[1:]) and not is_grouped):
            return count + 1
    return 1
