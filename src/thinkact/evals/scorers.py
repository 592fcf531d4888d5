"""Whether an answer is right."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any

from thinkact.errors import SetupError
from thinkact.evals.cases import Case
from thinkact.runs.build import load_named
from thinkact.runs.settings import Settings
from thinkact.text import comparable, one_line
from thinkact.tools.sql.catalog import QueryFailed, Source

ScoreFunction = Callable[[str, Any], Any]
"""Takes the answer and the expected one, and returns a number or a bool."""

PASS_MARK = 0.5
_NUMBER = re.compile(
    r"(?:(?<!\w)-)?(?<![\d.])(?:\d{1,3}(?:[,\u00a0\u202f]\d{3})+(?!\d)|\d+)(?:\.\d+)?", re.ASCII
)
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_MAX_ROWS = 10_000
_QUERY_SECONDS = 30


def _words(text: object) -> list[str]:
    return _WORD.findall(comparable(str(text)))


def exact(answer: str, expected: object) -> float:
    return _words(answer) == _words(expected) if _words(expected) else answer.strip() == expected


def contains(answer: str, expected: object) -> float:
    if not _words(expected):
        return str(expected) in answer
    if re.fullmatch("0|[1-9][0-9]*", str(expected)) and number(answer, expected):
        return True
    return f" {' '.join(_words(expected))} " in f" {' '.join(_words(answer))} "


def f1(answer: str, expected: object) -> float:
    actual, wanted = Counter(_words(answer)), Counter(_words(expected))
    return 2 * (actual & wanted).total() / ((actual.total() + wanted.total()) or 1)


def number(answer: str, expected: object) -> float:
    """Look for the number in the answer: exactly if it is whole, or else to its decimal places."""
    wanted = _numbers(expected)[0]
    places = wanted.as_tuple().exponent
    tolerance = Decimal(5).scaleb(int(places) - 1) if wanted != wanted.to_integral_value() else 0
    return any(abs(found - wanted) <= tolerance for found in _numbers(answer))


def _numbers(value: object) -> list[Decimal]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [decimal] if (decimal := Decimal(str(value))).is_finite() else []
    found = _NUMBER.findall(str(value).replace("−", "-"))
    return [Decimal(re.sub(r"[^\d.-]", "", text)) for text in found]


_TEXT_SCORERS = {"exact": exact, "contains": contains, "f1": f1, "number": number}


@dataclass
class Scorer:
    settings: Settings
    default: str | ScoreFunction | None
    _custom: dict[str, ScoreFunction] = field(default_factory=dict)

    def check(self, case: Case) -> None:
        """Raise now what `score` would raise after the model has been paid for."""
        self.score(case, "", [], is_trial=True)

    def score(
        self, case: Case, answer: str, calls: Sequence[dict[str, Any]], *, is_trial: bool = False
    ) -> float:
        name = case.scorer or self.default
        if callable(name):
            label = getattr(name, "__name__", "function")
            return 0 if is_trial else _custom_score(name, label, answer, case)
        if name and ":" in name:
            scorer = self._custom[name] = self._custom.get(name) or load_named(name, "--scorer")
            return 0 if is_trial else _custom_score(scorer, name, answer, case)
        if name not in (None, "sql", *_TEXT_SCORERS):
            known = ", ".join((*_TEXT_SCORERS, "sql"))
            raise SetupError(f"Unknown scorer {name!r}. Use one of {known}, or FILE.py:name.")
        if case.answer in (None, "", []):
            return 1
        wanted = case.answer if isinstance(case.answer, list) else [case.answer]
        return max(self._score_against(one, name, case, answer, calls) for one in wanted)

    def _score_against(
        self, wanted: Any, name: str | None, case: Case, answer: str, calls: Sequence[Any]
    ) -> float:
        if name == "sql":
            return self._same_rows(case, str(wanted), calls)
        name = name or ("number" if _NUMBER.fullmatch(str(wanted)) else "contains")
        if name == "number" and len(_numbers(wanted)) != 1:
            raise SetupError(f"Case {case.id}: the answer {wanted!r} is not one number.")
        return float(_TEXT_SCORERS[name](answer, wanted))

    def _same_rows(self, case: Case, query: str, calls: Sequence[Any]) -> bool:
        """Compare with the agent's last query that worked. Order counts if `query` sorts."""
        import sqlglot

        try:
            wanted = self._rows(query)
            is_sorted = sqlglot.parse_one(query, self._source.dialect).args.get("order")
        except (QueryFailed, sqlglot.errors.SqlglotError) as error:
            raise SetupError(f"Case {case.id}: its query fails: {one_line(str(error))}") from None
        queries = [c for c in calls if (c["tool"], c["status"]) == ("run_sql", "success")]
        try:
            found = self._rows(queries[-1]["arguments"]["query"]) if queries else None
        except QueryFailed:
            return False
        return found == wanted or (not is_sorted and Counter(found) == Counter(wanted) != Counter())

    def _rows(self, query: str) -> list[tuple[str, ...]]:
        result = self._source.read(query, _MAX_ROWS, _QUERY_SECONDS)
        if result.total > _MAX_ROWS:
            raise QueryFailed(f"it gives more than {_MAX_ROWS:,} rows")
        # The columns may come in any order.
        return [tuple(sorted(map(_cell, row))) for row in result.rows]

    @cached_property
    def _source(self) -> Source:
        from thinkact.tools.sql.sources import open_sources

        settings = self.settings
        if not settings.data:
            raise SetupError("The scorer sql needs the database. Give it with --data.")
        return open_sources(settings.data, settings.file_options)[0]


def _cell(value: Any) -> str:
    is_number = isinstance(value, Number)
    return f"{float(value):.12g}" if is_number else repr(value)


def _custom_score(scorer: ScoreFunction, name: str, answer: str, case: Case) -> float:
    try:
        return float(scorer(answer, case.answer))
    except Exception as error:
        raise SetupError(
            f"The scorer {name} failed on case {case.id}: {type(error).__name__}: {error}. "
            "It takes the answer and the expected one, and returns a number or a bool."
        ) from error
