"""Keeping the name of a group that stands only in its total or its heading, which are left out."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import dropwhile

from thinkact.tools.sql.catalog import identifier
from thinkact.tools.sql.files.draft import Draft, is_among
from thinkact.tools.sql.files.non_data_rows import MARK, TOTAL_WORDS, UNSPACED_TOTAL_WORDS
from thinkact.tools.sql.files.totals.subtotals import Total

_MAX_COLUMNS = 30
_MAX_LEVELS = 8
_TOTAL_WORDS = re.compile(
    rf"(?i)\b(?:{TOTAL_WORDS})\b(?: (?:for|of|по|за)\b)?|{UNSPACED_TOTAL_WORDS}"
)
Cells = dict[int, str]
"""A row's labels, by the index of their column."""


@dataclass
class Level:
    """The names of the groups at one depth."""

    column: int
    """The index of the column in which they were written."""
    is_new: bool
    """False if the groups' rows leave that column empty, so that the names can go there."""
    names: dict[Total, str]

    def by_row(self, count: int) -> list[str | None]:
        cells: list[str | None] = [None] * count
        for total, name in self.names.items():
            cells[total.first : total.last + 1] = [name] * (total.last + 1 - total.first)
        return cells


@dataclass
class GroupNames:
    levels: list[Level] = field(default_factory=list)
    """The outermost first."""
    headings: list[int] = field(default_factory=list)
    """The positions of the rows that only name the group below them."""


def group_names(draft: Draft, totals: list[Total]) -> GroupNames:
    found, depths = GroupNames(), _by_depth(totals)
    if not depths:
        return found
    labels = _labels(draft, is_among({at for t in totals for at in (t.row, t.first, t.last)}))
    filled = " + ".join(f"({identifier(name)} IS NOT NULL)::INT" for name in draft.names[:100])
    lone_labels = _labels(draft, f"{MARK} IS NULL AND {filled} = 1")
    for position in labels:
        lone_labels.pop(position, None)
    passed = {position for (position,) in draft.select("rowid", f"{MARK} = ''")}
    for groups in reversed(depths):
        headings = {total: _row_above(total, passed) for total in groups if total.row > total.last}
        headings = {total: at for total, at in headings.items() if lone_labels.get(at)}
        if len(headings) < max(2, 0.8 * len(groups)):
            headings = {}
        found.headings += headings.values()
        passed.update(headings.values())
        written = {total: labels[total.row] for total in groups}
        written |= {total: lone_labels[at] for total, at in headings.items()}
        if level := _level(draft, written, labels):
            found.levels.insert(0, level)
    return found


def _by_depth(totals: list[Total]) -> list[list[Total]]:
    """Sort the totals by how many others enclose them, and leave out the grand total."""
    depths: dict[int, list[Total]] = defaultdict(list)
    ends: list[int] = []
    with_groups = [total for total in totals if total.first != total.row]
    for total in sorted(with_groups, key=lambda t: (min(t.row, t.first), -max(t.row, t.last))):
        while ends and ends[-1] < total.row:
            ends.pop()
        depths[len(ends)].append(total)
        ends.append(max(total.row, total.last))
    return list(dropwhile(lambda level: len(level) == 1, depths.values()))[:_MAX_LEVELS]


def _labels(draft: Draft, condition: str) -> dict[int, Cells]:
    """Read the cells that can name a group: text, and the first column, which may be a year."""
    texts = set(draft.columns_of("VARCHAR"))
    columns = [at for at, name in enumerate(draft.names[:_MAX_COLUMNS]) if not at or name in texts]
    cells = ", ".join(f"{identifier(draft.names[at])}::VARCHAR" for at in columns)
    return {
        position: {at: cell for at, cell in zip(columns, row, strict=True) if cell}
        for position, *row in draft.select(f"rowid, {cells}", condition)
    }


def _row_above(total: Total, passed: set[int]) -> int:
    position = total.first - 1
    while position in passed:
        position -= 1
    return position


def _level(draft: Draft, written: dict[Total, Cells], labels: dict[int, Cells]) -> Level | None:
    """Find the column in which most groups have a name that their own rows lack."""
    by_column: dict[int, dict[Total, str]] = defaultdict(dict)
    lacking: dict[int, int] = defaultdict(int)
    for total, cells in written.items():
        own = [_words(cell) for at in (total.first, total.last) for cell in labels[at].values()]
        for column, cell in cells.items():
            if name := " ".join(_TOTAL_WORDS.sub("", cell).split()).strip(" :：,-–"):
                by_column[column][total] = name
                lacking[column] += not any(words and words <= _words(name) for words in own)
    levels = []
    for column, names in sorted(by_column.items()):
        is_new = any(column in labels[t.last if t.row < t.first else t.first] for t in names)
        is_text = draft.types[draft.names[column]] == "VARCHAR"
        is_telling = lacking[column] > len(written) / 2 and len(set(names.values())) > 1
        # NAME_text repeats a column of numbers as they were written.
        is_amount = draft.names[column].endswith("_text") and not _are_words(names)
        if is_telling and (is_text or not is_new) and not is_amount:
            levels.append(Level(column, is_new, names))
    # An account's name says more than its code.
    worded = [level for level in levels if _are_words(level.names)]
    return next(iter(worded or levels), None)


def _are_words(names: dict[Total, str]) -> bool:
    return sum(name[0].isalpha() for name in names.values()) > len(names) / 2


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
