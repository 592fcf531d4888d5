"""Applying today's restrictions to a thread whose settings were stored earlier."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from thinkact.errors import SetupError

log = logging.getLogger("thinkact")


def names_in(values: list[str]) -> list[str]:
    """The names in a setting that can be repeated, and can hold several with commas between."""
    return " ".join(values).replace(",", " ").split()


def _lower_limit(stored: float | None, today: float) -> float:
    return today if stored is None else min(stored, today)


def _on_in_both(stored: bool, today: bool) -> bool:
    return stored and today


def _in_both(stored: list[str], today: list[str]) -> list[str]:
    return [name for name in stored if name in today]


def _tools_in_both(stored: list[str], today: list[str]) -> list[str] | None:
    if not (stored and today):
        return stored or today  # An empty list allows every tool.
    common = _in_both(names_in(stored), names_in(today))
    return stored if common == names_in(stored) else common or None


def _recipients_in_both(stored: list[str], today: list[str]) -> list[str] | None:
    if not (stored and today):
        return stored or today  # An empty list allows everyone.
    from thinkact.tools.mail import is_allowed, parse_allowlist  # Slow to import.

    lists = parse_allowlist(stored), parse_allowlist(today)
    common = {
        entry
        for entry in lists[0] | lists[1]
        if all(is_allowed(entry, allowlist) for allowlist in lists)
    }
    return stored if common == lists[0] else sorted(common) or None


# Each gives what both values allow, or None if that is nothing and the setting cannot say so.
_STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    "allow_recipient": _recipients_in_both,
    "only": _tools_in_both,
    "trust_mcp": _in_both,
    "write_data": _on_in_both,
    "web": _on_in_both,
    "code": _on_in_both,
    "memory": _on_in_both,
    "max_steps": _lower_limit,
    "max_tokens": _lower_limit,
    "max_cost": _lower_limit,
    "max_seconds": _lower_limit,
    "reply_tokens": _lower_limit,
}
RESTRICTIONS = frozenset(_STRICTER)


def tightened(stored: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a thread that must change, given the RESTRICTIONS that are stated today."""
    changes = {}
    for name, stated in today.items():
        flag = "--" + name.replace("_", "-")
        value = _STRICTER[name](stored[name], stated)
        if value is None:
            raise SetupError(
                f"The thread's {name} is {stored[name]}, and today's settings say {stated}. "
                f"They have nothing in common, so choose with {flag}."
            )
        if value != stored[name]:
            log.warning("Today's settings restrict the thread: %s is now %s.", name, value)
            changes[name] = value
    return changes
