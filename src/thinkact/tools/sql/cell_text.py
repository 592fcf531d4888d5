"""A database's value as text in a file, with nothing cut or rounded."""

import json
from datetime import timedelta
from decimal import Decimal
from typing import Any


def full_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex().upper()}"
    if isinstance(value, dict | list | tuple):
        return json.dumps(_with_text_keys(value), ensure_ascii=False, default=full_text)
    if isinstance(value, timedelta):
        return _duration(value)
    return str(value)


def _with_text_keys(value: Any) -> Any:
    """A map's keys may be of any type, and those of JSON may not."""
    if isinstance(value, dict):
        return {full_text(key): _with_text_keys(inner) for key, inner in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list | tuple) else value


def _duration(value: timedelta) -> str:
    """As a spreadsheet shows it: 26:30:00."""
    sign, length = "-" if value < timedelta() else "", abs(value)
    hours, seconds = divmod(length // timedelta(seconds=1), 3600)
    fraction = f".{length.microseconds:06}" if length.microseconds else ""
    return f"{sign}{hours:02}:{seconds // 60:02}:{seconds % 60:02}{fraction}"
