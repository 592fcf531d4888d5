"""Showing a long text one page at a time."""

from typing import TextIO

from langchain_core.tools import ToolException

from thinkact.context import current_context

_PAGE_CHARS = 3000
_PROGRAM_PAGE_CHARS = 5_000_000
_MAX_OVERRUN_CHARS = 300


def read_page(text: TextIO, wanted: int) -> tuple[str, bool]:
    """Read no further than page `wanted`. Return it ("" for no text), and whether more follows."""
    number, size = 0, _PROGRAM_PAGE_CHARS if current_context().inner_call else _PAGE_CHARS
    # On to the end of the line, so that a number or a row is seldom cut in two.
    while page := text.read(size) + text.readline(_MAX_OVERRUN_CHARS):
        number += 1
        if number == wanted:
            if text.read(1):
                return f"{page}\n[Page {number}. There is more: page={number + 1}.]", True
            return page if number == 1 else f"{page}\n[Page {number}, the last.]", False
    if number:
        raise ToolException(f"the pages go from 1 to {number}.")
    return "", False
