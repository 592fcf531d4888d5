"""A long text, a page at a time."""

from typing import TextIO

from langchain_core.tools import ToolException

PAGE_CHARS = 3000
_LINE_REST = 300


def page_of(text: TextIO, wanted: int) -> str:
    """Empty for an empty text. Only as much is read as the page needs."""
    number = 0
    # On to the end of the line, so that a number or a row is seldom cut in two.
    while page := text.read(PAGE_CHARS) + text.readline(_LINE_REST):
        number += 1
        if number == wanted:
            if text.read(1):
                return f"{page}\n[Page {number}. There is more: page={number + 1}.]"
            return page if number == 1 else f"{page}\n[Page {number}, the last.]"
    if number:
        raise ToolException(f"the pages go from 1 to {number}.")
    return ""
