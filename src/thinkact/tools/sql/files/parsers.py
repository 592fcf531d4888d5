"""Parsers: SQL expressions that turn cells of text into typed values."""

from dataclasses import dataclass

NULL_WORDS = (
    *("-", "--", "–", "—", "?", "n/a", "#n/a", "n.a.", "na", "nan", "none", "null", "\\n"),
    *("н/д", "#н/д", "нет данных", "无"),
)
"""What people write for a missing number or date."""
CELL = "__cell__"
SPACES = " \t\r\n\xa0\u3000\u200b\ufeff"
_COMPOSED = "À-ſЀ-ӿ一-龥"
_EDGE = f"[!#-&(-~{_COMPOSED}]"
# Exports write ="007" or '007, so that a spreadsheet keeps the zeros and all digits.
_QUOTED_CODE = r"""^\s*(?:="([^"]*)"|'(0\d+|\d{10,}X?))\s*$"""


@dataclass(frozen=True)
class Parser:
    type: str
    sql: str
    """An expression of CELL that is NULL where the cell is not written this way."""
    convention: str = ""
    """What it takes for granted, such as "comma" or "day-first"."""
    unit: str = ""
    warning: str = ""

    def parse(self, cell: str) -> str:
        return self.sql.replace(CELL, cell)


def pattern_parser(kind: str, pattern: str, value: str = CELL, convention: str = "") -> Parser:
    """Make a parser that casts `value` to the type `kind` where the cell matches `pattern`."""
    sql = f"CASE WHEN {matches(CELL, pattern)} THEN TRY_CAST({value} AS {kind}) END"
    return Parser(kind, sql, convention)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {literal(pattern)})"


def replaced(cell: str, pattern: str, by: str = "") -> str:
    return f"regexp_replace({cell}, {literal(pattern)}, {literal(by)}, 'g')"


def cleaned(cell: str) -> str:
    """SQL to trim and unquote a cell, and compose its Unicode; NULL if blank.

    That is slow, so clean cells skip it.
    """
    is_ascii = f"strlen({cell}) = length({cell})"
    # White space and both quotes come before "(".
    is_bare = f"ascii({cell}) >= ascii('(') AND ascii(right({cell}, 1)) >= ascii('(')"
    is_clean = matches(cell, f"{_EDGE}(?:[ -~{_COMPOSED}]*{_EDGE})?")
    unquoted = replaced(f"nfc_normalize({cell})", _QUOTED_CODE, r"\1\2")
    return (
        f"CASE WHEN {is_ascii} AND {is_bare} THEN {cell} WHEN {is_clean} THEN {cell} "
        f"ELSE nullif(trim({unquoted}, {literal(SPACES)}), '') END"
    )
