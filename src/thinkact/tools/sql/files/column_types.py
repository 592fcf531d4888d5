"""Choosing each column's parser, by how many of its cells each candidate can read."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from duckdb import DuckDBPyConnection

from thinkact.text import counted, one_line
from thinkact.tools.sql.files.dates import date_parsers
from thinkact.tools.sql.files.durations import time_parsers
from thinkact.tools.sql.files.numbers import CODE, SURELY_GROUPED, number_parsers
from thinkact.tools.sql.files.parsers import CELL, NULL_WORDS, Parser, literal, matches
from thinkact.tools.sql.files.sheet import FileOptions, Sheet

_MIN_SHARE = 2 / 3
_COLUMNS_PER_PASS = 50  # Each takes megabytes of DuckDB's memory.
_OPPOSITES = ({"point", "comma"}, {"day-first", "month-first"})
_NOUNS = {"BOOLEAN": "true or false", "DATE": "a date", "TIMESTAMP": "a date", "TIME": "a time"}
_COMPARED_AS = {"DATE": "TIMESTAMP", "BIGINT": "DOUBLE"}
_CELL_ERROR = r"(?i)#[^0-9]+0?[!?]|#NOT CALCULATED|[-+]?inf(inity)?"
_BOOLEAN_WORDS = {"true", "false", "истина", "ложь"}
_BOOLEAN = Parser(
    "BOOLEAN",
    f"CASE lower({CELL}) WHEN 'true' THEN true WHEN 'false' THEN false "
    "WHEN 'истина' THEN true WHEN 'ложь' THEN false END",
)
_DATE_ORDERS = "dates", "day-first or month-first"
_DECIMAL_MARKS = "decimal", "point or comma"


@dataclass
class Candidate:
    parser: Parser
    parsed: int
    fingerprint: int | None
    """The same for two parsers that give the same values."""


@dataclass
class ColumnPlan:
    """How one column is read."""

    name: str
    cell: str
    examples: list[str]
    filled: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    parser: Parser | None = None
    """None for text."""
    unparsed: int = 0
    caveat: str = ""
    """Goes with every result that uses the column."""
    doubt: str = ""
    """Why the column cannot be used until the user says more."""
    warning: str = ""
    is_tied: bool = False
    """Opposite conventions read as many cells, so later rows may yet decide between them."""


def has_value(cell: str) -> str:
    return f"lower({cell}) NOT IN ({', '.join(map(literal, NULL_WORDS))})"


@dataclass
class TypeInference:
    database: DuckDBPyConnection
    rows: str
    """SQL for the rows to judge by."""
    sheet: Sheet
    options: FileOptions

    def run(self, plans: Sequence[ColumnPlan]) -> None:
        """Give each plan its parser, or the reason why the user has to choose."""
        for start in range(0, len(plans), _COLUMNS_PER_PASS):
            self._count_candidates(plans[start : start + _COLUMNS_PER_PASS])
        leaders = {at: _leaders(plan) for at, plan in enumerate(plans) if plan.candidates}
        for at, (best, opposite) in leaders.items():
            plans[at].is_tied = opposite is not None and opposite.parsed == best.parsed
        # The columns that can be read in one way only show the file's conventions.
        shown = {b.parser.convention for at, (b, _) in leaders.items() if not plans[at].is_tied}
        usual = shown.difference(*(pair for pair in _OPPOSITES if pair <= shown))
        options = {self.options.dates, self.options.decimal}
        for at, (best, opposite) in leaders.items():
            if not opposite or not opposite.parsed:
                self._adopt(plans[at], best)
            elif at in self.sheet.float_columns and best.parser.convention in ("point", "comma"):
                self._adopt(plans[at], self._choose_point(plans[at], best, opposite))
            elif chosen := self._choose(plans[at], (best, opposite), options, usual):
                self._adopt(plans[at], chosen)

    def _count_candidates(self, plans: Sequence[ColumnPlan]) -> None:
        """Count, in one pass over the rows, the cells that each likely parser can read."""
        tried = [(plan, parsers) for plan in plans if (parsers := _likely_parsers(plan))]
        counts = []
        for plan, parsers in tried:
            counts.append(f"count_if({has_value(plan.cell)})")
            counts.append(f"count_if({matches(plan.cell, CODE)})")
            counts.append(f"count_if({matches(plan.cell, _CELL_ERROR)})")
            for parser in parsers:
                common = _COMPARED_AS.get(parser.type, parser.type)
                value = parser.parse(plan.cell)
                counts += [f"count({value})", f"sum(hash(CAST({value} AS {common})))"]
        found = iter(self._select(", ".join([*counts, "count(*)"])))
        for plan, parsers in tried:
            plan.filled, codes, errors = (next(found) or 0 for _ in range(3))
            candidates = [Candidate(parser, next(found), next(found)) for parser in parsers]
            most = max(candidate.parsed for candidate in candidates)
            if not codes and most and most >= _MIN_SHARE * (plan.filled - errors):
                plan.candidates = candidates

    def _choose_point(self, plan: ColumnPlan, *pair: Candidate) -> Candidate:
        """Choose where the file's own numbers have a point. Text among them may differ."""
        point, comma = sorted(pair, key=lambda candidate: candidate.parser.convention != "point")
        values = (candidate.parser.parse(plan.cell) for candidate in (point, comma))
        if text := self._guessed_thousands(plan, *values):
            (value,) = self._select(point.parser.parse(literal(text)))
            plan.warning = f"has the ambiguous text {text!r}, which is read as {value}"
        return point

    def _choose(
        self,
        plan: ColumnPlan,
        pair: tuple[Candidate, Candidate],
        known: Set[object],
        usual: set[str],
    ) -> Candidate | None:
        """Choose between opposite conventions: by the cells, what is known, then what is usual."""
        best, opposite = pair
        if best.fingerprint == opposite.fingerprint:
            return best
        one, other = (candidate.parser.parse(plan.cell) for candidate in pair)
        disputed = self._example(plan, f"{one} != {other}")
        is_mixed = bool(self._example(plan, f"{one} IS NULL AND {other} IS NOT NULL"))
        is_date = best.parser.convention.endswith("first")
        is_ahead = not is_mixed and not plan.is_tied
        # One 3.5 among 1,250 and 2,500 may be a slip, so it proves less than 1,250.5 would.
        if is_ahead and (is_date or not self._guessed_thousands(plan, one, other)):
            return best
        for candidate in pair:
            if candidate.parser.convention in known:
                return candidate
        if not disputed:
            (parsed,) = self._select(f"count(coalesce({one}, {other}))")
            kind = "DOUBLE" if best.parser.type == "BIGINT" else best.parser.type
            sql = f"CAST(coalesce({best.parser.sql}, {opposite.parser.sql}) AS {kind})"
            return Candidate(Parser(kind, sql, unit=best.parser.unit), parsed, None)
        fix = self.options.called(*(_DATE_ORDERS if is_date else _DECIMAL_MARKS))
        # Those who separate cells by commas write decimals with a point.
        by_separator = {"point"} if self.sheet.separator == "," else set()
        by_cells = {best.parser.convention} if is_ahead else set()
        for likely, candidate in product((by_cells, usual, by_separator), pair):
            if candidate.parser.convention in likely and not is_mixed:
                (value,) = self._select(candidate.parser.parse(literal(disputed)))
                reading = f"has the ambiguous {disputed!r}, which is read as {value}"
                plan.warning = f"{reading}; if wrong, give {fix}"
                return candidate
        ways = "day or month first" if is_date else "as a fraction or as thousands"
        how = "Set" if self.options.is_upload else "Start again with"
        plan.doubt = f"is ambiguous: {disputed!r} can be read {ways}. {how} {fix}"
        return None

    def _guessed_thousands(self, plan: ColumnPlan, value: str, opposite: str) -> str:
        """Find a cell in which `value` takes a mark for thousands, unless another proves it."""
        larger = self._example(plan, f"abs({value}) > abs({opposite})")
        is_proved = larger and self._example(plan, matches(plan.cell, SURELY_GROUPED))
        return "" if is_proved else larger

    def _adopt(self, plan: ColumnPlan, chosen: Candidate) -> None:
        plan.parser, plan.unparsed = chosen.parser, plan.filled - chosen.parsed
        plan.warning = plan.warning or plan.parser.warning
        if plan.unparsed:
            condition = f"{has_value(plan.cell)} AND {plan.parser.parse(plan.cell)} IS NULL"
            noun = _NOUNS.get(plan.parser.type, "a number")
            noun += f" in {plan.parser.unit}" if plan.parser.unit else ""
            plan.caveat = (
                f"has {counted(plan.unparsed, 'cell')} that cannot be read as {noun}, such as "
                f"{self._example(plan, condition)!r}, and so left empty"
            )

    def _example(self, plan: ColumnPlan, condition: str) -> str:
        found = self._select(plan.cell, condition)
        return one_line(found[0], 40) if found else ""

    def _select(self, values: str, condition: str = "true") -> tuple[Any, ...]:
        query = f"SELECT {values} FROM {self.rows} WHERE {condition} LIMIT 1"
        return self.database.execute(query).fetchone() or ()


def _likely_parsers(plan: ColumnPlan) -> list[Parser]:
    examples = [text for text in plan.examples if text.lower() not in NULL_WORDS]
    if any(text.lower() in _BOOLEAN_WORDS for text in examples):
        return [_BOOLEAN]
    with_digits = [text for text in examples if re.search(r"\d", text)]
    return [
        *date_parsers(plan.name, with_digits),
        *number_parsers(with_digits),
        *time_parsers(plan.name, with_digits),
    ]


def _leaders(plan: ColumnPlan) -> tuple[Candidate, Candidate | None]:
    """Find the candidate that reads the most cells, and the best of the opposite convention."""
    best, *others = sorted(plan.candidates, key=lambda candidate: -candidate.parsed)
    opposites = (c for c in others if {best.parser.convention, c.parser.convention} in _OPPOSITES)
    return best, next(opposites, None)
