"""Which items and namespaces of the store a search means."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from langgraph.store.base import MatchCondition, get_text_at_path

_Comparison = Callable[[Any, Any], bool]

_EQUALITIES: dict[str, _Comparison] = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS: dict[str, _Comparison] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def fits_filter(value: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether `value` has each field of a search's `filter`. It may have others too."""
    return all(_fits(value.get(name), part) for name, part in wanted.items())


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and any(str(name).startswith("$") for name in wanted):
        return all(_compare(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(value, dict) and fits_filter(value, wanted)
    if isinstance(wanted, list | tuple):
        is_as_long = isinstance(value, list | tuple) and len(value) == len(wanted)
        return is_as_long and all(map(_fits, value, wanted))
    return bool(value == wanted)


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name in _EQUALITIES:
        return _EQUALITIES[name](value, operand)
    if name not in _ORDERINGS:
        known = ", ".join([*_EQUALITIES, *_ORDERINGS])
        raise ValueError(f"Unsupported operator: {name}. Use one of {known}.")
    limit = float(operand)
    try:
        return _ORDERINGS[name](float(value), limit)
    except (TypeError, ValueError):
        return False  # One item without the number must not fail the whole search.


def fits_path(namespace: Sequence[str], condition: MatchCondition) -> bool:
    """Whether a namespace begins or ends with a path, in which * stands for any one label."""
    kind, path = condition
    if kind not in ("prefix", "suffix"):
        raise ValueError(f"Unsupported match type: {kind}. Use prefix or suffix.")
    if len(namespace) < len(path):
        return False
    labels = namespace if kind == "prefix" else namespace[len(namespace) - len(path) :]
    return all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))


def searched_text(value: dict[str, Any], paths: Literal[False] | list[str] | None) -> str:
    """What a query is compared with: the fields that `put` named as its `index`, or else all."""
    if paths is None:
        return "\n".join(_leaves(value))
    return "\n".join(text for path in paths or () for text in get_text_at_path(value, path))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif isinstance(value, str | int | float):
        yield str(value)
