"""Words and sentences in English, Russian and Chinese, and finding a keyword among them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from langchain_core.tools import ToolException

LONGEST_SENTENCE = 500
LONGEST_QUERY = 1000
_MATCHES_A_PAGE = 4

# Scripts that put no spaces between words: Han and kana.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002fa1f"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_GAP = re.compile(rf"(?<=[{_UNSPACED}])(?:[ \t]|[ \t]?\n)(?=[{_UNSPACED}])")
# Accents, stress marks and invisible joiners. The breve of й makes another letter.
_IGNORED = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f\u00ad\u200b-\u200d\u2060\ufeff]")
_SENTENCE_END = re.compile(
    r"(?<=[.!?…])(?<!\b\w\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs|ул|им)\.)(?<!\bMrs\.)"
    r"[\"'»”)]*\s+(?![\sa-zа-яё])"
    r"|[。！？][”」）]*\s*"
    r"|\n\s*\n|\|\s*\n|\n(?=[ \t]*(?:[-*•|#]|\d+[.)] ))|(?m:^#{1,6} .*\n+)"
)
_FILLER_WORDS = """
a about an and are as at be by can did do does for from how i in is it many me much my of on or our
s that the this to was we were what when where which who why with you
а в во где для до за и из к как какая какие какой когда кто ли мне на о об от по с сколько у что это
的 了 是 在 吗 呢 和 有 什 么 哪 多 少 谁 我 什么 多少
"""
_FILLERS = frozenset(_FILLER_WORDS.split())


def folded(text: str) -> str:
    """Without the differences that a reader overlooks: case, accents, width and spacing."""
    if text.isascii():
        return " ".join(text.lower().split())
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(_GAP.sub("", unicodedata.normalize("NFC", bare)).split())


def terms(text: str) -> list[str]:
    """What `text` is found by: the stems of words, and Chinese characters alone and in pairs."""
    return _stems(_words(text))


def query_terms(query: str) -> list[str]:
    if len(query) > LONGEST_QUERY:
        raise ToolException(f"that is over {LONGEST_QUERY} characters. Give a few words.")
    if not (words := _words(query)):
        raise ToolException("give a word to look for.")
    return list(dict.fromkeys(_stems([each for each in words if each not in _FILLERS] or words)))


def _words(text: str) -> list[str]:
    words: list[str] = []
    for found in _WORD.finditer(folded(text)):
        words += [*found[1], *map("".join, pairwise(found[1]))] if found[1] else [found[0]]
    return words


def _stems(words: list[str]) -> list[str]:
    from Stemmer import Stemmer

    # Each leaves the other's alphabet alone. Made anew, since threads cannot share one.
    stems: list[str] = Stemmer("russian", 0).stemWords(Stemmer("english", 0).stemWords(words))
    return stems


def sentences(text: str) -> Iterator[str]:
    """Each with the white space that follows it, so that they join up to `text` again."""
    start = 0
    for end in (*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)):
        while end - start > LONGEST_SENTENCE:
            limit = start + LONGEST_SENTENCE
            gaps = (text.rfind(gap, start + LONGEST_SENTENCE // 2, limit) for gap in "\n ，")
            cut = next((gap + 1 for gap in gaps if gap > 0), limit)
            yield text[start:cut]
            start = cut
        if end > start:
            yield text[start:end]
        start = end


def look_up(keyword: str, passages: Sequence[tuple[str, str]], page: int) -> str | None:
    """A page of the sentences that hold `keyword`, from passages given as (source, text)."""
    wanted, phrase = set(query_terms(keyword)), folded(keyword)
    every = [(source, each) for source, text in passages for each in sentences(text)]
    matches = [each for each in every if wanted.issubset(terms(each[1]))]
    matches = matches or [each for each in every if phrase in folded(each[1])]
    if not matches:
        return None
    pages = -(-len(matches) // _MATCHES_A_PAGE)
    if not 1 <= page <= pages:
        raise ToolException(f"the matches' pages go from 1 to {pages}.")
    end = page * _MATCHES_A_PAGE
    lines = [
        f"[{source}] {' '.join(text.split())}"
        for source, text in matches[end - _MATCHES_A_PAGE : end]
    ]
    if page < pages:
        lines.append(f"({len(matches) - end:,} more. Next: page={page + 1}.)")
    return "\n".join(lines)
