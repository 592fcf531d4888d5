"""Reshaping a request by the server's rules. The thread itself stays as it is."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    merge_message_runs,
)

from thinkact.attachments import attached_blocks, is_attachment
from thinkact.metadata import ECHO
from thinkact.models.openai_format import to_openai_message
from thinkact.models.profiles import ModelProfile
from thinkact.models.tool_calling.attachments import text_block, text_of
from thinkact.models.tool_calling.identifiers import with_calls
from thinkact.models.tool_calling.replies import PROMPTS


def fit_history(messages: list[BaseMessage], profile: ModelProfile) -> list[BaseMessage]:
    if profile.needs_one_system_message or not profile.takes_system_messages:
        messages = _one_system_message(messages, as_user=not profile.takes_system_messages)
    if profile.needs_one_call_per_message:
        messages = list(_one_call_per_message(messages))
    with_blocks = (message for message in messages if type(message.content) is not str)
    if any(_must_become_text(message, profile) for message in with_blocks):
        messages = list(_text_results(messages, profile))
    if profile.needs_json_results:
        messages = _json_results(messages)
    if profile.needs_alternating_roles:
        messages = list(_alternate_roles(messages))
    if profile.call_id_format:
        messages = list(_numbered_ids(messages, profile.call_id_format))
    if profile.needed_reply_fields or profile.needed_call_fields:
        messages = [_with_needed_fields(message, profile) for message in messages]
    return messages


def fit_options(
    model: BaseChatModel, messages: list[BaseMessage], profile: ModelProfile
) -> dict[str, Any]:
    """Options of one request that correct what the model's client would send by itself."""
    if profile.needs_responses_api or getattr(model, "use_responses_api", None):
        return {}
    given, options = getattr(model, "options", None) or {}, dict[str, Any]()
    for old, new in profile.renamed_options.items():
        if old in given:
            options |= {old: None, new: given[old]}
    if profile.client == "openai" and (profile.needed_reply_fields or profile.needed_call_fields):
        # This client leaves out the fields that OpenAI does not have.
        history = {"messages": list(map(to_openai_message, messages))}
        options["extra_body"] = {**(getattr(model, "extra_body", None) or {}), **history}
    return options


def _one_system_message(messages: list[BaseMessage], *, as_user: bool) -> list[BaseMessage]:
    texts = [str(message.text) for message in messages if message.type == "system"]
    rest = [message for message in messages if message.type != "system"]
    if not texts:
        return rest
    if not as_user:
        return [SystemMessage("\n\n".join(texts)), *rest]
    opening: list[BaseMessage] = [HumanMessage("\n\n".join(texts))]
    if rest and rest[0].type == "human":
        opening = merge_message_runs([*opening, rest.pop(0)], chunk_separator="\n\n")
        opening[0].id = None
    return [*opening, *rest]


def _one_call_per_message(messages: list[BaseMessage]) -> Iterator[BaseMessage]:
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            for position, call in enumerate(message.tool_calls):
                yield with_calls(AIMessage("") if position else message, [call])
                if result := results.get(call["id"] or ""):
                    yield result
        elif not isinstance(message, ToolMessage):
            yield message


def _must_become_text(message: BaseMessage, profile: ModelProfile) -> bool:
    if type(message.content) is str or not isinstance(message, ToolMessage):
        return False
    return profile.needs_text_results or (profile.needs_text_errors and message.status == "error")


def _text_results(messages: list[BaseMessage], profile: ModelProfile) -> Iterator[BaseMessage]:
    """Attachments go after a step's last result, since nothing may come between its results."""
    for _, run in groupby(messages, lambda message: message.type == "tool"):
        moved: list[Any] = []
        for message in run:
            if not _must_become_text(message, profile):
                yield message
                continue
            attachments = attached_blocks(message)
            text = text_of(block for block in message.content if not is_attachment(block))
            yield message.model_copy(update={"content": text or PROMPTS["attachments_follow"]})
            if attachments:
                label = PROMPTS["attachments_of"].format(name=message.name or "a tool")
                moved += [text_block(label), *attachments]
        if moved:
            yield HumanMessage(moved)


def _json_results(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Each result as a JSON object, under the name of its tool."""
    replies = (message for message in messages if isinstance(message, AIMessage))
    names = {call["id"]: call["name"] for reply in replies for call in reply.tool_calls}

    def as_json(result: ToolMessage) -> ToolMessage:
        key = "error" if result.status == "error" else "result"
        text = json.dumps({key: result.text}, ensure_ascii=False)
        name = names.get(result.tool_call_id)
        return ToolMessage(text, name=name, tool_call_id=result.tool_call_id)

    return [
        as_json(message) if isinstance(message, ToolMessage) else message for message in messages
    ]


def _alternate_roles(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """Add filler turns, so that the user starts, and speaks only after a reply without calls."""
    is_users_turn = True
    for message in messages:
        if isinstance(message, HumanMessage):
            if not is_users_turn:
                yield AIMessage(PROMPTS["filler_turn"])
            is_users_turn = False
        elif isinstance(message, AIMessage):
            if is_users_turn:
                yield HumanMessage(PROMPTS["filler_request"])
            is_users_turn = not message.tool_calls
        yield message
    if is_users_turn:
        yield HumanMessage(PROMPTS["filler_request"])


def _numbered_ids(messages: list[BaseMessage], id_format: str) -> Iterator[BaseMessage]:
    new_ids: dict[str | None, str] = {}
    numbers = count()
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            for call in message.tool_calls:
                new_ids[call["id"]] = id_format.format(name=call["name"], number=next(numbers))
            yield with_calls(message, [{**c, "id": new_ids[c["id"]]} for c in message.tool_calls])
        elif isinstance(message, ToolMessage) and message.tool_call_id in new_ids:
            yield message.model_copy(update={"tool_call_id": new_ids[message.tool_call_id]})
        else:
            yield message


def _with_needed_fields(message: BaseMessage, profile: ModelProfile) -> BaseMessage:
    if message.type != "ai" or ECHO.get(message):
        return message
    copy = message.model_copy()
    first_call = {"0": dict(profile.needed_call_fields)}
    ECHO.set(copy, {"fields": dict(profile.needed_reply_fields), "calls": first_call})
    return copy
