"""Messages to and from OpenAI's chat completions format."""

import json
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk

from thinkact.metadata import ECHO, THOUGHT
from thinkact.models.double_encoding import encoded_once
from thinkact.models.profiles import OPAQUE_FIELDS, THOUGHT_FIELDS

_encode = json.JSONEncoder(ensure_ascii=False).encode


class ErrorResponse(Exception):
    """A body that is an error or no completion. It has `response` if the status says so too."""

    def __init__(self, body: Any, response: Any = None) -> None:
        super().__init__(str(body))  # Whole, since half of a key could not be masked.
        self.body, self.response = body or "an empty body", response


def to_openai_message(message: BaseMessage) -> dict[str, Any]:
    # By `type`, since the whole thread passes here and isinstance is slow on pydantic's classes.
    kind, content = message.type, message.content
    if kind in ("ai", "AIMessageChunk"):
        return _assistant_message(cast(AIMessage, message))
    if not isinstance(content, str) or kind not in ("system", "human", "tool"):
        return convert_to_openai_messages(message)
    if kind == "tool":
        call_id = cast(ToolMessage, message).tool_call_id
        return {"role": "tool", "tool_call_id": call_id, "content": content}
    return {"role": "user" if kind == "human" else "system", "content": content}


def _assistant_message(message: AIMessage) -> dict[str, Any]:
    echo = ECHO.get(message) or {}
    text = message.content if isinstance(message.content, str) else message.text
    converted = {"role": "assistant", "content": text, **echo.get("fields", {})}
    if name := echo.get("thought_field"):
        converted[name] = THOUGHT.get(message) or ""
    if message.tool_calls:
        converted["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": _encode(call["args"])},
                **echo.get("calls", {}).get(str(position), {}),
            }
            for position, call in enumerate(message.tool_calls)
        ]
    return converted


@dataclass
class _PartialCall:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""
    opaque: dict[str, Any] = field(default_factory=dict)


class ReplyBuilder:
    """Builds a message from a stream's events. A whole body counts as a stream of one event."""

    def __init__(self) -> None:
        self._calls: list[_PartialCall] = []
        self._echo: dict[str, Any] = {}
        self._metadata: dict[str, Any] = {}
        self._is_whole = False
        self._refusal = ""
        self._usage: UsageMetadata | None = None

    def add(self, event: Any) -> AIMessageChunk:
        """Take in one event, and return the text and thought that it adds."""
        text, extras = self._read(event)
        return AIMessageChunk(content=text, additional_kwargs=extras)

    def _read(self, event: Any) -> tuple[str, dict[str, Any]]:
        if not isinstance(event, dict) or event.get("error") or event.get("object") == "error":
            raise ErrorResponse(event)
        try:
            return self._add(event)
        except (AttributeError, KeyError, TypeError) as error:
            raise ErrorResponse(f"this is no chat completion: {event}") from error

    def _add(self, event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if event.get("model"):
            self._metadata["model_name"] = event["model"]
        if usage := event.get("usage"):
            self._usage = _usage(usage)
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error"):
            raise ErrorResponse(choice)
        self._is_whole |= "message" in choice and "delta" not in choice
        if choice.get("finish_reason"):
            self._metadata["finish_reason"] = choice["finish_reason"]
        delta = choice.get("delta") or choice.get("message") or {}
        for part in delta.get("tool_calls") or []:
            self._add_call(part, is_whole="message" in choice)
        for name in OPAQUE_FIELDS:
            if delta.get(name):
                fields = self._echo.setdefault("fields", {})
                fields[name] = _join_pieces(fields.get(name), delta[name])
        self._refusal += delta.get("refusal") or ""
        text, thought = _split_content(delta.get("content"))
        if source := next((name for name in THOUGHT_FIELDS if delta.get(name)), None):
            self._echo["thought_field"], thought = source, delta[source]
        elif source := next((name for name in THOUGHT_FIELDS if delta.get(name) == ""), None):
            self._echo.setdefault("thought_field", source)  # An empty one must go back too.
        return text, {THOUGHT.name: thought} if thought else {}

    def last_chunk(self) -> AIMessageChunk:
        # Usage is no sign of the end: some servers count in every event, or after an error.
        if "finish_reason" not in self._metadata and not self._is_whole:
            raise IncompleteStreamError
        calls = [
            tool_call_chunk(name=call.name, args=call.arguments, id=call.id, index=position)
            for position, call in enumerate(self._calls)
        ]
        return AIMessageChunk(
            content="", tool_call_chunks=calls, chunk_position="last", **self._final_fields()
        )

    def from_body(self, body: Any) -> AIMessage:
        text, extras = self._read(body)
        message = AIMessage(text, **self._final_fields())
        message.additional_kwargs.update(extras)
        for call in self._calls:
            try:
                arguments = json.loads(encoded_once(call.arguments) or "{}")
            except (ValueError, RecursionError):
                arguments = None
            if isinstance(arguments, dict):
                message.tool_calls.append(tool_call(name=call.name, args=arguments, id=call.id))
            else:
                invalid = invalid_tool_call(name=call.name, args=call.arguments, id=call.id)
                message.invalid_tool_calls.append(invalid)
        return message

    def _add_call(self, part: dict[str, Any], *, is_whole: bool) -> None:
        function, index = part.get("function") or {}, part.get("index")
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give all calls one index, or none. A second name then starts a new call,
        # unless the server repeats the name and id with every part.
        is_new_call = call is not None and bool(call.name and function.get("name"))
        if call and is_new_call and (call.id, call.name) == (part.get("id"), function["name"]):
            is_new_call = _is_json(call.arguments) and bool(function.get("arguments"))
        if call is None or is_whole or is_new_call:
            call = _PartialCall(index, part.get("id") or "")
            self._calls.append(call)
        call.name = call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.opaque.update({name: part[name] for name in OPAQUE_FIELDS if part.get(name)})

    def _final_fields(self) -> dict[str, Any]:
        if calls := {str(n): call.opaque for n, call in enumerate(self._calls) if call.opaque}:
            self._echo["calls"] = calls
        extras = {ECHO.name: self._echo, "refusal": self._refusal}
        return {
            "additional_kwargs": {key: value for key, value in extras.items() if value},
            "response_metadata": self._metadata,
            "usage_metadata": self._usage,
        }


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _split_content(content: Any) -> tuple[str, str]:
    """Text and thought. Mistral sends both as a list of blocks."""
    if not isinstance(content, list):
        return content or "", ""
    text = "".join(block.get("text", "") for block in content)
    return text, "".join(_split_content(block.get("thinking"))[0] for block in content)


def _join_pieces(earlier: Any, later: Any) -> Any:
    """Join the pieces in which OpenRouter streams `reasoning_details`: it wants them back whole."""
    if not (isinstance(earlier, list) and isinstance(later, list)):
        return later
    for piece in later:
        last = earlier[-1]
        if "data" in piece or any(piece.get(key) != last.get(key) for key in ("type", "index")):
            earlier.append(piece)
            continue
        for key, value in piece.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
    return earlier


def _usage(usage: dict[str, Any]) -> UsageMetadata:
    prompt, output = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    total = max(usage.get("total_tokens") or 0, prompt + output)
    counts = UsageMetadata(input_tokens=prompt, output_tokens=output, total_tokens=total)
    if cached := (usage.get("prompt_tokens_details") or {}).get("cached_tokens"):
        counts["input_token_details"] = {"cache_read": cached}
    return counts
