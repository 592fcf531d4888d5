"""A second look at the rows that the search for totals took for records.

A report has more than sums: a total carried to the next page, an average, a net result.
"""

import numpy as np

from thinkact.tools.sql.files.totals.clues import Clues, Flags, Floats, in_steps
from thinkact.tools.sql.files.totals.subtotals import Findings, Total, find_totals

_MAX_OUTSIDE = 3
"""More rows than this at an end of a report are a group that has no total yet."""
_MAX_ROWS_SEARCHED_AGAIN = 2000
_MIN_REPEATED_STEPS = 100
"""A smaller figure can equal the one above it by chance."""
_AVERAGE_BITS = 10


def with_leftovers_judged(clues: Clues, found: Findings) -> Findings:
    """Add to `found` the rows that are derived from others, or may be."""
    if len(clues.position) < 3:
        return found
    steps = np.stack([in_steps(column) for column in clues.values.T], axis=1)
    if found.totals and found.additive is not None:
        summed = np.nan_to_num(steps[:, found.additive])
        _add_repeated_totals(clues, summed, found)
        _add_rows_outside_groups(clues, summed, found)
    elif not found.totals and not found.doubtful and _ends_with_average(clues, steps):
        found.doubtful.append(_on_its_own(clues.position[-1]))
    found.totals.sort(key=lambda total: total.row)
    found.doubtful.sort(key=lambda total: total.row)
    return found


def _add_repeated_totals(clues: Clues, summed: Floats, found: Findings) -> None:
    """Find the rows that repeat the total just above them, as "brought forward" does."""
    of_several = [total for total in found.totals if total.first < total.last < total.row]
    follows_total = _rows_of(clues, of_several)[:-1] & _are_records(clues, found)[1:]
    is_equal = (summed[1:] == summed[:-1]).all(axis=1)
    is_large = np.abs(summed[1:]).max(axis=1) >= _MIN_REPEATED_STEPS
    for at in np.flatnonzero(follows_total & is_equal & is_large) + 1:
        above, row = clues.position[at - 1 : at + 1].tolist()
        looks_like_total = clues.label[at] > 0 or clues.shape[at] > 0
        (found.totals if looks_like_total else found.doubtful).append(Total(row, above, above))


def _add_rows_outside_groups(clues: Clues, summed: Floats, found: Findings) -> None:
    """Doubt the few rows before the first group or after the last, which no total includes."""
    if not all(total.adds_up for total in found.totals):
        return  # Then it is not known where the groups end, and a note says so already.
    known = [*found.totals, *found.doubtful]
    top = min(min(total.row, total.first) for total in known)
    bottom = max(max(total.row, total.last) for total in known)
    outside: set[int] = set()
    for end in (clues.position < top, clues.position > bottom):
        rows = end & summed.any(axis=1)
        if clues.size[rows].sum() <= _MAX_OUTSIDE:
            outside.update(clues.position[rows].tolist())
    if outside and len(clues.position) <= _MAX_ROWS_SEARCHED_AGAIN:
        # An account that stands above its subaccounts is hidden by the grand total below them.
        again = find_totals(clues.take(~_rows_of(clues, found.totals)))
        parents = [total for total in again.totals if total.row in outside and total.adds_up]
        found.totals += parents
        outside -= {total.row for total in parents}
    found.doubtful += map(_on_its_own, outside)


def _ends_with_average(clues: Clues, steps: Floats) -> bool:
    """Whether the last row is the mean of the others, more closely than chance would have it."""
    if len(steps) < 4 or clues.size.max() > 1:
        return False
    bits = []
    for column in steps.T:
        last, others = column[-1], column[:-1][~np.isnan(column[:-1])]
        if len(others) > 1 and not np.isnan(last):
            is_mean = abs(others.mean() - last) <= 0.5
            bits.append(np.log2(1 + others.std()) if is_mean else 0)
    return bool(sum(bits) >= _AVERAGE_BITS and np.count_nonzero(bits) >= len(bits) / 2)


def _rows_of(clues: Clues, totals: list[Total]) -> Flags:
    return np.isin(clues.position, [total.row for total in totals])


def _are_records(clues: Clues, found: Findings) -> Flags:
    is_one_row: Flags = clues.size == 1
    return is_one_row & ~_rows_of(clues, [*found.totals, *found.doubtful])


def _on_its_own(row: int) -> Total:
    return Total(int(row), int(row), int(row), adds_up=False)
