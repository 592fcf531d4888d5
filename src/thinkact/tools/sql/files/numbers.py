"""Parsers for the ways in which people write numbers."""

import re
from collections import Counter
from collections.abc import Sequence

from thinkact.tools.sql.files.parsers import (
    CELL,
    Parser,
    literal,
    matches,
    pattern_parser,
    replaced,
)

CODE = r"0\d+|\d{16,}X?|\+\d{10,}"
"""Digits that name something: postcodes, account and telephone numbers."""
SURELY_GROUPED = r".*\d[.,]\d{2,3}[.,]\d.*"
"""A number with two marks, of which the first cannot be a decimal one."""
_WHOLE = r"(?:0|[1-9]\d{0,14})"
_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₽₹₩]|USD|EUR|RUB|CNY|RMB|GBP)"
_UNIT = r"[%‰]|°?[^\W\d_][^\d\s]{0,7}"
_WITH_UNIT = re.compile(
    rf"[-+(]?(?:(?P<before>{_CURRENCY}) ?)?-?[\d.,' ]*\d ?(?P<after>{_CURRENCY}|{_UNIT})?[-)]?"
)
_VARIANTS, _ASCII = "０１２３４５６７８９．，－％−–’\xa0\u202f\u2009", "0123456789.,-%--'   "

_PLAIN = (
    pattern_parser("BIGINT", f"-?{_WHOLE}"),
    pattern_parser("DOUBLE", rf"-?(?:{_WHOLE}(?:\.\d+)?|\.\d+){_EXPONENT}", CELL, "point"),
    pattern_parser("DOUBLE", rf"-?{_WHOLE}(?:,\d+)?", f"replace({CELL}, ',', '.')", "comma"),
)


def number_parsers(examples: Sequence[str]) -> list[Parser]:
    """List the parsers worth trying on a column with these cells, the cheapest first."""
    texts = [text.translate(str.maketrans(_VARIANTS, _ASCII)) for text in examples]
    amounts = filter(None, map(_WITH_UNIT.fullmatch, texts))
    units = Counter(amount["before"] or amount["after"] or "" for amount in amounts)
    if not units:
        return list(_PLAIN) if any(re.match(r"-?[\d.]+[eE]", text) for text in texts) else []
    unit = units.most_common(1)[0][0]
    symbols = set(units) - {""}
    if len(symbols) == 1 and re.fullmatch(_CURRENCY, symbol := symbols.pop()):
        unit = symbol
    cell = CELL
    if texts != list(examples):
        cell = f"translate({cell}, {literal(_VARIANTS)}, {literal(_ASCII)})"
    guard = ""
    if unit:
        # A digits 5 among 5k or 5% may mean something else; among $5 it does not.
        if not re.fullmatch(_CURRENCY, unit):
            guard = f"contains({cell}, {literal(unit)}) AND "
        cell = replaced(cell, f" ?{re.escape(unit)} ?")
    if any(re.search(r"\(|.-$|^\+", text) for text in texts):  # Signs: (5), 5- and +5.
        cell = replaced(replaced(cell, r"^\((.*)\)$|^([^-].*)-$", r"-\1\2"), r"^\+")
    return [*_PLAIN, *_formatted_parsers(cell, guard, unit)]


def _formatted_parsers(cell: str, guard: str, unit: str) -> list[Parser]:
    """Make the parsers for numbers with thousands separators, under either decimal mark."""

    def parser(kind: str, pattern: str, digits: str, convention: str = "") -> Parser:
        fits = matches(cell, f"-?(?:{pattern})")
        sql = f"CASE WHEN {guard}{fits} THEN TRY_CAST({digits} AS {kind}) END"
        return Parser(kind, sql, convention, unit)

    parsers = []
    for convention, decimal, group in (("point", ".", ","), ("comma", ",", ".")):
        # The second form groups by lakhs: 12,34,567.
        whole = rf"{_WHOLE}|[1-9]\d{{0,2}}(?:[ '{group}]\d{{3}}){{1,4}}"
        whole += r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if group == "," else ""
        digits = cell
        for mark in f" '{group}":
            digits = f"replace({digits}, {literal(mark)}, '')"
        fractional = rf"(?:(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+){_EXPONENT}"
        parsers += [
            parser("BIGINT", whole, digits, convention),
            parser("DOUBLE", fractional, f"replace({digits}, '{decimal}', '.')", convention),
        ]
    # Typed by hand with either mark, and with no group of three digits to raise a doubt.
    either = rf"{_WHOLE}(?:[.,](?:\d{{1,2}}|\d{{4,}}))?"
    return [*parsers, parser("DOUBLE", either, f"replace({cell}, ',', '.')")]
