"""Comparing texts by their words, in English, Russian and Chinese."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

# Scripts that put no spaces between words: Han and kana.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002fa1f"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_GAP = re.compile(rf"(?<=[{_UNSPACED}])(?:[ \t]|[ \t]?\n)(?=[{_UNSPACED}])")
# Accents, stress marks and invisible joiners. The breve of й makes another letter.
_IGNORED = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f\u00ad\u200b-\u200d\u2060\ufeff]")
_STOP_WORD_LIST = """
a about an and are as at be by can did do does for from how i in is it many me much my of on or our
s that the this to was we were what when where which who why with you
а в во где для до за и из к как какая какие какой когда кто ли мне на о об от по с сколько у что это
的 了 是 在 吗 呢 和 有 什 么 哪 多 少 谁 我 什么 多少
"""
_STOP_WORDS = frozenset(_STOP_WORD_LIST.split())


def normalize(text: str) -> str:
    """Remove the differences that a reader overlooks: case, accents, width and spacing."""
    if text.isascii():
        return " ".join(text.lower().split())
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(_GAP.sub("", unicodedata.normalize("NFC", bare)).split())


def index_terms(text: str) -> list[str]:
    """Split `text` into search terms: word stems, and Chinese characters alone and in pairs."""
    return _stems(_words(text))


def key_terms(text: str) -> list[str]:
    """The distinct terms of `text`, without those of words such as "the"."""
    return list(dict.fromkeys(_stems([word for word in _words(text) if word not in _STOP_WORDS])))


def relevance(query: str, texts: Iterable[str]) -> list[float]:
    """For each text, the share of the query's terms that it has. A rare term counts for more."""
    wanted = set(key_terms(query) or index_terms(query))
    shared = [wanted.intersection(index_terms(text)) for text in texts]
    counts = Counter(term for terms in shared for term in terms)
    weights = {term: math.log(1 + len(shared) / (counts[term] or 1)) for term in wanted}
    total = math.fsum(weights.values()) or 1
    return [math.fsum(weights[term] for term in terms) / total for terms in shared]


def _words(text: str) -> list[str]:
    words: list[str] = []
    for match in _WORD.finditer(normalize(text)):
        words += [*match[1], *map("".join, pairwise(match[1]))] if match[1] else [match[0]]
    return words


def _stems(words: list[str]) -> list[str]:
    from Stemmer import Stemmer

    # Each leaves the other's alphabet alone. Made anew, since threads cannot share one.
    stems: list[str] = Stemmer("russian", 0).stemWords(Stemmer("english", 0).stemWords(words))
    return stems
