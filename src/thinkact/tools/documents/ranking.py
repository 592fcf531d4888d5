"""Ranking the passages for a search: the best matches, and those that they lead to."""

from pathlib import PurePosixPath

from thinkact.tools.documents.index import Index
from thinkact.tools.text_search import Passage, query_terms
from thinkact.words import index_terms

_MAX_CANDIDATES = 300
# As shares of the best score. A passage below the minimum is noise.
_MIN_SCORE = 0.4
_NAMED_IN_QUERY_BONUS = 0.3
_NAMED_IN_BEST_BONUS = 0.5


def rank_passages(index: Index, query: str) -> list[Passage]:
    """Return the best match, then those that cover what it lacks or whose document it names.

    A question often has two halves, and the passages that match best all cover the same one.
    """
    terms, asked = query_terms(query), _phrase(query)
    if not (matches := index.best_matches(terms, _MAX_CANDIDATES)):
        return []
    _, top_score = matches[0]
    scores = {passage: score / top_score for passage, score in matches}
    for passage in scores:
        if _is_named(passage, asked):
            scores[passage] += _NAMED_IN_QUERY_BONUS
    best = max(scores, key=lambda passage: scores[passage])
    covered, best_text = set(index_terms(f"{best.document} {best.text}")), _phrase(best.text)
    if missing := [term for term in terms if term not in covered]:
        for passage, score in index.best_matches(missing, _MAX_CANDIDATES):
            scores[passage] = scores.get(passage, 0) + score / top_score
    del scores[best]
    for passage in scores:
        is_new = _title(passage) != _title(best) and not _is_named(passage, asked)
        if is_new and _is_named(passage, best_text):
            scores[passage] += _NAMED_IN_BEST_BONUS
    others = [passage for passage, score in scores.items() if score >= _MIN_SCORE]
    return [best, *sorted(others, key=lambda passage: -scores[passage])]


def _is_named(passage: Passage, phrase: str) -> bool:
    return bool(title := _title(passage).strip()) and f" {title} " in phrase


def _title(passage: Passage) -> str:
    """The document's name without a part in brackets, which a mention of it leaves out."""
    return _phrase(PurePosixPath(passage.document).stem.partition(" (")[0])


def _phrase(text: str) -> str:
    """The terms of `text`, each between spaces, so that `in` matches whole terms only."""
    return f" {' '.join(index_terms(text))} "
