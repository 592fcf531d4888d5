"""The ways in which people write numbers."""

import re
from collections import Counter
from collections.abc import Sequence

from thinkact.tools.sql.files.readings import CELL, Reading, literal, matches, replaced

CODE = r"0\d+|\d{16,}X?|\+\d{10,}"
"""Digits that name something: postcodes, account and telephone numbers."""
_WHOLE = r"(?:0|[1-9]\d{0,14})"
_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₽₹₩]|USD|EUR|RUB|CNY|RMB|GBP)"
_UNIT = r"[%‰]|°?[^\W\d_][^\d\s]{0,7}"
_WITH_UNIT = re.compile(
    rf"[-+(]?(?:(?P<before>{_CURRENCY}) ?)?-?[\d.,' ]*\d ?(?P<after>{_CURRENCY}|{_UNIT})?[-)]?"
)
_ODD, _USUAL = "０１２３４５６７８９．，－％−–’\xa0\u202f\u2009", "0123456789.,-%--'   "

_PLAIN = (
    Reading("BIGINT", f"CASE WHEN {matches(CELL, f'-?{_WHOLE}')} THEN CAST({CELL} AS BIGINT) END"),
    Reading(
        "DOUBLE",
        "CASE WHEN "
        + matches(CELL, rf"-?(?:{_WHOLE}(?:\.\d+)?|\.\d+){_EXPONENT}")
        + f" THEN TRY_CAST({CELL} AS DOUBLE) END",
        "point",
    ),
    Reading(
        "DOUBLE",
        "CASE WHEN "
        + matches(CELL, rf"-?{_WHOLE}(?:,\d+)?")
        + f" THEN CAST(replace({CELL}, ',', '.') AS DOUBLE) END",
        "comma",
    ),
)


def number_readings(examples: Sequence[str]) -> list[Reading]:
    """Those worth trying on a column with these cells, the cheapest first."""
    table = str.maketrans(_ODD, _USUAL)
    usual = [each.translate(table) for each in examples]
    found = [match for each in usual if (match := _WITH_UNIT.fullmatch(each))]
    if not found:
        return list(_PLAIN) if any(re.match(r"-?[\d.]+[eE]", each) for each in usual) else []
    unit = Counter(each["before"] or each["after"] or "" for each in found).most_common(1)[0][0]
    signs = {each["before"] or each["after"] for each in found} - {None}
    if len(signs) == 1 and re.fullmatch(_CURRENCY, only := signs.pop()):
        unit = only
    cell = CELL
    if usual != list(examples):
        cell = f"translate({cell}, {literal(_ODD)}, {literal(_USUAL)})"
    guard = ""
    if unit:
        # A bare 5 among 5k or 5% may mean something else; among $5 it does not.
        if not re.fullmatch(_CURRENCY, unit):
            guard = f"contains({cell}, {literal(unit)}) AND "
        cell = replaced(cell, f" ?{re.escape(unit)} ?")
    has_signs = any(re.search(r"\(|.-$|^\+", each) for each in usual)
    if has_signs:
        cell = replaced(replaced(cell, r"^\((.*)\)$|^([^-].*)-$", r"-\1\2"), r"^\+")
    return [*_PLAIN, *_written(cell, guard, unit)]


def _written(cell: str, guard: str, unit: str) -> list[Reading]:
    def reading(kind: str, pattern: str, bare: str, convention: str = "") -> Reading:
        fits = matches(cell, f"-?(?:{pattern})")
        sql = f"CASE WHEN {guard}{fits} THEN TRY_CAST({bare} AS {kind}) END"
        return Reading(kind, sql, convention, unit)

    readings = []
    for convention, decimal, group in (("point", ".", ","), ("comma", ",", ".")):
        # The second form groups by lakhs: 12,34,567.
        whole = rf"{_WHOLE}|[1-9]\d{{0,2}}(?:[ '{group}]\d{{3}}){{1,4}}"
        whole += r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if group == "," else ""
        bare = cell
        for mark in f" '{group}":
            bare = f"replace({bare}, {literal(mark)}, '')"
        fractional = rf"(?:(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+){_EXPONENT}"
        readings += [
            reading("BIGINT", whole, bare, convention),
            reading("DOUBLE", fractional, f"replace({bare}, '{decimal}', '.')", convention),
        ]
    # Typed by hand with either mark, and with no group of three digits to raise a doubt.
    either = rf"{_WHOLE}(?:[.,](?:\d{{1,2}}|\d{{4,}}))?"
    return [*readings, reading("DOUBLE", either, f"replace({cell}, ',', '.')")]
