"""A call's arguments, resolved once: defaults filled in, types coerced, validators applied.

The approval rule, the person, the check for repeats and the tool all get this one value.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from decimal import Decimal
from functools import lru_cache
from itertools import combinations
from typing import Any

import pydantic
import pydantic.v1
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic_core import to_jsonable_python

from thinkact import compat
from thinkact.models.tool_calling.schemas import check_storable, schema_of
from thinkact.text import sendable
from thinkact.tool_calls.declaration import omitted_if_empty
from thinkact.tool_calls.results import TEXTS, error_text, tool_result

_MODELS = (pydantic.BaseModel, pydantic.v1.BaseModel)
_INVALID = (pydantic.ValidationError, pydantic.v1.ValidationError)
_MAX_DEFAULTS_VARIED = 6


class ArgumentsChanged(Exception):
    """The tool no longer takes the arguments with which its call was judged."""


@dataclass(frozen=True)
class Arguments:
    tool: BaseTool
    given: dict[str, Any]
    """As the model wrote them, or the person who edited them."""
    resolved: dict[str, Any]
    """As they will run, in JSON."""
    values: dict[str, Any]
    """What the tool gets: the same as Python objects, and what the graph injects."""

    def spellings(self) -> Iterator[dict[str, Any]]:
        """Ways to write the same call, with each default spelled out or left out."""
        properties = _properties(self.tool)
        defaults = {
            name: value
            for name, value in self.resolved.items()
            if name not in self.given or properties.get(name, {}).get("default", ...) == value
        }
        rest = {name: value for name, value in self.given.items() if name not in defaults}
        yield from (self.given, self.resolved, rest | defaults)
        varied = list(defaults.items())[:_MAX_DEFAULTS_VARIED]
        for count in range(len(varied) + 1):
            yield from (rest | dict(chosen) for chosen in combinations(varied, count))

    def pinned_to(self, judged: dict[str, Any]) -> "Arguments":
        """With the values that were judged before, where a default or a validator gives others."""
        if judged.keys() != self.resolved.keys():
            raise ArgumentsChanged
        values, fields = dict(self.values), fields_of(self.tool)
        for field in self.values:
            name = _public_name(field, self.tool)
            if name in judged and judged[name] != self.resolved[name]:
                values[field] = _from_json(judged[name], fields.get(field))
        return replace(self, resolved=judged, values=values)


def resolve(request: ToolCallRequest, given: dict[str, Any]) -> Arguments:
    """Raises what the tool's schema, its validators or its default factories raise."""
    tool = request.tool
    assert tool
    properties = _properties(tool)
    injected = compat.injected_arguments(request)
    # LangGraph injects by this name alone, even where it is an argument for the model.
    if properties.get("runtime", {}).keys() & {"type", "anyOf", "enum"}:
        injected.pop("runtime", None)
    values = compat.parse_input(
        _taking_field_names(tool), given | injected, request.tool_call["id"]
    )
    for name in given.keys() - fields_of(tool).keys() - injected.keys():
        if callable(values.get(name)):
            values[name] = given[name]  # For an extra named `copy`, LangChain gives the method.
    values = _with_defaults(tool, values)
    resolved = {}
    for field, value in values.items():
        name = _public_name(field, tool)
        if field in injected or not (name in properties or name in given):
            continue
        if name in omitted_if_empty(tool) and not value:
            continue
        try:
            resolved[name] = sendable(check_storable(_as_json(value)))
        except (ValueError, RecursionError):
            # Such as a secret or a client. As a default it is the tool's own business.
            if name in given:
                resolved[name] = given[name]
    return Arguments(tool, given, resolved, values)


def resolve_edit(request: ToolCallRequest, shown: Arguments, edit: dict[str, Any]) -> Arguments:
    """Resolve a person's edit. What they left as it was shown keeps its value."""
    untouched = {name for name in edit if shown.resolved.get(name, ...) == edit[name]}
    # A validator that turns euros into cents must not get the cents.
    given = {name: value for name, value in shown.given.items() if name in untouched}
    given |= {name: value for name, value in edit.items() if name not in untouched}
    edited = resolve(request, given)
    moved_defaults = {
        name: value
        for name, value in shown.resolved.items()
        if name not in shown.given | given and edited.resolved.get(name) != value
    }
    return resolve(request, given | moved_defaults) if moved_defaults else edited


