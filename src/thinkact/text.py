"""Keeping text harmless: in a request, a database, a terminal or a message."""

import json
import re
import unicodedata
from collections.abc import Callable
from difflib import get_close_matches
from itertools import count
from typing import Any

from thinkact.errors import ThinkactError

_UNSENDABLE = re.compile("[\x00\ud800-\udfff]")
_TERMINAL_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:]*):[^\s]*@")
_SECRET_NAME = re.compile(
    r"(?i)((api|access|secret|private)[-_]?key|token|secret|password|credentials|authorization)$"
)
_NAMED_SECRET = re.compile(
    r"(?i)((?<=[?&])(?:[\w-]*(?:key|token|secret|password)|sig|signature)"
    r"|\b(?:api[-_]?key|(?:ssl)?password|pwd|secret|token))=[^&;\s]+"
)


def in_strings(value: Any, change: Callable[[str], str], *, keys: bool = True) -> Any:
    """`value` with `change` made to every string in it."""
    if isinstance(value, dict):
        return {
            in_strings(key, change) if keys else key: in_strings(item, change, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [in_strings(item, change, keys=keys) for item in value]
    return change(value) if isinstance(value, str) else value


def sendable(value: Any) -> Any:
    """Replace NUL and lone surrogates, which providers refuse, in every string of `value`."""
    return in_strings(value, _sendable_text)


def _sendable_text(text: str) -> str:
    return text if text.isascii() and "\0" not in text else _UNSENDABLE.sub("\ufffd", text)


def tool_name(text: str) -> str:
    """Turn text into a tool's name that every provider accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64] or "unnamed"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _TERMINAL_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def printable_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _TERMINAL_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def without_secrets(text: str) -> str:
    """Mask what looks like a password or a key in another program's error.

    It is a guess, so it is not for text that is used again. For a URL, see `urls.py`.
    """
    return _NAMED_SECRET.sub(r"\1=***", _URL_PASSWORD.sub(r"\1:***@", text))


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 400) -> str:
    return shorten(" ".join(text[: limit * 4].split()), limit)


def comparable(text: str) -> str:
    """Strip an answer's case, articles and punctuation. Numbers keep their sign and point."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", unicodedata.normalize("NFKC", text).casefold())
    words = re.findall(r"(?:(?<!\w)-)?\d+\.\d+|(?<!\w)-\d+|[^\W_]+", plain)
    return " ".join([word for word in words if word not in ("a", "an", "the")] or words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def free_name(stem: str, suffix: str, is_taken: Callable[[str], bool], form: str = "-{}") -> str:
    """A file's own name, or else the first free one with a number from 2 on, in this `form`."""
    names = (stem + (form.format(number) if number > 1 else "") + suffix for number in count(1))
    return next(name for name in names if not is_taken(name))


def suggest(name: str, names: list[str]) -> str:
    nearest = get_close_matches(name[:100], names, n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""


def explain(error: BaseException) -> str:
    """An error as one line for a person."""
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, ThinkactError):
        return str(error)
    line = one_line(without_secrets(f"{type(error).__name__}: {error}"))
    return f"{line} (set THINKACT_DEBUG=1 for the traceback)"
