"""Deciding which rows of a file are not records, and telling which they were."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import LeftOutRow, Reading, identifier, quoted
from thinkact.tools.sql.files.draft import Draft, is_among
from thinkact.tools.sql.files.non_data_rows import HEADER, MARK, NOTE, TOTAL
from thinkact.tools.sql.files.sheet import BadFile, Layout, Sheet
from thinkact.tools.sql.files.totals.categories import Category, total_categories
from thinkact.tools.sql.files.totals.group_names import GroupNames, group_names
from thinkact.tools.sql.files.totals.search import NUMBERS, TotalSearch
from thinkact.tools.sql.files.totals.subtotals import Findings, Total

_LISTED_ROWS = 100
_MAX_ROWS_FOR_CATEGORIES = 200_000
_MAX_TEXT_COLUMNS = 30
_TOTAL_ROW, _FOOTNOTE, _HEADING = "total row", "footnote", "group heading"
_BY_USER = "row named in leave_out"
_KINDS = {HEADER: "repeated header", NOTE: _FOOTNOTE}


class LeftOutRows:
    """Rows go by their position among the sheet's, and by their number only for the user."""

    def __init__(self, draft: Draft, sheet: Sheet) -> None:
        self.draft, self.sheet = draft, sheet
        self.kinds: dict[int, str] = {}
        """What each row to leave out is. The empty ones are not among them."""
        self.marked: dict[int, str] = dict(draft.select(f"rowid, {MARK}", f"{MARK} != ''"))
        self.groups = GroupNames()
        self._totals: dict[int, Total] = {}
        self._doubtful: list[int] = []
        self._categories: list[Category] = []
        layout = sheet.layout or Layout("")
        if layout.keep != "all":
            self._find(set(self._positions(layout.keep, "keep")))
        self.kinds |= dict.fromkeys(self._positions(layout.leave_out, "leave_out"), _BY_USER)

    def _find(self, kept: set[int]) -> None:
        draft = self.draft
        self.kinds = {at: _KINDS[text[0]] for at, text in self.marked.items() if text[0] != TOTAL}
        numbers = ", ".join([*map(draft.number, draft.columns_of(NUMBERS)), "NULL"])
        # Such as a formula that was never calculated.
        without_numbers = f"starts_with({MARK}, '{TOTAL}') AND coalesce({numbers}) IS NULL"
        # If every row is named a total, the name is the table's subject.
        if draft.select("1", f"{MARK} IS NULL", "LIMIT 1"):
            self._leave_out_totals(without_numbers)
        found = self._search()
        self._totals = {total.row: total for total in found.totals}
        self.kinds |= dict.fromkeys(self._totals, _TOTAL_ROW)
        self.kinds |= dict.fromkeys(self._text_under_grand_total(numbers), _FOOTNOTE)
        self._doubtful = [total.row for total in found.doubtful if total.row not in kept]
        if not found.doubtful and not kept and draft.row_count <= _MAX_ROWS_FOR_CATEGORIES:
            self._categories = total_categories(draft, f"NOT {is_among(self.kinds)}", False)
        self.groups = group_names(draft, [t for t in found.totals if t.row not in kept])
        self.kinds |= dict.fromkeys(self.groups.headings, _HEADING)
        self.kinds = {at: kind for at, kind in self.kinds.items() if at not in kept}

    def _search(self) -> Findings:
        levels = self.sheet.outline_levels
        numbered = enumerate(self._numbers if levels else ())
        outline = {at: levels[number] for at, number in numbered if levels.get(number)}
        found = TotalSearch(self.draft, outline).run()
        if all(total.adds_up for total in [*found.totals, *found.doubtful]):
            return found
        categories = total_categories(self.draft, "true", labelled=True)
        if not categories:
            return found
        is_total = " OR ".join(category.condition for category in categories)
        self._leave_out_totals(is_total)
        return TotalSearch(self.draft, outline, f"NOT ({is_total})").run()

    def _text_under_grand_total(self, numbers: str) -> list[int]:
        """Find the footnotes, in any words. `numbers` is SQL for a row's numbers."""
        if not self._totals:
            return []
        has_number = f"coalesce({numbers}) IS NOT NULL"
        ((first, last),) = self.draft.select("min(rowid), max(rowid)", has_number)
        total = self._totals.get(last)
        if not total or not total.adds_up or total.first > first:
            return []
        # A row of several cells may be a record whose figures are still to come.
        cells = map(identifier, self.draft.names[:_MAX_TEXT_COLUMNS])
        filled = " + ".join(f"({cell} IS NOT NULL)::INT" for cell in cells)
        is_lone_text = f"rowid > {last} AND {MARK} IS NULL AND {filled} = 1"
        return [at for (at,) in self.draft.select("rowid", is_lone_text)]

    def _leave_out_totals(self, condition: str) -> None:
        self.kinds |= {at: _TOTAL_ROW for (at,) in self.draft.select("rowid", condition)}

    def reading(self) -> Reading:
        """List the first of the rows, and note in short what bears on any result."""
        listed = sorted(self.kinds)[:_LISTED_ROWS]
        reading = Reading(left_out_count=len(self.kinds))
        for at, text in zip(listed, self._texts(listed), strict=True):
            reading.left_out.append(LeftOutRow(self._numbers[at], self._reason(at), text))
        if self.kinds:
            # The footnotes come last, since the first of them is quoted.
            kinds = sorted(
                Counter(self.kinds.values()).most_common(), key=lambda k: k[0] == _FOOTNOTE
            )
            reading.notes.append("left out " + ", ".join(_counted(*kind) for kind in kinds))
        if footnotes := [at for at in sorted(self.kinds) if self.kinds[at] == _FOOTNOTE]:
            reading.notes[-1] += f" ({self._texts(footnotes[:1])[0]!r})"
        if wrong := [at for at, total in self._totals.items() if self._is_wrong(total)]:
            rows = self._name(wrong)
            reading.notes.append(
                f"the rows do not add up to the total in {rows}; some may be missing or overlap"
            )
        if doubtful := [at for at in self._doubtful if at not in self.kinds]:
            reading.notes.append(
                f"kept {self._name(doubtful)}, which may total other rows and be counted twice"
            )
        reading.notes += [
            f"the rows where {quoted(category.column)} is {one_line(category.value, 40)!r} add up "
            "to all the others; if they are totals, leave them out of a sum"
            for category in self._categories[:2]
        ]
        return reading

    def _is_wrong(self, total: Total) -> bool:
        return not total.adds_up and self.kinds.get(total.row) == _TOTAL_ROW

    def _reason(self, at: int) -> str:
        kind, total = self.kinds[at], self._totals.get(at)
        if kind == _BY_USER:
            return "named in leave_out"
        if not total:
            return f"a {kind}"
        if not total.adds_up:
            return "named a total, though the rows do not add up to it"
        first, last = self._numbers[total.first], self._numbers[total.last]
        return f"the sum of rows {first} to {last}" if first < last else f"the total of row {first}"

    def _name(self, positions: list[int]) -> str:
        (text,) = self._texts(positions[:1])
        more = f" and {len(positions) - 1:,} more" if positions[1:] else ""
        return f"row {self._numbers[positions[0]]} ({one_line(text, 40)!r}){more}"

    def _texts(self, positions: list[int]) -> list[str]:
        if not positions:
            return []
        cells = ", ".join(map(identifier, self.draft.names[:_MAX_TEXT_COLUMNS]))
        text = f"coalesce({MARK}[2:], concat_ws(' ', {cells}))"
        found = self.draft.select(text, is_among(positions), "ORDER BY rowid")
        return [one_line(text, 80) for (text,) in found]

    @cached_property
    def _numbers(self) -> Sequence[int]:
        if self.sheet.row_numbers:
            return self.sheet.row_numbers()
        return range(self.sheet.first_row + 1, self.sheet.first_row + 1 + self.draft.row_count)

    def _positions(self, numbers: Iterable[int], setting: str) -> list[int]:
        """Find the rows that the user named. An empty line is no row, and needs no leaving out."""
        positions = []
        for number in numbers:
            at = bisect_left(self._numbers, number)
            if at == len(self._numbers) or number < self._numbers[0]:
                ends = f"{self._numbers[0]} to {self._numbers[-1]}" if self._numbers else "none"
                raise BadFile(f"{setting} names row {number}, but the rows of data are {ends}")
            if self._numbers[at] == number:
                positions.append(at)
        return positions


def _counted(kind: str, count: int) -> str:
    return (
        f"{counted(count, 'row')} named in leave_out" if kind == _BY_USER else counted(count, kind)
    )
