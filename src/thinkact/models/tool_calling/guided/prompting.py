"""One narrow request of the guided loop: a prompt, and a reply under a JSON schema."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from thinkact.context import current_context
from thinkact.flow import Flow
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.grammar import under_schema
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.json_mode import read_json, visible_fields
from thinkact.models.tool_calling.replies import Visible
from thinkact.models.tool_calling.schemas import ToolSchema
from thinkact.prompts import load_prompts

# At temperature 0, a model that is asked again writes the same again.
_RETRY_TEMPERATURE = 0.7
# A model may write ü as an escape, and the grammar allows only those of control characters.
_BENT_LETTER = re.compile(r"([^\W\d_]*)\\u00[01][0-9a-fA-F]([^\W\d_]*)")


def prompt(key: str, **values: object) -> str:
    return load_prompts("guided")[key].format(**values)


def ask(
    job: Job,
    caller: ModelCaller,
    messages: list[BaseMessage],
    options: dict[str, Any],
    *,
    is_shown: bool = False,
    is_retry: bool = False,
) -> Flow[AIMessage]:
    """Only the answer in a reply that `is_shown` streams to the user."""
    if is_retry and caller.info.profile.takes_temperature:
        options = options | {"temperature": _RETRY_TEMPERATURE, "seed": len(job.since)}
    visible = visible_fields if is_shown else lambda _: Visible()
    return (yield from caller.ask(messages, visible, **options | job.model_input.options))


def ask_json(
    job: Job, caller: ModelCaller, messages: list[BaseMessage], schema: dict[str, Any], **how: bool
) -> Flow[tuple[AIMessage, Any]]:
    """The reply under `schema`, and the value in it."""
    reply = yield from ask(job, caller, messages, under_schema(schema, caller.info.profile), **how)
    reply.content = _with_letters(reply.text, job.model_input.messages)
    return reply, read_json(reply, list if schema.get("type") == "array" else dict)


def _with_letters(written: str, messages: Sequence[BaseMessage]) -> str:
    """Put back each letter that the grammar bent, from the same word in the thread."""

    def as_it_stood(bent: re.Match[str]) -> str:
        seen = " ".join(message.text for message in messages)
        found = re.search(rf"{bent[1]}[^\W\x00-\x7f]{bent[2]}", seen)
        return found[0] if found and any(bent.groups()) else bent[0]

    return _BENT_LETTER.sub(as_it_stood, written)


def with_system(job: Job, instructions: str) -> SystemMessage:
    """`instructions`, and then the agent's own system prompt.

    The date is left out unless the user speaks of time. It sways a small model's replies from one
    day to the next, and would have the engine read the prompt anew each day.
    """
    needs_date = keywords.speaks_of_time(job.said_by_user)
    left_out = "" if needs_date else current_context().default_system_prompt or ""
    own = (
        message.text.removeprefix(left_out).lstrip("\n")  # Memories may follow it.
        for message in job.model_input.messages
        if isinstance(message, SystemMessage)
    )
    return SystemMessage("\n\n".join(filter(None, (instructions, *own))))


def describe(tools: Iterable[ToolSchema]) -> str:
    """About half as long as the tools' JSON schemas."""
    lines = []
    for tool in tools:
        lines.append(f"{tool.signature()}: {tool.description}")
        for name, schema in tool.properties.items():
            if about := _about_argument(schema):
                lines.append(f"  {name}: {about}")
    return "\n".join(lines)


def _about_argument(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    about = [schema.get("description", "")]
    if schema.get("default") is not None:
        about.append(f"Default: {json.dumps(schema['default'], ensure_ascii=False)}.")
    for name, part in schema.get("properties", {}).items():
        if about_part := _about_argument(part):
            about.append(f"({name}: {about_part})")
    return " ".join(filter(None, about))
