"""Rows that look like totals and do not add up.

Cells may be suppressed, or rows filtered out. Or Total is the name of a firm, or of a toothpaste.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thinkact.tools.sql.files.totals.clues import BARE_TOTAL, TOTAL_LABEL, Clues, Figures, Flags

_SIGNS_NEEDED = 3


class Suspect(NamedTuple):
    """A row and the ends of its likely group, as indexes among the figures."""

    at: int
    first: int
    last: int
    is_total: bool
    """False if it only may be one."""


def judge_suspects(
    rows: Figures, clues: Clues, is_group: Flags, is_sure: Flags, is_above: bool | None
) -> Iterator[Suspect]:
    """Judge what is left once the groups that add up have each been replaced by one row.

    `is_sure` marks, among the clues, the totals of those groups, and `is_above` is their side.
    """
    label, has_shape = clues.label[rows.position], clues.shape[rows.position] > 0
    has_date = ~np.isnan(clues.date[rows.position])
    is_labelled, is_shaped = ~is_group & (label > 0), ~is_group & has_shape
    # Whether most rows with such a hint did add up.
    labels_hold = (clues.label[is_sure] > 0).sum() >= max(is_labelled.sum(), 1)
    shapes_hold = (clues.shape[is_sure] > 0).sum() >= max(is_shaped.sum(), 1)
    is_suspect = is_labelled | (is_shaped & shapes_hold)
    if is_above is None:
        is_above = bool(is_suspect[0] and not is_suspect[-1])
    if is_sure.sum() > 1 and not labels_hold and not shapes_hold:
        # With no hint to go by, suspect each row that stands where a total would.
        beside = np.concatenate([[True], is_group, [True]])
        is_suspect |= ~is_group & (beside[:-2] if is_above else beside[2:])
    suspects = np.flatnonzero(is_suspect).tolist()
    groups = {at: _likely_group(at, is_suspect, is_group, is_above) for at in suspects}
    sizes = {at: _compare(rows, at, *group) for at, group in groups.items() if group != (at, at)}
    all_reach = len(sizes) > 1 and all(reaches for reaches, _ in sizes.values())
    exceeding = [exceeds for at, (_, exceeds) in sizes.items() if label[at] >= TOTAL_LABEL]
    all_exceed = len(exceeding) > 1 and all(exceeding)
    for at, (first, last) in groups.items():
        reaches, exceeds = sizes.get(at, (False, False))
        is_end = at in (0, len(rows) - 1)
        if label[at] >= TOTAL_LABEL:
            # To be larger than a single row is one sign, not two.
            exceeds &= first < last or bool(is_group[first]) or rows.size[first] > 1
            signs = [reaches, exceeds, all_exceed, is_end, has_shape[at], label[at] == BARE_TOTAL]
            is_dated_record = has_date[at] and not has_shape[at] and not labels_hold
            is_total = sum(signs) + 2 * labels_hold >= _SIGNS_NEEDED and not is_dated_record
            yield Suspect(at, first, last, is_total)
        elif label[at] and labels_hold and (exceeds or has_shape[at]):
            yield Suspect(at, first, last, True)
        elif reaches and (is_sure.any() or (first < last and (exceeds or is_end or all_reach))):
            yield Suspect(at, first, last, False)


def _likely_group(at: int, is_suspect: Flags, is_group: Flags, is_above: bool) -> tuple[int, int]:
    """Find the run of records, or of totals, beside a row. The row itself if there is none."""
    count = len(is_suspect)
    step = 1 if at == 0 or (is_above and at < count - 1) else -1
    near = far = at + step
    while 0 <= far < count and not is_suspect[far] and is_group[far] == is_group[near]:
        far += step
    return (at, at) if far == near else (min(near, far - step), max(near, far - step))


def _compare(rows: Figures, at: int, first: int, last: int) -> tuple[bool, bool]:
    """Whether a row is, in half its columns, larger than any row of a group, and than their sum."""
    columns = ~np.isnan(rows.values[at]) & (rows.max_bits[at] > 0)
    own = np.abs(rows.values[at, columns])
    group = np.nan_to_num(rows.values[first : last + 1, columns])
    largest = (np.abs(group) / rows.size[first : last + 1, None]).max(axis=0)
    reaches, exceeds = own > largest, own > np.maximum(largest, np.abs(group.sum(axis=0)))
    half = max(len(own) / 2, 1)
    return bool(reaches.sum() >= half), bool(exceeds.sum() >= half)
