"""Choosing, among the rows that match a sum, those that make the likeliest report.

In a report one group follows another from the first row to the last. Coincidences lie scattered,
so every row that a chain of groups passes over counts against it.
"""

from dataclasses import dataclass
from math import inf, log2

import numpy as np

from thinkact.tools.sql.files.totals.clues import Figures, Flags, Floats, Indexes
from thinkact.tools.sql.files.totals.sum_matches import Matches, SumSearch

_GROUP_BITS = 1
_SKIPPED_ROW_BITS = 2
_LOOSE_START_BITS = 4
_LOOSE_END_BITS = 8
_RUNNING_BITS = 4


@dataclass
class Chain:
    """Groups that follow one another, by the indexes of their rows among the figures."""

    first: Indexes
    last: Indexes
    total: Indexes
    sum_bits: Floats
    """For each group, the evidence of its arithmetic alone."""
    bits: float
    """All the evidence, hints included, less what the rows passed over cost."""

    @property
    def has_running_totals(self) -> bool:
        return bool(np.isin(self.total, [self.first, self.last]).any())


def likeliest_chains(figures: Figures, additive: Flags | None) -> tuple[list[Chain], Flags | None]:
    """Find one level of totals, all below their groups or all above, and the columns that add up.

    Prices and percentages do not. Unless `additive` names the columns, a first search finds them.
    """
    best: tuple[float, list[Chain], Flags | None] = (0, [], additive)
    for is_above in (False, True):
        ordered = figures.take(slice(None, None, -1)) if is_above else figures
        columns = additive if additive is not None else _additive_columns(ordered)
        if columns is None:
            continue
        matches = SumSearch(ordered.with_columns(columns), additive=True).run()
        chains = []
        for chosen, bits in _choose(matches, ordered):
            first, total = matches.start[chosen], matches.total[chosen]
            last = total - 1
            if is_above:
                first, last, total = (len(figures) - 1 - rows for rows in (last, first, total))
            if additive is None:
                bits -= log2(1 + np.count_nonzero(~columns))  # Any column might have matched.
            chains.append(Chain(first, last, total, matches.bits[chosen], bits))
        if (evidence := sum(chain.bits for chain in chains)) > best[0]:
            best = (evidence, chains, columns)
    return best[1:]


def _additive_columns(figures: Figures) -> Flags | None:
    matches = SumSearch(figures, additive=False).run()
    chosen = [at for chain, _ in _choose(matches, figures) for at in chain]
    # Every column agrees in a group of one row.
    longer = [at for at in chosen if matches.total[at] - matches.start[at] > 1]
    votes = matches.agreement[longer or chosen]
    columns: Flags = (votes.sum(axis=0) >= 0) & (votes > 0).any(axis=0)
    return columns if columns.any() else None


def _choose(matches: Matches, figures: Figures) -> list[tuple[list[int], float]]:
    """Pick the groups that do not overlap and have the most evidence, by dynamic programming.

    Returns each chain's matches and its bits.
    """
    count = len(figures)
    weights = matches.bits + figures.hint[matches.total] - _GROUP_BITS
    opening = np.minimum(_SKIPPED_ROW_BITS * matches.start, log2(count) + _LOOSE_START_BITS)
    closing = np.minimum(_SKIPPED_ROW_BITS * (count - 1 - matches.total), _LOOSE_END_BITS)
    bounds = np.searchsorted(matches.total, np.arange(count + 1))
    # For the rows before each row: the best score and its last match, with the chain open or ended.
    open_score, open_match = np.full(count + 1, -inf), np.full(count + 1, -1)
    ended_score, ended_match = np.zeros(count + 1), np.full(count + 1, -1)
    previous = np.full(len(weights), -1)
    for row in range(count):
        open_score[row + 1] = open_score[row] - _SKIPPED_ROW_BITS
        open_match[row + 1] = open_match[row]
        ended_score[row + 1], ended_match[row + 1] = ended_score[row], ended_match[row]
        for at in range(bounds[row], bounds[row + 1]):
            start = matches.start[at]
            options = [
                (ended_score[start] - opening[at], -1),
                (open_score[start], open_match[start]),
            ]
            # A running total, as in an income statement, begins with the total before it.
            before = open_match[start + 1]
            if before >= 0 and matches.total[before] == start and matches.bits[at] > _RUNNING_BITS:
                options.append((open_score[start + 1], before))
            score, previous[at] = max(options)
            score += weights[at]
            if score > open_score[row + 1]:
                open_score[row + 1], open_match[row + 1] = score, at
            if score - closing[at] > ended_score[row + 1]:
                ended_score[row + 1], ended_match[row + 1] = score - closing[at], at
    chains, end = [], count
    while ended_match[end] >= 0:
        chain = [int(ended_match[end])]
        while previous[chain[-1]] >= 0:
            chain.append(int(previous[chain[-1]]))
        start = matches.start[chain[-1]]
        chains.append((chain[::-1], float(ended_score[end] - ended_score[start])))
        end = start
    return chains
