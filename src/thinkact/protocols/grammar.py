"""Constraining a reply to valid calls, on whichever server can."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from thinkact.protocols.addresses import given_addresses
from thinkact.protocols.schemas import ToolSchema

MOST_CALLS = 8
# Without this a model can pad JSON with white space for ever.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def exact_object(**fields: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def call_schemas(
    tools: Sequence[ToolSchema], messages: Sequence[BaseMessage]
) -> list[dict[str, Any]]:
    """A schema for each tool that can be called.

    Small models invent addresses, so an argument of format `email` can only be one that the user
    or a tool has given. A tool that needs one waits until there is one.
    """
    addresses, schemas = given_addresses(messages), []
    for tool in tools:
        arguments = {"additionalProperties": False, "properties": {}, **tool.parameters}
        if (arguments := _held_to(addresses, arguments)) is not None:
            schemas.append(exact_object(name={"const": tool.name}, arguments=arguments))
    return schemas


def _held_to(addresses: list[str], schema: Any) -> Any:
    """`schema` with only those addresses at any depth, or None if no value is left that fits."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "email":
        return {"enum": addresses} if addresses else None
    held = dict(schema)
    for key in ("anyOf", "oneOf"):
        if isinstance(options := schema.get(key), list) and options:
            narrowed = (_held_to(addresses, each) for each in options)
            held[key] = [each for each in narrowed if each is not None]
            if not held[key]:
                return None
    if isinstance(schema.get("items"), dict):
        held["items"] = _held_to(addresses, schema["items"])
        if held["items"] is None:
            return None
    if isinstance(schema.get("properties"), dict):
        fields = {name: _held_to(addresses, each) for name, each in schema["properties"].items()}
        required = schema.get("required")
        if isinstance(required, list) and any(fields.get(n, True) is None for n in required):
            return None
        held["properties"] = {name: each for name, each in fields.items() if each is not None}
    return held


def call_list(calls: list[dict[str, Any]], fewest: int, most: int = MOST_CALLS) -> dict[str, Any]:
    return {"type": "array", "items": {"anyOf": calls}, "minItems": fewest, "maxItems": most}


def under_schema(schema: dict[str, Any], kind: str) -> dict[str, Any]:
    """Request options that make a server of this kind decode under `schema`."""
    if kind == "embedded":
        return under_rules("start: body", schema)
    if kind == "ollama":
        return {"format": schema}
    # As extra_body, or ChatOpenAI would switch to its parsing helper, which hides a cut reply.
    response_format = {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}
    return {"extra_body": {"response_format": response_format}}


def under_rules(rules: str, body: dict[str, Any]) -> dict[str, Any]:
    """For the embedded engine: Lark `rules`, in which `body` is JSON under a schema."""
    # Lenient, since arguments are checked again and a rare keyword should not fail the request.
    schema = json.dumps({**body, "x-guidance": {**_LAYOUT, "lenient": True}}, ensure_ascii=False)
    return {
        "grammar": f"%llguidance {{}}\n{rules}\nbody: %json {schema}",
        "chat_template_kwargs": {"enable_thinking": False},
    }
