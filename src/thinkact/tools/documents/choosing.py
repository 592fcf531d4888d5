"""Which passages a search shows: the best matches, and those that they lead to."""

from pathlib import PurePosixPath

from thinkact.tools.documents.index import Found, Index, Match
from thinkact.tools.prose import query_terms, terms

PASSAGES_SHOWN = 3
_CANDIDATES = 300
# A passage that scores less than this share of the best one is noise.
_WEAKEST = 0.4
# What a passage gains, as a share of the best score, if the query or the best passage names it.
_NAMED = 0.3
_LINKED = 0.5


def passages_for(index: Index, query: str) -> Found:
    """A question often has two halves, and the passages that match best all cover the same one."""
    wanted = query_terms(query)
    matches = index.best(wanted, _CANDIDATES)
    if not matches:
        return []
    top, asked = matches[0].score, _spaced(query)
    scores = {each: each.score / top + _NAMED * _is_named(each, asked) for each in matches}
    first = max(scores, key=scores.__getitem__)
    covered, told = set(terms(f"{first.name} {first.text}")), _spaced(first.text)
    if rest := [each for each in wanted if each not in covered]:
        for each in index.best(rest, _CANDIDATES):
            scores[each] = scores.get(each, 0) + each.score / top
    for each in scores:
        if _title(each) != _title(first) and not _is_named(each, asked) and _is_named(each, told):
            scores[each] += _LINKED
    del scores[first]
    others = sorted((m for m in scores if scores[m] >= _WEAKEST), key=lambda m: -scores[m])
    return [each.cited for each in (first, *others[: PASSAGES_SHOWN - 1])]


def _is_named(match: Match, spaced: str) -> bool:
    return bool(title := _title(match).strip()) and f" {title} " in spaced


def _title(match: Match) -> str:
    """Without what stands in brackets, which a text that mentions it leaves out."""
    return _spaced(PurePosixPath(match.name).stem.partition(" (")[0])


def _spaced(text: str) -> str:
    return f" {' '.join(terms(text))} "
