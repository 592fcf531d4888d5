"""Asking a service that may be busy: a few tries, and then a rest."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import monotonic, sleep, time
from typing import Any, TypeVar

import httpx2
from langchain_core.tools import ToolException

from thinkact.text import one_line
from thinkact.tools.web.download import Unreachable, download

T = TypeVar("T")

TOOL_SECONDS = 240
_PAUSES = (1, 3)
_LONGEST_PAUSE = 10
_FIRST_REST = 30
_LONGEST_REST = 600


class Busy(Unreachable):
    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


@dataclass
class Service:
    name: str
    if_forbidden: str = ""
    """What HTTP 403 means here."""
    _outages: int = 0
    _rests_until: float = -math.inf
    _last_problem: str = ""

    def ask(self, attempt: Callable[[], T]) -> T:
        """A model would call again at once, and so prolong a ban. It is turned away instead."""
        pauses = list(_PAUSES)
        while monotonic() >= self._rests_until:
            try:
                answer = attempt()
            except Unreachable as problem:
                asked = problem.retry_after if isinstance(problem, Busy) else 0
                if pauses and asked <= _LONGEST_PAUSE:
                    sleep(max(pauses.pop(0), asked))
                else:
                    rest = min(max(_FIRST_REST << self._outages, asked), _LONGEST_REST)
                    self._rests_until, self._last_problem = monotonic() + rest, str(problem)
                    self._outages += 1
            else:
                self._outages = 0
                return answer
        raise ToolException(
            f"{self.name} is unavailable: {self._last_problem} Do not try again for "
            f"{math.ceil(self._rests_until - monotonic())} s."
        )

    def get(self, url: str, params: dict[str, Any], read: Callable[[Any], T]) -> T:
        """What `read` makes of the JSON at `url`."""
        address = httpx2.URL(url).copy_merge_params(params)
        return self.ask(lambda: self._get(address, read))

    def _get(self, url: httpx2.URL, read: Callable[[Any], T]) -> T:
        got = download(url)
        status = got.response.status_code
        if status == 429 or status >= 500:
            wait = _seconds(got.response.headers.get("Retry-After", ""))
            raise Busy(f"it answered HTTP {status}.", wait)
        if status >= 300:
            why = self.if_forbidden if status == 403 else ""
            with suppress(ValueError, LookupError, TypeError):
                why = one_line(json.loads(got.body)["reason"], 200)
            raise ToolException(f"{self.name} refused with HTTP {status}. {why}".strip())
        try:
            return read(json.loads(got.body))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolException(f"{self.name} gave an answer that cannot be read.") from None


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return 0


def guessed_language(text: str) -> str:
    """A guess from the script alone."""
    scripts = {"ja": "[\u3040-\u30ff]", "zh": "[\u4e00-\u9fff]", "ru": "[а-яА-Я]"}
    return next((code for code, letters in scripts.items() if re.search(letters, text)), "en")


def words(text: str, what: str) -> str:
    if not 0 < len(text.strip()) <= 300:
        raise ToolException(f"give {what}, in 1 to 300 characters.")
    return " ".join(text.split())
