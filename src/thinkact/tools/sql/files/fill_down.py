"""Filling in a group's label where it is written only on the group's first row.

Such a column is among the first, and starts with a label. One that is merely sparse, such as a
discount or a comment, is left as it is.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from thinkact.tools.sql.catalog import identifier, quoted
from thinkact.tools.sql.files.draft import Draft

_FIRST_ROWS = 2000
_MAX_COLUMNS = 8
_MIN_BLANK_SHARE = 0.3
_MIN_DOUBTFUL_SHARE = 0.15
_YEARS = range(1800, 2201)
Cells = Sequence[Any]


def fill_down(draft: Draft) -> list[str]:
    """Fill the columns of labels. Returns notes on them, and on any that might be such."""
    names = draft.names[:_MAX_COLUMNS]
    shown = ", ".join(f"{identifier(name)}::VARCHAR" for name in names)
    rows = draft.select(shown, rest=f"LIMIT {_FIRST_ROWS}")
    columns = {n: cells for n, *cells in zip(names, *rows, strict=True) if any(cells)}
    filled, doubtful = _label_columns(columns, draft.types)
    for name in filled:
        cell = identifier(name)
        above = f"last_value({cell} IGNORE NULLS) OVER (ORDER BY rowid)"
        draft.database.execute(
            f"UPDATE {draft.table} AS target SET {cell} = labels.label "
            f"FROM (SELECT rowid AS position, {above} AS label FROM {draft.table}) AS labels "
            f"WHERE target.rowid = labels.position AND target.{cell} IS NULL"
        )
    notes = [f"{quoted(name)} has blanks, which may mean the value above" for name in doubtful]
    if filled:
        notes.append(f"filled the blanks in {', '.join(map(quoted, filled))} from the row above")
    return notes


def _label_columns(columns: dict[str, list[Any]], types: dict[str, str]) -> tuple[list[str], ...]:
    filled: list[str] = []
    names = list(columns)
    outer_starts, follows_groups = {0}, True
    for at, name in enumerate(names[:-1]):
        cells, later = columns[name], [columns[other] for other in names[at + 1 :]]
        starts = [row for row, cell in enumerate(cells) if cell]
        if len(starts) == len(cells):
            changes = {row for row in range(1, len(cells)) if cells[row] != cells[row - 1]}
            if len(changes) < len(cells) / 2:
                outer_starts |= changes
            else:
                follows_groups = False
            continue
        if not outer_starts <= set(starts) or not _has_details(cells, later):
            break
        labels = [cells[row] for row in starts]
        repeats = _details_repeat(starts, later[0]) and (follows_groups or all(later[0]))
        if not _can_be_labels(labels, types[name], is_first=at == 0, repeats=repeats):
            break
        if not repeats:
            # Only its place speaks for it, and that a label is written once in its outer group.
            has_inner_labels = any(types[other] != "DOUBLE" for other in names[at + 1 : -1])
            is_in_place = at == 0 or (follows_groups and has_inner_labels and len(outer_starts) > 1)
            if not is_in_place or not _are_written_once(cells, outer_starts):
                break
            blank_share = 1 - len(starts) / len(cells)
            # Such as the lines for tax and delivery under an invoice's numbered items.
            is_blank_only_at_end = len(starts) > 2 and starts[-1] == len(starts) - 1
            if blank_share < _MIN_BLANK_SHARE or len(cells) < 4 or is_blank_only_at_end:
                is_doubtful = blank_share >= _MIN_DOUBTFUL_SHARE and len(cells) - len(starts) > 1
                return filled, [name] if is_doubtful else []
        filled.append(name)
        outer_starts = set(starts)
    return filled, []


def _has_details(cells: Cells, later: list[list[Any]]) -> bool:
    """Whether the rows without a label are records: some later column is filled in nearly all."""
    blank = [row for row, cell in enumerate(cells) if not cell]
    return any(sum(bool(other[row]) for row in blank) >= 0.9 * len(blank) for other in later)


def _details_repeat(starts: list[int], details: Cells) -> bool:
    """Whether the next column runs through the same values in each group, as quarters do."""
    groups = [details[start:end] for start, end in pairwise([*starts, len(details)])]
    values = [[cell for cell in group if cell] for group in groups]
    if len(groups) < 2 or any(len(set(group)) < len(group) for group in values):
        return False
    restarts = sum(group[:2] == earlier[:2] for earlier, group in pairwise(values) if group[1:])
    return restarts >= len(groups) / 2


def _can_be_labels(labels: list[str], kind: str, is_first: bool, repeats: bool) -> bool:
    """Whether the values name something. An amount that was filled down would be counted twice."""
    if kind != "BIGINT":
        return kind in ("VARCHAR", "DATE", "TIMESTAMP")
    numbers = list(map(int, labels))
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    if all(number in _YEARS for number in numbers) and (is_first or 0 not in steps):
        return is_first or (all(abs(step) <= 10 for step in steps) and bool(steps))
    is_counter = set(steps) == {1} or (len(steps) >= 3 and min(steps) > 0)
    return is_first and (repeats or is_counter)


def _are_written_once(cells: Cells, outer_starts: set[int]) -> bool:
    """Whether nearly no label comes again within its outer group, as "Dr" or "yes" would."""
    seen: set[str] = set()
    again = 0
    for row, cell in enumerate(cells):
        if row in outer_starts:
            seen = set()
        if cell:
            again += cell in seen
            seen.add(cell)
    return again <= 0.1 * sum(map(bool, cells))
