"""The `native` protocol: the provider's own function calling."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    SystemMessage,
    merge_message_runs,
)
from langchain_core.messages.tool import ToolCall, tool_call

from thinkact.flow import Flow
from thinkact.metadata import DROPS_EARLIER_THOUGHTS, THOUGHT, WRITTEN_BY
from thinkact.models.failures import ModelFailure
from thinkact.models.info import ModelInfo
from thinkact.models.profiles import CALL_TAGS, THOUGHT_TAGS, ModelProfile
from thinkact.models.tool_calling import plain_schemas
from thinkact.models.tool_calling.actions import known_name, read_arguments
from thinkact.models.tool_calling.binding import can_force_call, with_tools
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.identifiers import sendable_name, with_sendable_identifiers
from thinkact.models.tool_calling.replies import (
    PROMPTS,
    ModelInput,
    Visible,
    check_answer,
    cut_call,
    rewritten,
    split_thinking,
    thought_of,
    unreadable_call,
    was_cut,
    without_partial_tag,
)
from thinkact.models.tool_calling.schemas import check_storable
from thinkact.models.tool_calling.stray_calls import (
    calls_in_place_of_answer,
    find_call_tag,
    tagged_calls,
)

_HELD_TAGS = (*CALL_TAGS, *(closing for _, closing in THOUGHT_TAGS))


def ask_model(inputs: ModelInput, caller: ModelCaller) -> Flow[AIMessage]:
    """Ask, and ask again without the earlier thoughts if the provider no longer takes them.

    A signed thought is bound to the system prompt, the tools and the messages before it.
    """
    try:
        return (yield from _ask(inputs, caller))
    except ModelFailure as failure:
        if not failure.has_stale_thought:
            raise
    reply = yield from _ask(replace(inputs, messages=list(map(_plain, inputs.messages))), caller)
    DROPS_EARLIER_THOUGHTS.set(reply, True)
    return reply


def drop_stale_thoughts(messages: list[BaseMessage], first_new: int) -> None:
    """If a new message was written without the thoughts before it, take those out for good."""
    for position in reversed(range(first_new, len(messages))):
        if DROPS_EARLIER_THOUGHTS.get(messages[position]):
            messages[:position] = map(_plain, messages[:position])
            return


def _ask(inputs: ModelInput, caller: ModelCaller) -> Flow[AIMessage]:
    profile, messages = caller.info.profile, inputs.messages_to_send
    if inputs.tools and not inputs.with_thoughts:
        messages = _with_instruction(messages, PROMPTS["no_thoughts"])
    if inputs.must_call and not can_force_call(profile):
        names = ", ".join(sendable_name(schema.name) for schema in inputs.callable)
        messages = _with_instruction(messages, PROMPTS["always_call"].format(names=names))
    bound = with_tools(caller.model, inputs, profile)
    reply = yield from caller.ask(messages, partial(_visible, inputs, profile), bound)
    message = _parse_reply(reply, inputs, profile)
    WRITTEN_BY.set(message, _author(caller.info))
    return message


def _author(model: ModelInfo) -> str:
    return f"{model.provider}:{model.name}"


def without_foreign_blocks(model: ModelInfo, message: BaseMessage) -> BaseMessage:
    """Drop another model's signatures and content blocks, and replace ids that it would refuse."""
    if author := WRITTEN_BY.get(message):
        is_foreign = author != _author(model)
    else:  # It may be from a plain LangChain agent.
        provider = message.response_metadata.get("model_provider")
        is_foreign = bool(provider and model.profile.provider) and provider != model.provider
    message = _plain(message) if is_foreign else message
    return with_sendable_identifiers(message, model.profile.call_id_pattern)


def _plain(message: BaseMessage) -> BaseMessage:
    if isinstance(message, AIMessage):
        return AIMessage(message.text, tool_calls=message.tool_calls, name=message.name)
    return message


def _with_instruction(messages: list[BaseMessage], text: str) -> list[BaseMessage]:
    system = messages[:1] if messages and isinstance(messages[0], SystemMessage) else []
    return [*merge_message_runs([*system, SystemMessage(text)]), *messages[len(system) :]]


def _visible(inputs: ModelInput, profile: ModelProfile, text: str) -> Visible:
    """What may be streamed. Text that may turn out to be a call is held back."""
    thought, answer = split_thinking(text, profile.reads_control_tokens)
    start = answer.lstrip()
    named = (name + bracket for name in inputs.schemas for bracket in "([{")
    openings = ("<", "{", "[", "`", "Action:", *named)
    if any(start.startswith(opening) or opening.startswith(start) for opening in openings):
        return Visible(thought, "")
    return Visible(thought, without_partial_tag(answer[: find_call_tag(answer)], _HELD_TAGS))


def _parse_reply(reply: AIMessage, inputs: ModelInput, profile: ModelProfile) -> AIMessage:
    # A cut can fall where the arguments still parse, or between two calls.
    if was_cut(reply) and (reply.tool_calls or reply.invalid_tool_calls):
        raise cut_call()
    calls = list(_whole_calls(reply))
    thought, text = split_thinking(reply.text, profile.reads_control_tokens)
    if not calls:
        if "response_format" not in inputs.options:
            before, written = _calls_in_text(reply, inputs, profile)
            if written:
                return rewritten(reply, thought=before, calls=written)
        check_answer(reply, text)
    if profile.tool_schemas == "ollama":
        for call in calls:
            if schema := inputs.schemas.get(known_name(call["name"], inputs.schemas)):
                call["args"] = plain_schemas.restore_text(call["args"], schema)
    extras = {
        key: value
        for key, value in reply.additional_kwargs.items()
        # Raw copies of the calls would keep the provider's ids.
        if value is not None and key not in ("tool_calls", "function_call")
    }
    return AIMessage(
        reply.content if text == reply.text else text,
        tool_calls=calls,
        additional_kwargs={**extras, THOUGHT.name: thought} if thought else extras,
        response_metadata=reply.response_metadata,
    )


def _calls_in_text(
    reply: AIMessage, inputs: ModelInput, profile: ModelProfile
) -> tuple[str, list[ToolCall]]:
    """The calls that the server failed to read, and the words before them."""
    thought, text = split_thinking(reply.text, profile.reads_control_tokens)
    if calls := calls_in_place_of_answer(text, inputs.schemas):
        return thought, calls
    # Only where such tags are escaped in the input, so that a quotation cannot pose as a call.
    if not (inputs.schemas and profile.reads_control_tokens) or was_cut(reply):
        return "", []
    if text.strip():
        return tagged_calls(text, inputs.schemas)
    return "", tagged_calls(thought or thought_of(reply), inputs.schemas)[1]


def _whole_calls(reply: AIMessage) -> Iterator[ToolCall]:
    # LangChain completes cut-off JSON in a streamed call, so only the raw text can be trusted.
    raw: list[Any] = reply.invalid_tool_calls
    if isinstance(reply, AIMessageChunk) and reply.tool_call_chunks:
        raw = reply.tool_call_chunks
    else:
        for call in reply.tool_calls:
            try:
                check_storable(call["args"])
            except ValueError as error:
                raise unreadable_call(str(error)) from error
            yield call
    for call in raw:
        yield tool_call(name=call["name"] or "", args=read_arguments(call["args"]), id=call["id"])
