"""What the search tools share: queries, sentences and keywords in English, Russian and Chinese."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from langchain_core.tools import ToolException

from thinkact.words import index_terms, key_terms, normalize

_MAX_SENTENCE_CHARS = 500
MAX_QUERY_CHARS = 1000
_MATCHES_PER_PAGE = 4

_SENTENCE_END = re.compile(
    r"(?<=[.!?…])(?<!\b\w\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs|ул|им)\.)(?<!\bMrs\.)"
    r"[\"'»”)]*\s+(?![\sa-zа-яё])"
    r"|[。！？][”」）]*\s*"
    r"|\n\s*\n|\|\s*\n|\n(?=[ \t]*(?:[-*•|#]|\d+[.)] ))|(?m:^#{1,6} .*\n+)"
)
# A longer row is a frame round prose.
TABLE = re.compile(r"((?:^.{1,2000}\|[ \t]*(?:\n|\Z)){2,})", re.MULTILINE)


class Passage(NamedTuple):
    document: str
    page: int | None
    text: str

    @property
    def citation(self) -> str:
        return f"[{self.document}, page {self.page}]" if self.page else f"[{self.document}]"


def guess_language(text: str) -> str:
    """Guess the language's code from the script alone."""
    scripts = {"ja": "[\u3040-\u30ff]", "zh": "[\u4e00-\u9fff]", "ru": "[а-яА-Я]"}
    return next((code for code, letters in scripts.items() if re.search(letters, text)), "en")


def clean_query(text: str, what: str) -> str:
    if not 0 < len(text.strip()) <= 300:
        raise ToolException(f"give {what}, in 1 to 300 characters.")
    return " ".join(text.split())


def query_terms(query: str) -> list[str]:
    if len(query) > MAX_QUERY_CHARS:
        raise ToolException(f"that is over {MAX_QUERY_CHARS} characters. Give a few words.")
    if not (terms := key_terms(query) or list(dict.fromkeys(index_terms(query)))):
        raise ToolException("give a word to look for.")
    return terms


def split_sentences(text: str) -> Iterator[str]:
    """Yield each sentence with the white space after it, so that they join up to `text` again."""
    start = 0
    for end in (*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)):
        while end - start > _MAX_SENTENCE_CHARS:
            limit = start + _MAX_SENTENCE_CHARS
            gaps = (text.rfind(gap, start + _MAX_SENTENCE_CHARS // 2, limit) for gap in "\n ，")
            cut = next((gap + 1 for gap in gaps if gap > 0), limit)
            yield text[start:cut]
            start = cut
        if end > start:
            yield text[start:end]
        start = end


def split_table(table: str) -> tuple[str, list[str]]:
    """Split a match of TABLE into its header and its rows, without Markdown's ruled line."""
    header, *rows = table.removesuffix("\n").split("\n")
    return f"{header}\n", [f"{row}\n" for row in rows if not re.fullmatch(r"[ |:]*---[-|: ]*", row)]


def _sentences_and_rows(text: str) -> Iterator[str]:
    """Yield each on one line. A table's row comes under its header."""
    for at, part in enumerate(TABLE.split(text)):
        header, pieces = split_table(part) if at % 2 else ("", split_sentences(part))
        for piece in pieces:
            yield f"{' '.join(header.split())}\n{' '.join(piece.split())}".strip()


def look_up(keyword: str, passages: Sequence[Passage], page: int) -> tuple[str, list[Passage]]:
    """Return a page of the sentences that hold `keyword`: as text ("" for none), and as data."""
    terms, phrase = set(query_terms(keyword)), normalize(keyword)
    sentences = [
        passage._replace(text=text)
        for passage in passages
        for text in _sentences_and_rows(passage.text)
    ]
    matches = [sentence for sentence in sentences if terms.issubset(index_terms(sentence.text))]
    matches = matches or [sentence for sentence in sentences if phrase in normalize(sentence.text)]
    pages = math.ceil(len(matches) / _MATCHES_PER_PAGE)
    if matches and not 1 <= page <= pages:
        raise ToolException(f"the matches' pages go from 1 to {pages}.")
    end = page * _MATCHES_PER_PAGE
    shown = matches[end - _MATCHES_PER_PAGE : end]
    lines = [f"{sentence.citation} {sentence.text}" for sentence in shown]
    if shown and page < pages:
        lines.append(f"({len(matches) - end:,} more. Next: page={page + 1}.)")
    return "\n".join(lines), shown
