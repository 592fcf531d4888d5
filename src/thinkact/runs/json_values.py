"""Turning what a user's graph holds into JSON values."""

from typing import Any

from pydantic_core import to_jsonable_python


def as_json_value(value: Any) -> Any:
    """Models and dataclasses become objects, bytes become base64, and the unknown its text."""
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")