def unresolved_result(request: ToolCallRequest, error: Exception) -> ToolMessage:
    """What the model is told when a call's arguments cannot be resolved."""
    name, handler = (
        request.tool_call["name"],
        getattr(request.tool, "handle_validation_error", None),
    )
    if isinstance(error, ArgumentsChanged):
        text = TEXTS["arguments_changed"].format(name=name)
    elif isinstance(error, _INVALID) and handler and handler is not True:
        text = handler if isinstance(handler, str) else handler(error)
    else:
        text = TEXTS["bad_arguments"].format(name=name, problems=problems_in(error))
    return tool_result(request.tool_call["id"], name, "error", text)


def problems_in(error: Exception) -> str:
    if not isinstance(error, _INVALID):
        return error_text(error).removeprefix("Error: ")
    # Not the error's own text, which quotes its input, and so the injected state.
    problems = (": ".join([*map(str, found["loc"]), found["msg"]]) for found in error.errors()[:5])
    return "; ".join(problems)


def _properties(tool: BaseTool) -> dict[str, dict[str, Any]]:
    schema = schema_of(tool)
    found = schema.properties if schema else {}
    return {name: value if isinstance(value, dict) else {} for name, value in found.items()}


def fields_of(tool: BaseTool) -> Mapping[str, Any]:
    model: Any = tool.args_schema
    return _model_fields(model) if isinstance(model, type) else {}


def _model_fields(model: Any) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = (
        model.model_fields if issubclass(model, pydantic.BaseModel) else model.__fields__
    )
    return fields


def _alias(name: str, field: Any) -> str:
    alias = getattr(field, "validation_alias", None) or getattr(field, "alias", None)
    return alias if isinstance(alias, str) else name


def _public_name(name: str, tool: BaseTool) -> str:
    """The name under which the model knows a field of the tool's schema."""
    alias = _alias(name, fields_of(tool).get(name))
    return alias if alias != name and alias in _properties(tool) else name


def _taking_field_names(tool: BaseTool) -> BaseTool:
    """LangChain offers an aliased field by its name, and then reads it only by its alias."""
    if any(getattr(field, "validation_alias", None) for field in fields_of(tool).values()):
        model: Any = tool.args_schema
        return tool.model_copy(update={"args_schema": _validating_by_name(model)})
    return tool


@lru_cache(maxsize=256)
def _validating_by_name(model: Any) -> type:
    return type(model.__name__, (model,), {"model_config": {"validate_by_name": True}})


def _with_defaults(tool: BaseTool, values: dict[str, Any]) -> dict[str, Any]:
    """Add the defaults that LangChain leaves out: the function's own, and a JSON Schema's."""
    schema = schema_of(tool)
    if schema is None:
        return values
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function and (missing := schema.properties.keys() - values.keys()):
        for name, parameter in inspect.signature(function).parameters.items():
            if name in missing and parameter.default is not parameter.empty:
                values = values | {name: parameter.default}
    return values if fields_of(tool) else schema.with_defaults(values)


def _as_json(value: Any) -> Any:
    """One JSON form for equal values. Raises ValueError if there is none that may be shown."""
    if value is None or type(value) in (str, int, bool):
        return value
    if hasattr(value, "get_secret_value"):
        raise ValueError("a secret")
    if isinstance(value, float | Decimal):
        return _as_number(value)
    if isinstance(value, _MODELS):
        # Not its dump, which can leave fields out.
        fields = _model_fields(type(value))
        return {_alias(name, fields.get(name)): _as_json(item) for name, item in value}
    if is_dataclass(value) and hasattr(value, "__dict__"):
        return _as_json(vars(value))
    if isinstance(value, Mapping):
        return to_jsonable_python({key: _as_json(item) for key, item in value.items()})
    if isinstance(value, set | frozenset):
        return sorted(map(_as_json, value), key=repr)
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, Iterator):
        raise ValueError("reading it would use it up")
    return to_jsonable_python(value)


def _as_number(value: float | Decimal) -> int | float | str:
    """A number that an approval rule can compare, unless that would lose digits."""
    number = float(value)
    if isinstance(value, Decimal) and Decimal(repr(number)) != value:
        return str(value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _from_json(judged: Any, field: Any) -> Any:
    """Give a value its field's type again. The field's validators have had their turn."""
    if field is None or judged is None:
        return judged
    with suppress(ValueError, TypeError):
        value = pydantic.TypeAdapter(field.annotation).validate_python(judged)
        if _as_json(value) == judged:
            return value
    raise ArgumentsChanged
