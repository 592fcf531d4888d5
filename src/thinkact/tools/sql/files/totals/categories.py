"""Totals that are a category of their own, as statistics offices publish them.

In a table of region, sex and population, the rows whose sex is "All" may stand anywhere.
"""

from dataclasses import dataclass

from thinkact.tools.sql.catalog import identifier
from thinkact.tools.sql.files.draft import HAS_CELLS, Draft
from thinkact.tools.sql.files.non_data_rows import TOTAL_LABEL_PATTERN
from thinkact.tools.sql.files.parsers import literal, matches
from thinkact.tools.sql.files.totals.search import NUMBERS, spread

_MAX_COLUMNS = 6
_LABELLED_TOLERANCE = 0.005
_UNLABELLED_TOLERANCE = 0.0002
_MIN_UNLABELLED_SUM = 1000


@dataclass(frozen=True)
class Category:
    column: str
    value: str

    @property
    def condition(self) -> str:
        return f"{identifier(self.column)} IS NOT DISTINCT FROM {literal(self.value)}"


def total_categories(draft: Draft, condition: str, labelled: bool) -> list[Category]:
    """Find the values whose rows add up to as much as all the other rows that meet `condition`.

    Either among those that are named totals, or, more strictly, among the rest.
    """
    numbers = spread(draft.columns_of(NUMBERS), _MAX_COLUMNS)
    if not numbers:
        return []
    sums = [f"sum({draft.number(name)})" for name in numbers]
    tolerance, least = (
        (_LABELLED_TOLERANCE, 0) if labelled else (_UNLABELLED_TOLERANCE, _MIN_UNLABELLED_SUM)
    )
    is_half = " OR ".join(
        f"abs(2 * {own} - sum({own}) OVER ()) <= {tolerance} * abs({own}) AND abs({own}) > {least}"
        for own in sums
    )
    # Debit equals credit, so it takes two others. A total has a row wherever any of them has.
    is_complete = (
        "count(*) OVER () > 2 AND count(*) > 1 AND count(*) = max(count(*)) OVER () "
        "AND 2 * count(*) < sum(count(*)) OVER ()"
    )
    found = []
    for name in draft.columns_of("VARCHAR")[:_MAX_COLUMNS]:
        cell = identifier(name)
        fits = matches(cell, TOTAL_LABEL_PATTERN) if labelled else is_complete
        rest = f"GROUP BY {cell} QUALIFY ({is_half}) AND {fits} AND {cell} IS NOT NULL ORDER BY 1"
        values = draft.select(cell, f"{HAS_CELLS} AND {condition}", rest)
        found += [Category(name, value) for (value,) in values[:1]]
    return found
