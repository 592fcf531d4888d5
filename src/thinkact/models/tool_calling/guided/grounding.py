"""The values in a call or an answer that neither the user nor a tool has given."""

import re
from collections.abc import Sequence
from decimal import Decimal

from langchain_core.messages import AIMessage, BaseMessage

from thinkact.context import current_context

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?", re.ASCII)
# Smaller ones number a list, or stand for a word of the request.
_LEAST = 10
_BLANK = re.compile(r"\[[^\W\d][^\[\]\n]{1,60}\](?!\()")
_KEY_OR_DAY_FILTER = re.compile(
    r"(?:(?:_|\b)(?i:id)|[a-z]I[Dd])\s*=\s*(?P<id>\d+)\b|=\s*'(?P<date>\d{4}-\d\d-(?P<day>\d\d))'"
)


def as_number(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text, re.ASCII) else None


def numbers_in(text: str) -> list[Decimal]:
    signed = re.findall(rf"(?:(?<![\w)])-)?(?:{_NUMBER.pattern})", text, re.ASCII)
    return list(dict.fromkeys(map(_value, signed)))


def invented_numbers(written: str, messages: Sequence[BaseMessage]) -> list[str]:
    """A number that was given may be rounded."""
    seen = _given(messages)
    # A comma may also part two numbers, or be a decimal mark.
    readings = (seen, seen.replace(",", " "), seen.replace(",", "."), re.sub(r"\s", "", seen))
    given = {_value(number) for text in readings for number in _NUMBER.findall(text)}
    return [
        number
        for number in dict.fromkeys(_NUMBER.findall(written))
        if _value(number) >= _LEAST and not any(_rounds_to(number, known) for known in given)
    ]


def blanks_in(written: str, messages: Sequence[BaseMessage]) -> list[str]:
    """Such as [Full Name], which a model writes for what it does not know."""
    seen = _given(messages)
    return [blank for blank in _BLANK.findall(written) if blank not in seen]


def invented_filter(query: str, messages: Sequence[BaseMessage]) -> str | None:
    """A filter on an id or a day that nobody gave. A model copies those from sample values."""
    said = [_given([m for m in messages if m.type != "system"]), *current_context().memories]
    given = numbers_in(" ".join(said).replace("-", " "))
    for found in _KEY_OR_DAY_FILTER.finditer(query):
        if Decimal(found["id"] or found["day"]) not in given:
            return found["id"] or found["date"]
    return None


def _given(messages: Sequence[BaseMessage]) -> str:
    return " ".join(message.text for message in messages if not isinstance(message, AIMessage))


def _rounds_to(number: str, known: Decimal) -> bool:
    places = len(number.partition(".")[2])
    return abs(known - _value(number)) <= Decimal(5).scaleb(-places - 1)


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
