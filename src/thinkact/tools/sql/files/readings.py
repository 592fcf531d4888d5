"""A way to read a column of text as values, written as SQL."""

from dataclasses import dataclass

NO_VALUE = (
    *("-", "--", "–", "—", "?", "n/a", "#n/a", "n.a.", "na", "nan", "none", "null", "\\n"),
    *("н/д", "#н/д", "нет данных", "无"),
)
"""What people write for a missing number or date."""
CELL = "__cell__"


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


BOOLEAN = Reading(
    "BOOLEAN",
    f"CASE lower({CELL}) WHEN 'true' THEN true WHEN 'false' THEN false "
    "WHEN 'истина' THEN true WHEN 'ложь' THEN false END",
)
BOOLEAN_WORDS = {"true", "false", "истина", "ложь"}
