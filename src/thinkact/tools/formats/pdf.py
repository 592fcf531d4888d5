"""The text of each page of a PDF."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import pypdfium2

from thinkact.tools.extract import Unreadable
from thinkact.tools.formats import pdf_aligned
from thinkact.tools.formats.pdf_page import LINE_HYPHEN, Page
from thinkact.tools.formats.pdf_ruled import ruled_tables
from thinkact.tools.formats.tables import Cell, is_amount, table_text

_MARGIN_LINES = 3
_CELL_BORDER = re.compile(r"(?<!\\)\|")


def pdf_pages(data: bytes) -> list[str]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Unreadable("needs a password") from None
        raise
    pages: list[list[str]] = [[]]
    with closing(document):
        for page in document:
            with closing(page):
                blocks = [_text(block) for block in _blocks(Page(page))]
            pages.append(_with_header_carried_over(blocks, pages[-1]))
    return [_undo_typesetting("\n".join(blocks)).strip() for blocks in pages[1:]]


def _blocks(page: Page) -> Iterator[str | list[Cell]]:
    """Yield the lines and the tables. A ruled table stands where its first word is drawn."""
    tables = list(ruled_tables(page.words, page.lines()))
    table_of = {index: at for at, (inside, _) in enumerate(tables) for index in inside}
    seen = set()
    for at, run in groupby(enumerate(page.words), lambda item: table_of.get(item[0])):
        if at is None:
            yield from pdf_aligned.blocks([word for _, word in run])
        elif at not in seen:
            seen.add(at)
            yield tables[at][1]


def _text(block: str | list[Cell]) -> str:
    if isinstance(block, str):
        return block
    for cell in block:
        cell.text = _undo_typesetting(cell.text)
    return f"\n{table_text(block)}\n"


def _with_header_carried_over(blocks: list[str], before: list[str]) -> list[str]:
    """Give a table that runs on from the page before that page's header, if it has none."""
    ending = [block for block in before[-_MARGIN_LINES:] if block.startswith("\n| ")]
    starting = [at for at, block in enumerate(blocks[:_MARGIN_LINES]) if block.startswith("\n| ")]
    if ending and starting:
        header, first = (block.split("\n")[1] for block in (ending[-1], blocks[starting[0]]))
        names, cells = ([c.strip() for c in _CELL_BORDER.split(row)] for row in (header, first))
        lacks_header = any(map(is_amount, cells)) and not any(map(is_amount, names))
        if lacks_header and len(names) == len(cells):
            blocks[starting[0]] = f"\n{header}{blocks[starting[0]]}"
    return blocks


def _undo_typesetting(text: str) -> str:
    """Undo ligatures, the radicals that some fonts give for characters, and hyphenation."""
    # A character beyond the first 65,536 comes in two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = re.sub("[ﬀ-ﬆ⼀-⿕]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = text.replace(LINE_HYPHEN, "-")
    return re.sub(r"(?<=[a-zа-яё])[-\u00ad] ?\n(?=[a-zа-яё])", "", text)
