"""Reading the clues to totals from a table, and no more of a large one than is needed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from thinkact.tools.sql.catalog import identifier
from thinkact.tools.sql.files.draft import HAS_CELLS, Draft, is_among
from thinkact.tools.sql.files.non_data_rows import MARK, TOTAL_LABEL_PATTERN, TOTAL_WORD_PATTERN
from thinkact.tools.sql.files.parsers import literal, matches
from thinkact.tools.sql.files.totals.clues import (
    BARE_TOTAL,
    TOTAL_LABEL,
    TOTAL_WORD,
    Clues,
    Floats,
    Indexes,
    is_sorted,
)
from thinkact.tools.sql.files.totals.leftover_rows import with_leftovers_judged
from thinkact.tools.sql.files.totals.subtotals import Findings, find_totals

NUMBERS = "BIGINT|DOUBLE|DECIMAL|INTERVAL"
_FIRST_ROWS = 2000
_MAX_NUMBER_COLUMNS = 12
_MAX_CELLS = 2_000_000
_MAX_HINT_COLUMNS = 30
_MAX_BLANK_BITS = 6
_OUTLINE_BITS = 6
_OUTLIER = 200
"""The total of a group too long for the first rows is at least this many times their median."""
_MAX_OUTLIERS = 200


class TotalSearch:
    def __init__(self, draft: Draft, outline: Mapping[int, int], condition: str = "true") -> None:
        """`outline` has the levels by position, and `condition` picks the rows to search."""
        self.draft, self.outline = draft, outline
        self._condition = f"{HAS_CELLS} AND {condition}"

    def run(self) -> Findings:
        columns = spread(self.draft.columns_of(NUMBERS), _MAX_NUMBER_COLUMNS)
        if not columns:
            return Findings()
        head = self._clues(columns, f"rowid < {_FIRST_ROWS}")
        found = find_totals(head)
        if self.draft.row_count <= _FIRST_ROWS:
            return with_leftovers_judged(head, found)
        labels = np.count_nonzero(head.label >= TOTAL_LABEL)
        is_report = len(found.totals) > 1 or len(found.doubtful) > 2 or labels > 1
        suspects = [] if is_report or self.outline else self._suspects(columns, head)
        if is_report or self.outline or len(suspects) > _FIRST_ROWS:
            if found.additive is not None:
                columns = list(compress(columns, found.additive))
            columns = spread(columns, max(_MAX_CELLS // self.draft.row_count, 2))
            clues = self._clues(columns, "true")
        elif suspects:
            clues = self._with_sums_between(columns, suspects)
        else:
            return Findings()
        return with_leftovers_judged(clues, find_totals(clues))

    def _suspects(self, columns: list[str], head: Clues) -> list[int]:
        """Find the rows of a large table that are named totals, or are far larger than the rest."""
        draft = self.draft
        is_blank_end = f"rowid = {draft.row_count - 1} AND {identifier(draft.names[0])} IS NULL"
        found = draft.select("rowid", f"{self._condition} AND {MARK} IS NOT NULL")
        found += draft.select("rowid", f"{self._condition} AND {is_blank_end}")
        for name, values in zip(columns, np.abs(head.values.T), strict=True):
            if (values > 0).any() and not is_sorted(values[1:]):
                size, limit = f"abs({draft.number(name)})", _OUTLIER * np.median(values[values > 0])
                largest = f"ORDER BY {size} DESC, rowid LIMIT {_MAX_OUTLIERS}"
                found += draft.select("rowid", f"{size} > {limit} AND {self._condition}", largest)
        return sorted({position for (position,) in found})

    def _with_sums_between(self, columns: list[str], suspects: list[int]) -> Clues:
        """Read the suspects, and add up each run of rows between them into one."""
        own, count = self._clues(columns, is_among(suspects)), self.draft.row_count
        starts = np.unique(np.concatenate([[0], own.position, own.position + 1]))
        starts = starts[starts < count]
        sums = []
        for name in columns:
            value = f"CASE WHEN {self._condition} THEN {self.draft.number(name)} END"
            query = f"SELECT {value} AS cells FROM {self.draft.table}"
            cells = np.ma.filled(self.draft.database.execute(query).fetchnumpy()["cells"], np.nan)
            run_sums = np.add.reduceat(np.nan_to_num(cells), starts, dtype=np.longdouble)
            is_empty = np.logical_and.reduceat(np.isnan(cells), starts)
            sums.append(np.where(is_empty, np.nan, run_sums).astype(float))
        values, at = np.stack(sums, axis=1), np.searchsorted(starts, own.position)
        label, shape = np.zeros_like(starts), np.zeros(len(starts))
        date = np.full(len(starts), np.nan)
        label[at], date[at] = own.label, own.date
        shape[at] = self._blank_bits(is_among(own.position.tolist()), f"rowid < {_FIRST_ROWS}")
        keep = ~np.isnan(values).all(axis=1)
        return Clues(starts, values, np.diff(starts, append=count), label, shape, date).take(keep)

    def _clues(self, columns: list[str], condition: str) -> Clues:
        draft = self.draft
        numbers = [draft.number(name) for name in columns]
        condition += f" AND {self._condition} AND coalesce({', '.join(numbers)}) IS NOT NULL"
        dates = [*map(draft.number, draft.columns_of("DATE|TIMESTAMP")), "NULL::DOUBLE"]
        position, label, date, *values = self._fetch(
            ["rowid", self._label_sql, dates[0], *numbers], condition
        )
        shape = self._blank_bits(condition, condition) + self._outline_bits(position)
        return Clues(position, np.stack(values, axis=1), np.ones_like(position), label, shape, date)

    @cached_property
    def _label_sql(self) -> str:
        """SQL for how plainly a row's text names it a total."""
        names = self.draft.columns_of("VARCHAR")[:_MAX_HINT_COLUMNS]
        # A word that stands in nearly every row, as in "Total revenue", tells none of them apart.
        has_word = f"regexp_matches(cell, {literal(TOTAL_WORD_PATTERN)})"
        cells = f"[{', '.join(map(identifier, names))}]::VARCHAR[]"
        found = self.draft.select(
            f"list_transform({cells}, lambda cell: coalesce({has_word}, false))",
            f"rowid < {_FIRST_ROWS} AND {HAS_CELLS}",
        )
        shares = np.mean([row for (row,) in found], axis=0) if len(found) >= 5 else [0] * len(names)
        common = {name for name, share in zip(names, shares, strict=True) if share >= 0.9}
        cells = f"[{', '.join(identifier(n) for n in names if n not in common)}]::VARCHAR[]"
        plainness = (
            f"CASE WHEN NOT coalesce({has_word}, false) THEN 0 "
            f"WHEN {matches('cell', TOTAL_LABEL_PATTERN)} THEN {TOTAL_LABEL} ELSE {TOTAL_WORD} END"
        )
        is_bare = "false" if common & set(names[:1]) else f"{MARK} IS NOT NULL"
        plainest = f"coalesce(list_max(list_transform({cells}, lambda cell: {plainness})), 0)"
        return f"CASE WHEN {is_bare} THEN {BARE_TOTAL} ELSE {plainest} END"

    def _blank_bits(self, condition: str, usual_rows: str) -> Floats:
        """Weigh each row's most unusual empty cell."""
        cells = [identifier(name) for name in self.draft.names[:_MAX_HINT_COLUMNS]]
        counts = ", ".join(f"1 - count({cell}) / greatest(count(*), 1)" for cell in cells)
        shares = np.array(self.draft.select(counts, usual_rows)[0])
        bits = np.where(shares <= 0.5, -np.log2(np.maximum(shares, 1e-9)), 0)
        bits[0] *= 2  # A record seldom lacks its first cell.
        weights = [
            f"({cell} IS NULL)::INT * {weight:.2f}"
            for cell, weight in zip(cells, np.minimum(bits, _MAX_BLANK_BITS), strict=True)
        ]
        found: Floats = self._fetch([f"greatest({', '.join(weights)})::DOUBLE"], condition)[0]
        return found

    def _outline_bits(self, positions: Indexes) -> Floats:
        """Weigh the rows that are grouped or indented less deeply than a neighbour."""
        if not self.outline:
            return np.zeros(len(positions))
        levels = np.array([0, *(self.outline.get(row, 0) for row in positions.tolist()), 0])
        return np.where(levels[1:-1] < np.maximum(levels[:-2], levels[2:]), _OUTLINE_BITS, 0.0)

    def _fetch(self, values: list[str], condition: str) -> list[Any]:
        """Fetch columns as arrays, in the rows' order, with NaN for NULL."""
        named = ", ".join(f"{value} AS v{at}" for at, value in enumerate(values))
        query = f"SELECT {named} FROM {self.draft.table} WHERE {condition}"
        arrays = self.draft.database.execute(f"{query} ORDER BY rowid").fetchnumpy().values()
        return [np.ma.filled(a, np.nan) if a.dtype.kind == "f" else np.asarray(a) for a in arrays]


def spread(names: Sequence[str], most: int) -> list[str]:
    """Pick at most so many of the names, evenly from the first to the last."""
    if len(names) <= most:
        return list(names)
    return [names[at * (len(names) - 1) // (most - 1)] for at in range(most)]
