"""Choosing the memories that the model is shown, and quoting them."""

import json
from collections.abc import Sequence

from thinkact.words import relevance

BUDGET_CHARS = 2000
"""Of all the quoted memories in one prompt."""
_QUERY_CHARS = 5000
_EARLIER_WEIGHT = 0.5


def quoted(text: str) -> str:
    """A list's item. As a JSON string, no text can end it and pass for more of the prompt."""
    return f"- {json.dumps(text, ensure_ascii=False)}"


def recall(newest_first: Sequence[str], requests: Sequence[str]) -> list[str]:
    """All the memories if they fit the budget, the oldest first. Else those that matter most.

    These share words with the latest of the thread's `requests`, or with an earlier one, since a
    follow-up may name nothing. The newest fill what room is left.
    """
    sizes = [len(quoted(text)) + 1 for text in newest_first]
    ranked = list(range(len(sizes)))
    if sum(sizes) > BUDGET_CHARS:
        latest = _scores("".join(requests[-1:]), newest_first)
        earlier = _scores("\n".join(requests[:-1]), newest_first)
        ranked.sort(key=lambda at: latest[at] + _EARLIER_WEIGHT * earlier[at], reverse=True)
    chosen, room = [], BUDGET_CHARS
    for position in ranked:
        if sizes[position] <= room:
            chosen.append(position)
            room -= sizes[position]
    return [newest_first[position] for position in sorted(chosen, reverse=True)]


def _scores(query: str, texts: Sequence[str]) -> list[float]:
    """As shares of the best one."""
    scores = relevance(_ends_of(query), texts) if query else [0.0] * len(texts)
    best = max(scores) or 1
    return [score / best for score in scores]


def _ends_of(text: str) -> str:
    """A question stands before a long pasted text, or after it."""
    half = _QUERY_CHARS // 2
    return text if len(text) <= _QUERY_CHARS else f"{text[:half]}\n{text[-half:]}"
