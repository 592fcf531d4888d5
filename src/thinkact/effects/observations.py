"""What the model is told about a call."""

import json
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolCall
from langchain_core.tools import BaseTool, ToolException
from langgraph.types import Command

from thinkact.effects.calls import EDITED, OUTCOME, Outcome
from thinkact.journal.contract import Effect
from thinkact.protocols.schemas import schema_of
from thinkact.text import sendable, shorten, suggest, without_secrets

FULL_TEXT = "full_text"
DONE = "This call is done."
CONFIRMED = "The user confirms that this call is done."
RESULT_LOST = "This call was made, but its result is lost."
"""What is said of a call that took effect, and whose result is not known."""
_LONGEST_NOTE = 2000
_TOOLS_LISTED = 40


def observation(call_id: str | None, tool: str, outcome: Outcome, text: str) -> ToolMessage:
    return ToolMessage(
        sendable(text),
        id=f"result-{call_id}",
        name=tool,
        tool_call_id=call_id or "",
        status="success" if outcome in ("success", "skipped") else "error",
        response_metadata={} if outcome in ("success", "error") else {OUTCOME: outcome},
    )


def about(effect: Effect, outcome: Outcome, text: str) -> ToolMessage:
    """What the model is told in place of the tool's own result."""
    return _noting_edit(observation(effect.call_id, effect.tool, outcome, text), effect)


def error_text(error: BaseException) -> str:
    kind = "" if isinstance(error, ToolException) else f"{type(error).__name__}: "
    return f"Error: {kind}{without_secrets(shorten(str(error), _LONGEST_NOTE))}".rstrip(": ")


def argument_problems(tool: BaseTool, arguments: dict[str, Any]) -> str:
    schema = schema_of(tool)
    if schema is None:
        return ""
    if list(schema.properties) == ["__arg1"] and len(arguments) == 1:
        return ""  # LangChain's single-input tool takes its argument under any name.
    problems = schema.problems(arguments, closed=not isinstance(tool.args_schema, dict))
    return f"{'; '.join(problems)}. It takes {schema.signature()}" if problems else ""


def why_invalid(call: ToolCall, tool: BaseTool | None, names: list[str]) -> ToolMessage | None:
    if tool is None:
        listed = ", ".join(names[:_TOOLS_LISTED]) or "none"
        text = f"there is no tool {call['name']!r}{suggest(call['name'], names)}. Tools: {listed}"
    elif problems := argument_problems(tool, call["args"]):
        text = f"{call['name']} was not run: {problems}. Call it again with that mended"
    else:
        return None
    return observation(call["id"], call["name"], "invalid", f"Error: {text}.")


def full_text(result: ToolMessage) -> str:
    return str(result.response_metadata.get(FULL_TEXT) or result.text)


def excerpt(text: str, call_id: str, size: int, offset: int = 0) -> str:
    """Part of a result, with its size and the way to the rest."""
    end = offset + size
    if not offset and len(text) <= size:
        return text
    shown = f"[Characters {offset:,} to {min(end, len(text)):,} of {len(text):,}."
    more = f' For more, call read_result(call_id="{call_id}", offset={end}).' * (end < len(text))
    return f"{text[offset:end]}\n{shown}{more}]"


def presentable(result: Any, effect: Effect, size: int) -> Any:
    """A tool's result as it enters the thread: clean, bounded, and honest about an edit."""
    if isinstance(result, list):
        return [presentable(each, effect, size) for each in result]
    if isinstance(result, Command) and isinstance(result.update, dict):
        if not isinstance(messages := result.update.get("messages"), list):
            return result
        return replace(
            result, update={**result.update, "messages": presentable(messages, effect, size)}
        )
    if not isinstance(result, ToolMessage) or result.tool_call_id != effect.call_id:
        return result
    content, metadata = sendable(result.content), dict(result.response_metadata)
    text = str(sendable(result.text))
    if len(text) > size:
        metadata[FULL_TEXT] = text
        content = _with_text(content, excerpt(text, effect.call_id, size))
    elif not content:
        content = "(empty result)"
    changes = {"content": content, "response_metadata": metadata}
    shown = result.model_copy(update={**changes, "id": result.id or f"result-{effect.call_id}"})
    return _noting_edit(shown, effect)


def _noting_edit(result: ToolMessage, effect: Effect) -> ToolMessage:
    if effect.performs == effect.asked:
        return result
    arguments = json.dumps(effect.arguments, ensure_ascii=False, default=str)
    note = (
        f"The user changed this call's arguments to {shorten(arguments, _LONGEST_NOTE)}"
        ". That is what the user wants, so do not make the original call.\n"
    )
    noted = with_text(result, note + result.text)
    noted.response_metadata = {**result.response_metadata, EDITED: effect.arguments}
    return noted


def _with_text(content: str | list[Any], text: str) -> str | list[Any]:
    others = [] if isinstance(content, str) else content
    others = [each for each in others if isinstance(each, dict) and each.get("type") != "text"]
    return [{"type": "text", "text": text}, *others] if others else text


def with_text(result: ToolMessage, text: str) -> ToolMessage:
    return result.model_copy(update={"content": _with_text(result.content, text)})
