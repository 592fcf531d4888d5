"""A thread only grows from step to step, so work on its earlier messages need not be done again."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

T = TypeVar("T")
_EMPTY: dict[type, Any] = {dict: {}, list: []}
_FIELDS = operator.attrgetter("__dict__")


def shared_start(
    old: Sequence[T], new: Sequence[T], is_same: Callable[[T, T], bool] = operator.eq
) -> int:
    """How many items at the start of both are the same."""
    if all(map(is_same, old, new)):
        return min(len(old), len(new))
    return list(map(is_same, old, new)).index(False)


@dataclass
class SeenMessages:
    """Finds what is new in a list of messages. By identity, so none may be changed in place."""

    messages: list[BaseMessage] = field(default_factory=list)

    def advance(self, messages: Sequence[BaseMessage]) -> int:
        """Remember `messages`. Returns how many at the start are unchanged since the last call."""
        kept = self._count_unchanged(messages)
        self.messages[kept:] = messages[kept:]
        return kept

    def _count_unchanged(self, messages: Sequence[BaseMessage]) -> int:
        return shared_start(self.messages, messages, operator.is_)


@dataclass
class MessageSnapshot(SeenMessages):
    """Also compares fields, since nodes and middleware often change a thread's messages."""

    hidden: int = 0
    """Among so many at the start, a reply's or a result's nested metadata is not compared."""
    _fields: list[dict[str, Any]] = field(default_factory=list)

    def advance(self, messages: Sequence[BaseMessage]) -> int:
        kept = super().advance(messages)
        self._fields[kept:] = map(_copy_hidden, map(_FIELDS, messages[kept : self.hidden]))
        self._fields += map(_copy_containers, map(_FIELDS, messages[len(self._fields) :]))
        return kept

    def _count_unchanged(self, messages: Sequence[BaseMessage]) -> int:
        shared = super()._count_unchanged(messages)
        try:
            return shared_start(self._fields, list(map(_FIELDS, islice(messages, shared))))
        except (ValueError, TypeError):
            return 0  # An array or a data frame was replaced, and cannot be compared.


def _copy_containers(value: Any) -> Any:
    """Copy a dict or a list, and those in it."""
    if not value:
        return _EMPTY[type(value)]  # Shared, so that each comparison reads less memory.
    copy = value.copy()
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) in _EMPTY:
            copy[key] = _copy_containers(item)
    return copy


def _copy_hidden(fields: dict[str, Any]) -> Any:
    is_text = fields["type"] in ("ai", "tool") and type(fields["content"]) is str
    return fields.copy() if is_text else _copy_containers(fields)


class StepCache:
    """What one invocation of an agent remembers between its steps."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    @contextmanager
    def using(self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        # Taken out while in use, so that an error or a parallel node cannot leave it wrong.
        value = self._values.pop(key, None) or make()
        yield value
        self._values[key] = value
