"""What is known of a table's rows when its totals are sought.

Evidence is counted in bits: a sign that chance gives once in 1,024 tries is worth 10.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]
Flags = NDArray[np.bool_]

NO_LABEL, TOTAL_WORD, TOTAL_LABEL, BARE_TOTAL = range(4)
"""A row's text: has a word such as "total"; is only such a word; has only numbers beside it."""
_MAX_DECIMALS = 6
_MIN_PRICE = 50


@dataclass
class Clues:
    """What is known of each row that has a number."""

    position: Indexes
    """Its index among all the table's rows."""
    values: Floats
    size: Indexes
    label: Indexes
    shape: Floats
    """Bits for its blanks and its outline level."""
    date: Floats
    """Its first date, as a number, or NaN."""

    def take(self, rows: Flags) -> "Clues":
        return Clues(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass
class Figures:
    """A table's numbers and hints, by row. A row may stand for several of the file's."""

    position: Indexes
    values: Floats
    """Rows by columns, in each column's smallest step. NaN for an empty cell."""
    max_bits: NDArray[np.float32]
    """What a match with each cell is worth at most: little, if its value is a common one."""
    size: Indexes
    """How many of the file's rows were added up to make this one."""
    hint: Floats
    """Bits for its being a total, from its label, blanks and outline level."""
    is_total: Flags

    def __len__(self) -> int:
        return len(self.position)

    def take(self, rows: Indexes | Flags | slice) -> "Figures":
        return Figures(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_columns(self, columns: Flags) -> "Figures":
        values, max_bits = self.values[:, columns], self.max_bits[:, columns]
        return Figures(self.position, values, max_bits, self.size, self.hint, self.is_total)


def in_steps(column: Floats) -> Floats:
    """Scale a column to whole numbers of its last digit, so that sums are exact."""
    filled = column[~np.isnan(column)]
    magnitude = np.abs(filled).sum()
    if not 0 < magnitude < 2**52:
        return np.full_like(column, np.nan) if magnitude else column
    for decimals in range(_MAX_DECIMALS + 1):
        scaled = filled * 10**decimals
        if (
            magnitude * 10 ** (decimals + 1) >= 2**52
            or np.abs(scaled - scaled.round()).max() < 1e-4
        ):
            break
    step = max(int(np.gcd.reduce(scaled.round().astype(np.int64))), 1)
    steps: Floats = (column * 10**decimals).round() / step
    return steps


def rarity(column: Floats) -> Floats:
    """The most bits that a match with each cell can be worth."""
    distinct, kind = np.unique(column, return_inverse=True)
    is_new = np.concatenate([[True], column[1:] != column[:-1]])
    times = np.bincount(kind, is_new)[kind]
    bits = np.where(times > 2, np.log2(len(column) / times), np.inf)
    if price := _common_factor(distinct):
        bits = np.fmin(bits, np.log2(np.maximum(np.abs(column) / price, 1)))
    if is_sorted(column):
        bits[1:-1] = 0  # Ids and running totals. Only an end can be the total of the rest.
    # In a series such as 1, 2, 4, 8 or 3, 4, 7, 11, every term is near a sum of earlier ones.
    with np.errstate(all="ignore"):
        is_steady = np.abs(np.diff(np.log(column), 2)) < 0.05
    is_sum = (column[2:] == column[1:-1] + column[:-2]) & (column[1:-1] * column[:-2] != 0)
    starts = np.flatnonzero((is_steady[1:] & is_steady[:-1]) | (is_sum[1:] & is_sum[:-1]))
    bits[starts[:, None] + np.arange(4)] = 0
    return bits


def _common_factor(distinct: Floats) -> float:
    """Find a price of which all the values are rounded multiples, or return 0."""
    sizes = np.unique(np.abs(distinct[~np.isnan(distinct)]))
    gaps = np.diff(sizes[sizes > 0], prepend=0)
    if len(gaps) < 3 or gaps.min() < _MIN_PRICE:
        return 0
    price = float(sizes[-1] / round(sizes[-1] / gaps.min()))
    return price if np.abs(sizes - (sizes / price).round() * price).max() <= 1 else 0


def is_sorted(column: Floats) -> bool:
    changes = np.diff(column[~np.isnan(column)])
    return bool((changes >= 0).all() or (changes <= 0).all())
