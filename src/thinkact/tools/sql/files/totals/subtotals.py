"""Deciding which rows are subtotals and totals: by their arithmetic, with all else as hints.

The innermost groups are found first. Each is then replaced by its total, and the search is
repeated for the next level, up to the grand total.
"""

from dataclasses import dataclass, field

import numpy as np

from thinkact.tools.sql.files.totals.clues import (
    TOTAL_LABEL,
    Clues,
    Figures,
    Flags,
    Indexes,
    in_steps,
    rarity,
)
from thinkact.tools.sql.files.totals.sum_chains import Chain, likeliest_chains
from thinkact.tools.sql.files.totals.suspected import judge_suspects

# Evidence is counted in bits: n bits mean that chance gives such a row about once in 2**n.
_SURE_BITS = 11
"""From here up a row is left out."""
_DOUBT_BITS = 5.5
"""From here up it is kept with a note."""
_PARTIAL_BITS = 40
"""What it takes to leave out rows that look like records, where most of the table has no totals."""
_OWN_BITS = 5
"""What a row's own sum must be worth, if it lacks the hints that the other totals have."""
_LABEL_BITS = np.array([0, 5, 14, 14])
_MAX_LEVELS = 8


@dataclass(frozen=True, slots=True)
class Total:
    """A total and the first and last rows of its group, by their positions."""

    row: int
    first: int
    last: int
    adds_up: bool = True


@dataclass
class Findings:
    totals: list[Total] = field(default_factory=list)
    doubtful: list[Total] = field(default_factory=list)
    """Rows that may be totals, and are kept."""
    additive: Flags | None = None
    """The columns that add up."""


def find_totals(clues: Clues) -> Findings:
    if len(clues.position) < 2:
        return Findings()
    return _Search(clues).run()


