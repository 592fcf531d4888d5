"""A tool's schema: checking arguments against it, and mending what is only wrongly wrapped."""

import json
import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import UnknownType
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.json_schema import dereference_refs
from referencing import Registry
from referencing.exceptions import Unresolvable

from thinkact.models.tokens import text_tokens
from thinkact.text import one_line, suggest

_WRAPPER_KEYS = ("arguments", "args", "parameters", "properties", "input", "kwargs")
_MAX_CACHED_TOOLS = 1024
_SOURCE = attrgetter("name", "description", "args_schema", "extras")
# A reference to another document, which is never fetched, or another dialect of JSON Schema or of
# regular expressions. The tool then checks its arguments for itself.
_UNCHECKABLE = (Unresolvable, UnknownType, re.error, AttributeError, TypeError)


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: dict[str, Any]

    @property
    def properties(self) -> dict[str, Any]:
        return dict(self.parameters.get("properties", {}))

    @property
    def required(self) -> list[str]:
        return list(self.parameters.get("required", []))

    def as_function(self, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        parameters = parameters or self.parameters
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @cached_property
    def tokens(self) -> int:
        return text_tokens(json.dumps(self.as_function(), ensure_ascii=False))

    def signature(self) -> str:
        parts = (
            f"{name}{'' if name in self.required else '?'}: {type_name(schema)}"
            for name, schema in self.properties.items()
        )
        return f"{self.name}({', '.join(parts)})"

    def problems(self, arguments: dict[str, Any], *, closed: bool) -> list[str]:
        """What is wrong with `arguments`. A `closed` tool would silently drop unknown ones."""
        found = []
        if closed and not self.parameters.get("additionalProperties"):
            for name in sorted(arguments.keys() - self.properties.keys())[:5]:
                found.append(f"there is no argument {name!r}{suggest(name, list(self.properties))}")
        try:
            for error in islice(self._validator.iter_errors(arguments), 5):
                where = ".".join(map(str, error.absolute_path))
                found.append(one_line(f"{where}: {error.message}" if where else error.message, 200))
        except _UNCHECKABLE:
            pass
        return found

    def mend(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if len(arguments) == 1:
            [(key, inner)] = arguments.items()
            inner = _coerce(inner)
            if key in _WRAPPER_KEYS and key not in self.properties and isinstance(inner, dict):
                unwrapped = self.mend(inner)
                if not self.problems(unwrapped, closed=True):
                    return unwrapped
        return dict(self._mend(arguments, self.parameters))

    def mend_argument(self, name: str, value: Any) -> Any:
        return self._mend(value, self.properties.get(name))

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Fill in the schema's defaults at any depth, as far as the schema then accepts them."""
        return dict(self._with_defaults(arguments, self.parameters))

    def _with_defaults(self, value: Any, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return value
        if options := schema.get("anyOf") or schema.get("oneOf"):
            fitting = [option for option in options if self._fits(value, option)]
            value = self._with_defaults(value, fitting[0]) if len(fitting) == 1 else value
        if isinstance(value, list):
            return [self._with_defaults(item, schema.get("items")) for item in value]
        if not isinstance(value, dict):
            return value
        known = schema.get("properties", {})
        filled = {key: self._with_defaults(item, known.get(key)) for key, item in value.items()}
        for key, field in known.items():
            # A default of null only marks it as optional. Sent, it could clear a stored value.
            if key not in filled and isinstance(field, dict) and field.get("default") is not None:
                fuller = {**filled, key: deepcopy(field["default"])}
                filled = fuller if self._fits(fuller, schema) else filled
        return filled

    @cached_property
    def _validator(self) -> Draft202012Validator:
        return Draft202012Validator(self.parameters, registry=Registry())

    def _fits(self, value: Any, schema: Any) -> bool:
        try:
            return self._validator.evolve(schema=schema).is_valid(value)
        except _UNCHECKABLE:
            return True

    def _mend(self, value: Any, schema: Any) -> Any:
        """`value` in the one shape that fits, or unchanged if there is none or several."""
        if not isinstance(schema, dict) or self._fits(value, schema):
            return value
        if options := schema.get("anyOf") or schema.get("oneOf"):
            mended = (self._mend(value, option) for option in options)
            fitting = {json.dumps(shape): shape for shape in mended if self._fits(shape, schema)}
            return next(iter(fitting.values())) if len(fitting) == 1 else value
        if isinstance(value, dict):
            known, required = schema.get("properties", {}), schema.get("required", [])
            return {
                key: self._mend(item, known.get(key))
                for key, item in value.items()
                # Null for an optional argument that cannot be null means "not given".
                if item is not None or key in required or self._fits(None, known.get(key, True))
            }
        if isinstance(value, list):
            return [self._mend(item, schema.get("items")) for item in value]
        coerced = _coerce(value)
        if isinstance(coerced, dict | list):
            coerced = self._mend(coerced, schema)
        return coerced if self._fits(coerced, schema) else value


def _coerce(value: Any) -> Any:
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        return value
    try:
        parsed = check_storable(
            json.loads(value, strict=False, object_pairs_hook=_no_repeated_keys)
        )
    except (ValueError, RecursionError):
        return value
    # "1.10" and 1.1 are the same number, but not the same version or account.
    lossless = isinstance(parsed, dict | list) or json.dumps(parsed) == value
    return parsed if lossless else value


def _no_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def parse_json(text: str) -> Any:
    try:
        return check_storable(json.loads(text, strict=False))
    except RecursionError as error:
        raise ValueError("the value is nested too deeply") from error


def check_storable(value: Any, depth: int = 0) -> Any:
    """Refuse what Python reads but JSON or a checkpoint cannot hold."""
    if depth > 64:
        raise ValueError("the value is nested too deeply")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_storable(item, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("an integer is too large; write it as a string")
    elif isinstance(value, float) and value - value != 0:
        raise ValueError("NaN and Infinity are not JSON")
    return value


def type_name(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(type_name, options))
    if schema.get("type") == "array":
        return f"list[{type_name(schema.get('items'))}]"
    if fields := schema.get("properties"):
        listed = ", ".join(f"{name}: {type_name(field)}" for name, field in fields.items())
        return "{" + listed + "}"
    declared = schema.get("type", "any")
    return declared if isinstance(declared, str) else " | ".join(declared)


_schemas: dict[int, tuple[BaseTool, tuple[Any, ...], ToolSchema]] = {}
"""By the tool's id, with a copy of what the schema was made from, which may be edited in place."""


def schema_of(tool: Any) -> ToolSchema | None:
    """The tool's schema, or None if the provider runs the tool itself, like its web search."""
    # Tools are not hashable, and deriving a schema takes longer than the rest of a step.
    if (cached := _schemas.get(id(tool))) and cached[1] == _SOURCE(tool):
        return cached[2]
    source = deepcopy(_SOURCE(tool)) if isinstance(tool, BaseTool) else None
    if isinstance(tool, dict) and tool.get("type") not in (None, "function", "object"):
        return None
    function = convert_to_openai_tool(tool).get("function")
    if function is None:
        return None
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    if "$defs" in parameters:
        # A grammar nests the schema in a larger one, where its references would point nowhere.
        with suppress(KeyError, ValueError):
            parameters = {k: v for k, v in dereference_refs(parameters).items() if k != "$defs"}
    schema = ToolSchema(function["name"], function.get("description", ""), parameters)
    if source:
        if len(_schemas) >= _MAX_CACHED_TOOLS:
            _schemas.clear()
        _schemas[id(tool)] = (tool, source, schema)
    return schema
