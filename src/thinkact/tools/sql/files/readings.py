"""A way to read a column of text as values, written as SQL."""

from dataclasses import dataclass

NO_VALUE = (
    *("-", "--", "–", "—", "?", "n/a", "#n/a", "n.a.", "na", "nan", "none", "null", "\\n"),
    *("н/д", "#н/д", "нет данных", "无"),
)
"""What people write for a missing number or date."""
CELL = "__cell__"
SPACES = " \t\r\n\xa0\u3000\u200b\ufeff"
_COMPOSED = "!-~À-ſЀ-ӿ一-龥"


@dataclass(frozen=True)
class Reading:
    type: str
    sql: str
    """An expression of CELL that is NULL where the cell is not written this way."""
    convention: str = ""
    """What it takes for granted, such as "comma" or "day-first"."""
    unit: str = ""
    remark: str = ""

    def of(self, cell: str) -> str:
        return self.sql.replace(CELL, cell)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {literal(pattern)})"


def replaced(cell: str, pattern: str, by: str = "") -> str:
    return f"regexp_replace({cell}, {literal(pattern)}, {literal(by)}, 'g')"


def tidied(cell: str) -> str:
    """Trimmed, in composed Unicode, and NULL if blank. That is slow, and seldom needed."""
    is_ascii = f"strlen({cell}) = length({cell})"
    is_trim = f"ascii({cell}) > 32 AND ascii(right({cell}, 1)) > 32"
    is_tidy = matches(cell, f"[{_COMPOSED}](?:[ {_COMPOSED}]*[{_COMPOSED}])?")
    return (
        f"CASE WHEN {is_ascii} AND {is_trim} THEN {cell} WHEN {is_tidy} THEN {cell} "
        f"ELSE nullif(trim(nfc_normalize({cell}), {literal(SPACES)}), '') END"
    )


BOOLEAN = Reading(
    "BOOLEAN",
    f"CASE lower({CELL}) WHEN 'true' THEN true WHEN 'false' THEN false "
    "WHEN 'истина' THEN true WHEN 'ложь' THEN false END",
)
BOOLEAN_WORDS = {"true", "false", "истина", "ложь"}
