"""Finding addresses, URLs and figures in text, and telling whether a text holds a value whole."""

import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

# Chinese and Japanese put no space between a word and the address that follows it.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_SEPARATORS = r"\s\"`“”‘’«»„()<>\[\]{},;|*\u3001-\u3011（），：；！？"
_LETTER = rf"[^\W{_UNSPACED}]"
_ADDRESS = rf"(?<!{_LETTER}){_LETTER}(?:{_LETTER}|[.+'%!=-]){{0,63}}@(?:{_LETTER}|[.-])*{_LETTER}"
_URL = rf"(?i:https?)://[^{_SEPARATORS}]*[^{_SEPARATORS}.:!?']"
_MENTION = re.compile(f"{_URL}|{_ADDRESS}")
_BARE_ADDRESS = rf"[^{_SEPARATORS}@:\\]+@[^{_SEPARATORS}@:\\]+"
_RECIPIENT = re.compile(rf'(?:[\w .\'-]*|"[\w .\'-]*" *)<({_BARE_ADDRESS})>|({_BARE_ADDRESS})')
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

_SPACED_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f]\d{3}(?!\d))+(?:[.,]\d+)?"
_FIGURE = re.compile(rf"{_SPACED_NUMBER}|[A-Za-z\d]+(?:(?:-|(?<=\d)[.,:/](?=\d))[A-Za-z\d]+)*")
_LIST_NUMBER = re.compile(r"(?m)^ *\d{1,3}[.)] (?=\S)")
_UNIT = re.compile(r"(?<=\d)[a-z]{1,3}$")
# How a number can be written, with its thousands separator and its decimal mark.
_NOTATIONS = (
    (re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?"), ",", "."),
    (re.compile(r"(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+)?"), ".", ","),
)
_MAX_FIGURE_CHARS = 40


@dataclass(frozen=True)
class Figure:
    """A number, or a date, a time or a code with a digit in it."""

    text: str
    numbers: tuple[Decimal, ...]
    """What it can mean, without a sign: 1,200 has two readings, and a date has none."""

    @property
    def keys(self) -> tuple[Decimal | str, ...]:
        return self.numbers or (self.text.lower(),)


def mentions_in(text: str) -> list[str]:
    """The addresses and URLs in a text."""
    return _MENTION.findall(text) if "@" in text or "://" in text else []


def is_address_or_url(text: str) -> bool:
    return bool(_MENTION.fullmatch(text.strip()))


def recipients_in(text: str) -> list[str] | None:
    """The addresses in a list such as "a@x, Bo <b@y>". None if there is anything else in it."""
    parts = [part.strip() for part in re.split("[,;，；]", text) if part.strip()]
    matches = [match for part in parts if (match := _RECIPIENT.fullmatch(part))]
    return [match[1] or match[2] for match in matches] if len(matches) == len(parts) else None


def figures_in(text: str) -> Iterator[Figure]:
    """The figures in a text, apart from those in addresses and URLs, and a list's numbering."""
    for found in _FIGURE.findall(_MENTION.sub(" ", _LIST_NUMBER.sub("", text))):
        if len(found) <= _MAX_FIGURE_CHARS and re.search(r"\d", found):
            digits = _UNIT.sub("", "".join(found.split()))
            numbers = (
                Decimal(digits.replace(separator, "").replace(mark, "."))
                for notation, separator, mark in _NOTATIONS
                if notation.fullmatch(digits)
            )
            yield Figure(found, tuple(dict.fromkeys(numbers)))


def ascii_lower(text: str) -> str:
    """`lower` would also turn look-alikes, such as the Kelvin sign, into ASCII letters."""
    return text.translate(_ASCII_LOWER)


def holds_whole(text: str, value: str) -> bool:
    """Whether `value` stands in `text` by itself, and not as part of a longer word or address."""
    if value not in text:
        return False
    before, after = _boundaries(value[0].isascii() and value[0].isalnum(), value[-1].isascii())
    start = -1
    while (start := text.find(value, start + 1)) >= 0:
        if before.search(text, max(start - 2, 0), start) and after.match(text, start + len(value)):
            return True
    return False


@cache
def _boundaries(starts_in_ascii: bool, ends_in_ascii: bool) -> tuple[re.Pattern[str], ...]:
    """What may stand before and after a value. These take too long to compile for each value."""
    before = rf"(?:^|[{_SEPARATORS}:{_UNSPACED if starts_in_ascii else ''}])'?\Z"
    after = f"[.:!?'…]*(?:$|[{_SEPARATORS}])"
    return re.compile(before), re.compile(f"{after}|[{_UNSPACED}]" if ends_in_ascii else after)


def holds_in_quotes(text: str, value: str) -> bool:
    return bool(re.search(f"[\"'`“‘«„]{re.escape(value)}[\"'`”’»“]", text))


def skeleton(text: str) -> str:
    """Only the letters and digits, which survive the quoting and tidying of an echo."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
