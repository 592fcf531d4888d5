"""Constraining a reply to valid calls, on whichever server can."""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from thinkact.protocols.schemas import ToolSchema

MOST_CALLS = 8
_ADDRESS = re.compile(r"(?<![\w.+-])[\w+-][\w.+'-]{0,63}@[\w-]+(?:\.[\w-]+)*", re.ASCII)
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
    given = (each.text for each in messages if not isinstance(each, AIMessage))
    addresses = list(dict.fromkeys(_ADDRESS.findall("\n".join(given))))
    schemas = []
    for tool in tools:
        fields = tool.properties
        for name, field in tool.properties.items():
            if isinstance(field, dict) and field.get("format") == "email":
                fields[name] = {"enum": addresses}
                if not addresses:
                    del fields[name]
        if all(name in fields for name in tool.required if name in tool.properties):
            arguments = {"additionalProperties": False, **tool.parameters, "properties": fields}
            schemas.append(exact_object(name={"const": tool.name}, arguments=arguments))
    return schemas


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
