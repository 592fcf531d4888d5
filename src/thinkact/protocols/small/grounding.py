"""The values in a call or an answer that neither the user nor a tool has given."""

import re
from collections.abc import Sequence
from decimal import Decimal

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import ToolCall

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?", re.ASCII)
_SAMPLE = re.compile(r"(?<=[ (])'([^'\n]{4,})'(?=,| \*/)")
# Smaller ones number a list, or stand for a word of the request.
_LEAST = 10


def invented_values(
    call: ToolCall, messages: Sequence[BaseMessage], descriptions: str = ""
) -> list[str]:
    """Numbers, and samples copied from a tool's description."""
    written = " ".join(each for each in call["args"].values() if isinstance(each, str))
    seen, samples = _given(messages).casefold(), dict.fromkeys(_SAMPLE.findall(descriptions))
    copied = [each for each in samples if each in written and each.casefold() not in seen]
    return copied + invented_numbers(written, messages)


def invented_numbers(written: str, messages: Sequence[BaseMessage]) -> list[str]:
    """A number that was given may be rounded."""
    seen = _given(messages)
    # A comma may also part two numbers, or be a decimal mark.
    readings = (seen, seen.replace(",", " "), seen.replace(",", "."), re.sub(r"\s", "", seen))
    given = {_value(each) for text in readings for each in _NUMBER.findall(text)}
    return [
        each
        for each in dict.fromkeys(_NUMBER.findall(written))
        if _value(each) >= _LEAST and not any(_rounds_to(each, known) for known in given)
    ]


def _given(messages: Sequence[BaseMessage]) -> str:
    return " ".join(each.text for each in messages if not isinstance(each, AIMessage))


def _rounds_to(number: str, known: Decimal) -> bool:
    places = len(number.partition(".")[2])
    return abs(known - _value(number)) <= Decimal(5).scaleb(-places - 1)


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
