"""Finding the rows that equal the sum of the rows just before them, and how unlikely that is."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thinkact.tools.sql.files.totals.clues import Figures, Flags, Floats, Indexes

_SHORT_GROUP = 8
"""Every group up to this length is tried. A longer one is looked up by its sum."""
_ROWS_PER_STEP = 2000
_MISMATCH_BITS = 6
_REPEATED_TOTAL_BITS = 3


@dataclass
class Matches:
    """Each says that the rows from `start` up to `total` add up to the row `total`."""

    start: Indexes
    total: Indexes
    bits: Floats
    agreement: NDArray[np.int8]
    """By column: 1 if it adds up, -1 if it does not, 0 if it says nothing."""


def _rounding_error(terms: Indexes) -> Floats:
    """How many steps a sum of rounded figures can be from their rounded total."""
    error: Floats = np.floor(np.minimum((terms + 1) / 2, 1.2 * np.sqrt(terms + 1)))
    return error


class SumSearch:
    """Finds the matches. With `additive`, every column is known to add up in a true total."""

    def __init__(self, figures: Figures, additive: bool) -> None:
        self.figures, self.additive = figures, additive
        self._values = np.nan_to_num(figures.values)
        self._sums = _running(self._values)
        self._rows = _running(figures.size)
        self._terms = _running((self._values != 0) * figures.size[:, None])
        self._negatives = _running(self._values < 0)

    def run(self) -> Matches:
        found = [self._weigh(start, total) for start, total in self._candidates()]
        return Matches(
            *(np.concatenate([getattr(part, f.name) for part in found]) for f in fields(Matches))
        )

    def _candidates(self) -> Iterator[tuple[Indexes, Indexes]]:
        """Yield pairs of a first row and a total that are worth weighing, in the totals' order."""
        figures, count = self.figures, len(self.figures)
        orders = [np.argsort(sums, kind="stable") for sums in self._sums.T]
        ordered = [sums[order] for sums, order in zip(self._sums.T, orders, strict=True)]
        after_hint = np.maximum.accumulate(np.where(figures.hint > 0, np.arange(count) + 1, 0))
        for first in range(0, count, _ROWS_PER_STEP):
            total = np.arange(first, min(first + _ROWS_PER_STEP, count))
            total = total[~figures.is_total[total] & (figures.size[total] == 1)]
            starts = [total - length for length in range(1, _SHORT_GROUP + 1)]
            starts += [np.zeros_like(total), after_hint[total - 1]]
            for column, (order, sums) in enumerate(zip(orders, ordered, strict=True)):
                wanted = self._sums[total, column] - self._values[total, column]
                nearest = np.searchsorted(sums, wanted)
                starts += [order[np.clip(nearest + shift, 0, count)] for shift in (-2, -1, 0, 1)]
            table = np.sort(np.stack(starts, axis=1))
            is_new = np.diff(table, prepend=-1) > 0
            row, at = np.nonzero(is_new & (table >= 0) & (table < total[:, None]))
            yield table[row, at], total[row]

    def _weigh(self, start: Indexes, total: Indexes) -> Matches:
        figures = self.figures
        terms = self._terms[total] - self._terms[start]
        error = np.abs(self._sums[total] - self._sums[start] - figures.values[total])
        allowed = np.where(terms > 1, _rounding_error(terms), 0)
        # Among small counts, a sum that is off by one is simply wrong.
        agrees = error <= np.where(np.abs(self._values[total]) > 10 * allowed, allowed, 0)
        is_likely = (agrees & ((terms > 0) | (figures.hint[total] > 0)[:, None])).any(axis=1)
        start, total, terms, error, agrees = (
            array[is_likely] for array in (start, total, terms, error, agrees)
        )
        differs = ~agrees & ~np.isnan(error)
        mismatches = differs.sum(axis=1)
        width = np.where(error > 0, 2 * (2 * error + 1), 1)
        bits = self._bits(start, total, terms, width, agrees & (terms > 1))
        bits -= _MISMATCH_BITS * mismatches if self.additive else np.log2(1 + mismatches)
        # Equal rows are common, so a group of one row proves nothing, unless that is a total.
        is_single = self._rows[total] - self._rows[start] == 1
        bits[is_single & figures.is_total[start]] += _REPEATED_TOTAL_BITS
        keep = np.where(is_single, mismatches == 0, bits + figures.hint[total] > -1)
        agreement = (agrees & (terms > 0)).astype(np.int8) - differs
        return Matches(start[keep], total[keep], bits[keep], agreement[keep])

    def _bits(
        self, start: Indexes, total: Indexes, terms: Indexes, width: Floats, counts: Flags
    ) -> Floats:
        """Add up, over the columns that count, how many values the total might have had."""
        value, first, last = (self._values[rows] for rows in (total, start, total - 1))
        # 100 + 200 = 300 is no more of a surprise than 1 + 2 = 3.
        common = np.gcd.reduce(np.stack([value, first, last]).astype(np.int64))
        common = np.where(first == last, np.abs(first), common)
        common[self.figures.size[start] > 1] = 1
        bits = np.log2(np.maximum(np.abs(value) / np.maximum(common, width), 1))
        # A record is seldom as large as many others together, but mixed signs can sum to anything.
        negatives = self._negatives[total] - self._negatives[start]
        is_mixed = (negatives > 0) & (negatives < terms)
        bits += np.log2(np.maximum(terms, 2) / 2) * np.where(is_mixed, -0.5, 1)
        bits = np.where(counts, np.clip(bits, 0, self.figures.max_bits[total]), np.inf)
        # An amount and its tax add up whenever the quantity does. So a column counts for nothing
        # if one with fewer bits foretells it to the last digit.
        order = np.argsort(bits, axis=1)
        bits, value, last = (np.take_along_axis(a, order, axis=1) for a in (bits, value, last))
        share = np.divide(last, value, out=np.full_like(value, np.nan), where=value * last != 0)
        for column in range(1, bits.shape[1]):
            foretold = share[:, :column] * value[:, column, None]
            bits[(np.abs(foretold - last[:, column, None]) <= 1).any(axis=1), column] = 0
        summed: Floats = np.where(np.isinf(bits), 0, bits).sum(axis=1)
        return summed


def _running(values: NDArray[np.generic]) -> NDArray[Any]:
    """The sum of the rows before each row, and last that of all."""
    sums = np.cumsum(values, axis=0)
    return np.concatenate([np.zeros_like(sums[:1]), sums])
