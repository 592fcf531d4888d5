"""Keeping a spreadsheet program from running a cell of a CSV file as a formula."""

import re

# DuckDB applies these patterns too, so they keep to what RE2 and Python read alike.
# East Asian editions of Excel also take the full-width signs.
FORMULA_START = r"[\t\r]|[ \n]*[=+\-@＝＋－＠]"
SIGNED_NUMBER = " *[+-](?:[.,]?[0-9][0-9., \u00a0\u202f]*(?:[eE][+-]?[0-9]+)?%?)?"
"""A sign alone counts, since it often stands for a missing value."""

_starts_formula = re.compile(FORMULA_START).match
_is_number = re.compile(SIGNED_NUMBER).fullmatch


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that could be taken for a formula. -5 stays as it is."""
    return f"'{text}" if _starts_formula(text) and not _is_number(text) else text
