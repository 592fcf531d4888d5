"""Guarding lines of CSV that are already written out, so that no cell of them is a formula."""

import re
from functools import partial

from langchain_core.tools import ToolException

from thinkact.tools.formulas import SIGNED_NUMBER, as_text_cell

# On a tie the earlier one is the file's, since commas also stand in numbers and sentences.
_DELIMITERS = "\t;,|"
_QUOTED = r'"(?:[^"]|"")*+"'
# How prose and numbers begin when a row is split in the wrong places: "a, @b", "- item", "-5,x".
_ORDINARY_START = re.compile(rf'\t| +[-+@]|[-+] |(?:{SIGNED_NUMBER})"?(?:[{_DELIMITERS}]|$)')
_CALL = re.compile(r"(?<!')[-+*/&^=<>@] *[\w.]+\(|\|[^|]*!")


def without_formulas(text: str, first_line: str) -> str:
    """Put an apostrophe before each cell that a spreadsheet program would run.

    Such a program splits rows by its own settings and not by the file's delimiter, so the other
    usual delimiters are tried too. `first_line` is the file's, and shows its delimiter.
    """
    own = _delimiter_of(first_line) or _delimiter_of(text) or ","
    for delimiter in dict.fromkeys(own + _DELIMITERS):
        ends = re.escape(delimiter) + r"\r\n"
        cell = rf"(?<![^{ends}])({_QUOTED})?([^{ends}]*)"
        text = re.sub(cell, partial(_guarded, is_own_delimiter=delimiter == own), text)
    return text


def _delimiter_of(text: str) -> str | None:
    if declared := re.match(r'(?i)"?sep=(.)', text):  # Excel obeys such a first line.
        return declared[1]
    unquoted = re.sub(_QUOTED, "", text).replace(", ", "")
    commonest = max(_DELIMITERS, key=unquoted.count)
    return commonest if commonest in unquoted else None


def _guarded(cell: re.Match[str], is_own_delimiter: bool) -> str:
    quoted, rest = cell[1] or "", cell[2]
    if is_own_delimiter and not quoted and rest.startswith('"'):
        # It would take in the rows after it, and turn their quoted text into cells.
        raise ToolException('a cell opens a quote (") and does not close it. Nothing was saved.')
    # Some programs skip the spaces before a quote.
    value = quoted[1:-1] + rest if quoted else re.sub(r'^ *"|"$', "", rest)
    if as_text_cell(value) == value:
        return cell[0]
    if not is_own_delimiter and _ORDINARY_START.match(value) and not _CALL.search(value):
        return cell[0]
    return re.sub('^"*', r"\g<0>'", cell[0])  # Never between doubled quotes.
