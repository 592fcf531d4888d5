"""Converting a message or the tools to a client's format once, and not again at every step."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from thinkact.context import current_context

T = TypeVar("T")


@dataclass
class _LastRequest:
    items: list[Any] = field(default_factory=list)
    """Held, so that no other object gets one of their ids."""
    converted: dict[int, Any] = field(default_factory=dict)
    """By the id of the item."""


def converted_once(
    format_key: Hashable,
    convert: Callable[[Sequence[T]], list[Any]],
    items: Sequence[T],
) -> list[Any]:
    """The result of `convert(items)`. Items of the run's last request are not converted again.

    Items are known by identity, so none may be changed in place. `FitContextWindow` drops the
    cache when one of the thread's messages is.
    """
    if (prompt_info := current_context().prompt_info) is None:
        return convert(items)
    with prompt_info.cache.using(format_key, _LastRequest) as last:
        known, ids = last.converted, list(map(id, items))
        new = [item for key, item in zip(ids, items, strict=True) if key not in known]
        known.update(zip(map(id, new), convert(new), strict=True))
        converted = list(map(known.__getitem__, ids))
        last.items, last.converted = list(items), dict(zip(ids, converted, strict=True))
        return converted
