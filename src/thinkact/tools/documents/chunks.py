"""Splitting a document's text into the chunks that are indexed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from thinkact.text import one_line, sendable
from thinkact.tools.text_search import TABLE, split_sentences, split_table

_CHUNK_CHARS = 500
_HEADING = re.compile(r"^(?=#{1,6} )", re.MULTILINE)


class Chunk(NamedTuple):
    text: str
    heading: str = ""
    page: int | None = None


def split_by_heading(text: str, page: int | None = None) -> Iterator[Chunk]:
    above = ""
    for section in _HEADING.split(text):
        first, _, body = section.partition("\n")
        heading = first.lstrip("# ") if _HEADING.match(first) else ""
        if heading and not body.strip() and len(above) < _CHUNK_CHARS:
            above += section  # A heading alone answers nothing, so it goes with the next.
            continue
        for piece in _split(above + section):
            yield Chunk(piece, one_line(heading, 200), page)
        above = ""
    yield from (Chunk(piece, page=page) for piece in _split(above))


def _split(text: str) -> Iterator[str]:
    piece = ""
    for sentence in _sentences_and_tables(sendable(text)):
        is_full = len(piece) + len(sentence) > _CHUNK_CHARS
        ends_paragraph = piece.endswith("\n\n") and len(piece) > _CHUNK_CHARS // 2
        # A heading or a caption says what the table under it is about.
        introduces = sentence.rstrip().endswith("|") and len(piece) < _CHUNK_CHARS // 3
        if piece.strip() and (is_full or ends_paragraph) and not introduces:
            yield piece.strip()
            piece = ""
        piece += sentence
    if piece.strip():
        yield piece.strip()


def _sentences_and_tables(text: str) -> Iterator[str]:
    for at, part in enumerate(TABLE.split(text)):
        yield from _table_pieces(part) if at % 2 else split_sentences(part)


def _table_pieces(table: str) -> Iterator[str]:
    """Cut a table between its rows, and begin each piece with the header."""
    header, rows = split_table(table)
    piece = ""
    for row in rows:
        if piece and len(piece) + len(row) > max(_CHUNK_CHARS - len(header), len(header)):
            yield header + piece
            piece = ""
        piece += row
    yield header + piece