class _Search:
    def __init__(self, clues: Clues) -> None:
        self.clues, self.found = clues, Findings()
        count = len(clues.position)
        values = np.stack([in_steps(column) for column in clues.values.T], axis=1)
        max_bits = np.stack([rarity(column) for column in values.T], axis=1, dtype=np.float32)
        if clues.size.max() > 1:
            max_bits[:] = np.inf  # Sums of many rows do not show what is common among the rows.
        hint = _LABEL_BITS[clues.label] + clues.shape
        self.rows = Figures(
            np.arange(count), values, max_bits, clues.size, hint, np.zeros(count, bool)
        )
        """The rows that are in no group yet. Their positions are indexes into the clues."""
        self._has_hint = hint > 0
        self._is_sure = np.zeros(count, bool)
        self._first, self._last = np.arange(count), np.arange(count)
        """The rows that each row stands for, once it has replaced its group."""
        self._doubtful: dict[int, Total] = {}

    def run(self) -> Findings:
        self._find_levels()
        if self._judge_leftovers():
            self._find_levels()
        self.found.doubtful = [self._doubtful[row] for row in sorted(self._doubtful)]
        self.found.totals.sort(key=lambda total: total.row)
        return self.found

    def _find_levels(self) -> None:
        for _ in range(_MAX_LEVELS):
            if len(self.rows) < 2:
                return
            chains, additive = likeliest_chains(self.rows, self.found.additive)
            remains = np.ones(len(self.rows), bool)
            covered = sum(self._rows_in(chain) for chain in chains) / self.clues.size.sum()
            known = np.bincount(self._has_hint[self._is_sure], minlength=2)
            for chain in chains:
                self._judge_chain(chain, covered, known, remains)
            if remains.all():
                return
            if self.found.totals:
                self.found.additive = additive
            self.rows = self.rows.take(remains)

    def _rows_in(self, chain: Chain) -> int:
        ends = self.rows.position[np.concatenate([chain.first, chain.last, chain.total])]
        return int(self.clues.size[self._first[ends].min() : self._last[ends].max() + 1].sum())

    def _judge_chain(self, chain: Chain, covered: float, known: Indexes, remains: Flags) -> None:
        """`known` counts the totals that are sure already: those with no hint, and with one."""
        totals = self.rows.position[chain.total]
        has_hint = self._has_hint[totals]
        sums_totals = self.rows.is_total[chain.first] | self.rows.is_total[chain.last]
        is_next_level = known.any() and sums_totals.any()
        bits = chain.bits + (_SURE_BITS if is_next_level else _OWN_BITS * sums_totals.any())
        if bits < _DOUBT_BITS:
            return
        is_sure = bits >= _SURE_BITS
        if not is_next_level and self.clues.label[totals].max() < TOTAL_LABEL:
            is_sure &= bool(chain.sum_bits.max() > 0)
            if has_hint.mean() < 0.5:
                is_sure &= covered > 0.5 or bits >= _PARTIAL_BITS
                # A line such as "Gross profit" is what people look up.
                is_sure &= not chain.has_running_totals and not self._have_own_dates(chain)
        usually_hinted = known[1] + has_hint.sum() > 0.6 * (known.sum() + len(totals))
        for at in np.flatnonzero(has_hint | (chain.sum_bits >= _OWN_BITS) | ~usually_hinted):
            self._replace_group(chain.total[at], chain.first[at], chain.last[at], is_sure, remains)

    def _have_own_dates(self, chain: Chain) -> bool:
        """Whether the rows are dated as records are: a payment, too, is a sum of invoices."""
        total, first, last = (
            self.clues.date[self.rows.position[rows]]
            for rows in (chain.total, chain.first, chain.last)
        )
        return bool((~np.isnan(total) & ((total != first) | (total != last))).mean() >= 0.5)

    def _replace_group(
        self, at: int, first: int, last: int, is_sure: bool, remains: Flags, adds_up: bool = True
    ) -> None:
        rows = self.rows
        row = int(rows.position[at])
        total = self._total(at, first, last, adds_up)
        top, bottom = self._first[rows.position[first]], self._last[rows.position[last]]
        if is_sure:
            # A sum of doubtful totals bears them out.
            begin, end = rows.position[first], rows.position[last]
            begin, end = (
                begin if self._is_sure[begin] else top,
                end if self._is_sure[end] else bottom,
            )
            inner = range(begin, end + 1) if self._doubtful and adds_up else ()
            for member in filter(self._doubtful.__contains__, inner):
                self._is_sure[member] = True
                self.found.totals.append(self._doubtful.pop(member))
            self._is_sure[row] = True
            self.found.totals.append(total)
        else:
            self._doubtful[row] = total
        remains[first : last + 1] = False
        if first == last and adds_up and not rows.is_total[first] and rows.size[first] == 1:
            # The one row of a group may yet prove to be a total itself, so it is the one to stay.
            remains[at], remains[first], at = False, True, first
            rows.hint[at] -= 0 if rows.hint[at] > 0 else _OWN_BITS
        else:
            rows.is_total[at], rows.hint[at] = True, 0
        stays = rows.position[at]
        self._first[stays] = min(top, self._first[row])
        self._last[stays] = max(bottom, self._last[row])

    def _total(self, at: int, first: int, last: int, adds_up: bool) -> Total:
        rows = self.rows.position
        ends = [rows[at], self._first[rows[first]], self._last[rows[last]]]
        row, top, bottom = self.clues.position[ends].tolist()
        return Total(row, top, bottom + int(self.clues.size[ends[2]]) - 1, adds_up)

    def _judge_leftovers(self) -> bool:
        """Deal with the rows that look like totals and do not add up. True if any is left out."""
        rows, totals = self.rows, self.found.totals
        above = sum(total.row < total.first for total in totals)
        suspects = judge_suspects(
            rows if self.found.additive is None else rows.with_columns(self.found.additive),
            self.clues,
            is_group=(self._first != self._last)[rows.position],
            is_sure=self._is_sure,
            is_above=above > len(totals) / 2 if totals else None,
        )
        remains = np.ones(len(rows), bool)
        for at, first, last, is_total in suspects:
            if not is_total:
                self._doubtful[int(rows.position[at])] = self._total(at, first, last, False)
            elif first != at and remains[first : last + 1].all():
                self._replace_group(at, first, last, True, remains, adds_up=False)
            else:
                totals.append(self._total(at, at, at, adds_up=False))
                remains[at] = False
        self.rows = rows.take(remains)
        return not remains.all()
