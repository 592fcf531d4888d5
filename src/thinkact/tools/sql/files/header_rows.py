"""A header of several rows: which rows belong to it, and the one name they give each column."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from thinkact.text import one_line
from thinkact.tools.sql.files.cell_kinds import cell_kind, counts_up, filled, has_numbers_for_names
from thinkact.tools.sql.files.sheet import Row, Sheet, distinct_names

_MAX_HEADER_ROWS = 8
Position = tuple[int, int]


@dataclass
class HeaderRows:
    """The rows from `top` up to `bottom`, which grow from one row to all that name columns."""

    rows: dict[int, list[str]]
    kinds: dict[int, str]
    used: list[int]
    """The columns that are not empty."""
    after_merges: Collection[Position]
    top: int
    bottom: int

    def extend(self) -> None:
        while self.bottom - self.top < _MAX_HEADER_ROWS:
            # One empty or ruled row can lie between two rows of a header.
            above = self.top - (1 if self.top - 1 in self.rows else 2)
            below = self.bottom + (0 if self.bottom in self.rows else 1)
            if above in self.rows and self._has_headings(above):
                self.top = above
            elif below in self.rows and self._has_names(below):
                self.bottom = below + 1
            else:
                break

    def sheet(self, width: int) -> Sheet:
        sheet = Sheet(distinct_names(self._names()[:width]), self.bottom)
        below = self.rows.get(self.bottom)
        if below and self._is_units(below):
            sheet.units = {at: cell.strip("()[]") for at, cell in enumerate(below) if cell}
            units = one_line(", ".join(dict.fromkeys(sheet.units.values())), 50)
            sheet.warnings.append(f"read the row under the header as units: {units}")
            sheet.first_row += 1
        if self._numbers_the_columns(self.rows.get(sheet.first_row, [])):
            sheet.first_row += 1
        return sheet

    def _names(self, *more: int) -> list[str]:
        indexes = (at for at in (*range(self.top, self.bottom), *more) if at in self.rows)
        return _joined_names({index: self.rows[index] for index in indexes}, self.after_merges)

    def _tells_apart(self, columns: Sequence[int]) -> bool:
        return _distinct(self._names(), columns) == len(columns)

    def _has_headings(self, index: int) -> bool:
        """Whether a row above the header belongs to it, and is no title."""
        above, row, (first, *rest) = self.rows[index], self.rows[self.top], self.used
        headings = [at for at in rest if above[at]]
        if not headings or any(cell.endswith((":", "：")) for cell in above):
            return False
        if index < self.top - 1:
            return (
                len(headings) > 1 and not self._tells_apart(rest) and self._is_free_of_values(above)
            )
        if not self._tells_apart(self.used if above[first] else rest):
            return True
        spans_columns = all(at + 1 in rest and not above[at + 1] for at in headings)
        # One cell on its own is more often a title in the middle of the page.
        is_bounded = len(headings) > 1 or any(at == index for at, _ in self.after_merges)
        is_merged_down = any(above[at] == row[at] != "" for at in self.used)
        return is_merged_down or (spans_columns and is_bounded and not above[first])

    def _has_names(self, index: int) -> bool:
        """Whether a row under the header belongs to it, and is no data."""
        row, above, first = self.rows[index], self.rows[self.bottom - 1], self.used[0]
        is_merged_down = all(row[at] == above[at] != "" for at in self.kinds)
        if self.kinds and is_merged_down and self._is_free_of_values(row):
            return True
        if self._tells_apart(self.used) or not self._is_free_of_values(row):
            return False
        before, after = self._names(), self._names(index)
        if _distinct(after, self.used) <= _distinct(before, self.used):
            return False
        # A row of data has its own first cell, and seldom a word in place of each number.
        if row[first] in ("", above[first]):
            return filled(row) > 1 and index < max(self.rows)
        return _distinct(after, self.kinds) > _distinct(before, self.kinds)

    def _is_free_of_values(self, row: Row) -> bool:
        are_names = has_numbers_for_names(row, self.rows[max(self.rows)])
        return not any(
            cell_kind(row[at]) == kind and not (are_names and kind == "number")
            for at, kind in self.kinds.items()
        )

    def _is_units(self, row: Row) -> bool:
        """Whether `row` has units, and is not data with a word for a number."""
        over_values = [cell_kind(row[position]) for position in self.kinds]
        if set(over_values) - {""} != {"text"}:
            return False
        above = self.rows[self.bottom - 1]
        own = [at for at in self.used if at not in self.kinds and row[at] != above[at]]
        # "Leek, pending, pending" is a record, and "Unit, kg, EUR" is not.
        words = {row[at] for at in self.kinds if cell_kind(row[at])}
        return len(words) > 1 or not any(cell_kind(row[at]) for at in own)

    def _numbers_the_columns(self, row: Row) -> bool:
        """Whether it reads 1, 2, 3 even in a column of text, as printed forms have it."""
        cells = {at: cell for at, cell in enumerate(row) if cell}
        return (
            counts_up(list(cells.values()))
            and len(cells) > 2
            and any(
                self.kinds.get(at) != "number" and cell_kind(self.rows[max(self.rows)][at])
                for at in cells
            )
        )


def _distinct(names: Row, columns: Iterable[int]) -> int:
    return len({names[at] for at in columns if names[at]})


def _joined_names(header: Mapping[int, Row], after_merges: Collection[Position] = ()) -> list[str]:
    """Put each heading in front of the names under it. `header` has its rows by their index.

    A merged heading stands only in its first cell. It reaches as far as the next heading of its
    own row or a higher one, or a cell in `after_merges`.
    """
    rows = [(index, header[index]) for index in sorted(header)]
    headings = [""] * len(rows)
    names = []
    for column in range(len(rows[0][1])):
        cells = [row[column] for _, row in rows]
        parts: list[str] = []
        for level, (index, _) in enumerate(rows):
            has_names_below = any(cell not in ("", cells[level]) for cell in cells[level + 1 :])
            if any(cells[: level + 1]) or (index, column) in after_merges or not has_names_below:
                headings[level] = cells[level]
            if headings[level] and headings[level] not in parts[-1:]:
                parts.append(headings[level])
            if not has_names_below:
                headings[level] = ""
        names.append(" ".join(parts))
    return names
