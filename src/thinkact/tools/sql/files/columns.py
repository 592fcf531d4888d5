"""Choosing how to read each column, from how many of its cells each way can read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from thinkact.text import counted, one_line
from thinkact.tools.sql.files.amounts import CODE, number_readings
from thinkact.tools.sql.files.dates import date_readings
from thinkact.tools.sql.files.readings import (
    BOOLEAN,
    BOOLEAN_WORDS,
    NO_VALUE,
    Reading,
    literal,
    matches,
)
from thinkact.tools.sql.files.sheet import Hints, Sheet

_LEAST_SHARE = 2 / 3
_RIVALS = {
    "point": "comma",
    "comma": "point",
    "day-first": "month-first",
    "month-first": "day-first",
}
_NOUNS = {"BOOLEAN": "true or false", "DATE": "a date", "TIMESTAMP": "a date"}
_CELL_ERROR = r"(?i)#[^0-9]+0?[!?]|#NOT CALCULATED|[-+]?inf(inity)?"


@dataclass
class Fit:
    reading: Reading
    cells: int
    fingerprint: int | None
    """The same for two readings that give the same values."""


@dataclass
class Plan:
    """How one column is read."""

    name: str
    cell: str
    examples: list[str]
    filled: int = 0
    fits: list[Fit] = field(default_factory=list)
    reading: Reading | None = None
    """None for text."""
    misfits: int = 0
    caveat: str = ""
    """Goes with every result that uses the column."""
    doubt: str = ""
    """Why the column cannot be used until the user says more."""
    remark: str = ""

    def best(self) -> Fit | None:
        return max(self.fits, key=lambda fit: fit.cells, default=None)

    def rival_of(self, fit: Fit) -> Fit | None:
        opposite = _RIVALS.get(fit.reading.convention)
        rivals = [each for each in self.fits if each.reading.convention == opposite]
        return max(rivals, key=lambda each: each.cells, default=None)

    @property
    def is_tied(self) -> bool:
        best = self.best()
        rival = best and self.rival_of(best)
        return bool(best and rival and rival.cells == best.cells)


def has_value(cell: str) -> str:
    return f"lower({cell}) NOT IN ({', '.join(map(literal, NO_VALUE))})"


def tally(database: DuckDBPyConnection, rows: str, plans: Sequence[Plan]) -> None:
    """Count, in one pass over `rows`, the cells that each likely reading can read."""
    readings = [_worth_trying(plan) for plan in plans]
    counts = []
    for plan, tried in zip(plans, readings, strict=True):
        if tried:
            counts.append(f"count_if({has_value(plan.cell)})")
            counts.append(f"count_if({matches(plan.cell, CODE)})")
            counts.append(f"count_if({matches(plan.cell, _CELL_ERROR)})")
        for reading in tried:
            common = "TIMESTAMP" if reading.type in ("DATE", "TIMESTAMP") else "DOUBLE"
            value = reading.of(plan.cell)
            counts += [f"count({value})", f"sum(hash(CAST({value} AS {common})))"]
    found = iter(
        database.execute(f"SELECT {', '.join([*counts, 'count(*)'])} FROM {rows}").fetchall()[0]
    )
    for plan, tried in zip(plans, readings, strict=True):
        plan.fits = []
        if tried:
            plan.filled, codes, errors = (next(found) or 0 for _ in range(3))
            fits = [Fit(reading, next(found), next(found)) for reading in tried]
            most = max(fit.cells for fit in fits)
            if not codes and most and most >= _LEAST_SHARE * (plan.filled - errors):
                plan.fits = fits


def _worth_trying(plan: Plan) -> list[Reading]:
    examples = [each for each in plan.examples if each.lower() not in NO_VALUE]
    if any(each.lower() in BOOLEAN_WORDS for each in examples):
        return [BOOLEAN]
    with_digits = [each for each in examples if re.search(r"\d", each)]
    return [*date_readings(plan.name, with_digits), *number_readings(with_digits)]


def choose(
    database: DuckDBPyConnection, rows: str, plans: Sequence[Plan], sheet: Sheet, hints: Hints
) -> None:
    # What the columns that can be read in one way only say of the file's habits.
    shown = {best.reading.convention for p in plans if (best := p.best()) and not p.is_tied}
    habits = {each for each in shown if _RIVALS.get(each) not in shown}
    for position, plan in enumerate(plans):
        best = plan.best()
        if best is None:
            continue
        rival = plan.rival_of(best)
        if rival and rival.cells:
            told: set[str | None] = {hints.dates, hints.decimal}
            told = {"point"} if position in sheet.true_numbers else told
            best = _settle(database, rows, plan, (best, rival), told, habits, sheet.separator)
        if best:
            plan.reading, plan.misfits = best.reading, plan.filled - best.cells
            plan.remark = plan.remark or best.reading.remark
        if best and plan.misfits:
            condition = f"{has_value(plan.cell)} AND {best.reading.of(plan.cell)} IS NULL"
            noun = _NOUNS.get(best.reading.type, "a number")
            noun += f" in {best.reading.unit}" if best.reading.unit else ""
            plan.caveat = (
                f"has {counted(plan.misfits, 'cell')} that cannot be read as {noun}, such as "
                f"{_example(database, rows, plan, condition)!r}, and so left empty"
            )


def _settle(
    database: DuckDBPyConnection,
    rows: str,
    plan: Plan,
    pair: tuple[Fit, Fit],
    told: set[str | None],
    habits: set[str],
    separator: str,
) -> Fit | None:
    best, rival = pair
    if best.fingerprint == rival.fingerprint:
        return best
    one, other = (fit.reading.of(plan.cell) for fit in pair)
    is_tied = best.cells == rival.cells
    disputed = _example(database, rows, plan, f"{one} != {other}")
    is_mixed = bool(_example(database, rows, plan, f"{one} IS NULL AND {other} IS NOT NULL"))
    if not is_mixed and not is_tied:
        return best
    for fit in pair:
        if fit.reading.convention in told:
            return fit
    if not disputed:
        either = f"coalesce({one}, {other})"
        ((cells,),) = database.execute(f"SELECT count({either}) FROM {rows}").fetchall()
        kind = "DOUBLE" if best.reading.type == "BIGINT" else best.reading.type
        sql = f"CAST(coalesce({best.reading.sql}, {rival.reading.sql}) AS {kind})"
        return Fit(Reading(kind, sql, unit=best.reading.unit), cells, None)
    is_date = best.reading.convention.endswith("first")
    fix = "--dates day-first or month-first" if is_date else "--decimal point or comma"
    # Those who separate cells by commas write decimals with a point.
    for likely in (habits, {"point"} if separator == "," else set()):
        for fit in pair:
            if fit.reading.convention in likely and not is_mixed:
                ((value,),) = database.execute(
                    f"SELECT {fit.reading.of(literal(disputed))}"
                ).fetchall()
                plan.remark = f"has {disputed!r}, which is read as {value}; if wrong, give {fix}"
                return fit
    ways = "day or month first" if is_date else "as a fraction or as thousands"
    plan.doubt = f"is ambiguous: {disputed!r} can be read {ways}. Start again with {fix}"
    return None


def _example(database: DuckDBPyConnection, rows: str, plan: Plan, condition: str) -> str:
    found = database.execute(f"SELECT {plan.cell} FROM {rows} WHERE {condition} LIMIT 1").fetchone()
    return one_line(found[0], 40) if found else ""
