"""The chat model that wraps any other, so that it gives whole calls or a whole answer."""

import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, get_args

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import Field

from thinkact import flow
from thinkact.compat import is_streamed_to_caller
from thinkact.context import RunContext, current_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.incremental import SeenMessages, StepCache
from thinkact.metadata import THOUGHT
from thinkact.models.clients import Clients
from thinkact.models.failures import ModelFailure
from thinkact.models.info import ModelInfo
from thinkact.models.loading import load_model
from thinkact.models.tokens import Meter
from thinkact.models.tool_calling import json_mode, native, text
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.control_tokens import escape_control_tokens
from thinkact.models.tool_calling.finishing import last_chunk, normalize
from thinkact.models.tool_calling.guided import loop as guided
from thinkact.models.tool_calling.guided.attachments import with_files_apart
from thinkact.models.tool_calling.replies import PROMPTS, BadReply, ModelInput
from thinkact.models.tool_calling.schemas import schema_of
from thinkact.models.tool_calling.sending import has_cache
from thinkact.text import sendable

Protocol = Literal["auto", "native", "json", "guided", "text"]

_MAX_TRIES = 3
_PROTOCOLS: dict[str, Callable[[ModelInput, ModelCaller], Flow[AIMessage]]] = {
    "native": native.ask_model,
    "json": json_mode.ask_model,
    "guided": guided.ask_model,
    "text": text.ask_model,
}

log = logging.getLogger("thinkact")


def wrap_model(model: str | BaseChatModel, protocol: Protocol = "auto") -> "ToolCallingModel":
    """A chat model that calls tools by `protocol`, and never yields a cut-off or malformed call."""
    if protocol not in get_args(Protocol):
        raise SetupError(f"Unknown protocol {protocol!r}. Use auto, native, json, guided or text.")
    if isinstance(model, ToolCallingModel):
        is_same = protocol in ("auto", model.protocol)
        return model if is_same else wrap_model(model.clients.original, protocol)
    if isinstance(model, str):
        model = load_model(model)
    if not isinstance(model, BaseChatModel):
        raise SetupError(
            f"A model is a name such as 'local' or a chat model, not a {type(model).__name__}. "
            "Pass the model itself, without bind_tools() or another wrapper."
        )
    our_profile = ModelInfo(model).profile
    clients = Clients(model, our_profile)
    inner = clients.main
    profile = inner.profile
    is_native = protocol == "native" or (protocol == "auto" and not our_profile.is_guided)
    is_native = is_native and ModelInfo(inner).calls_tools
    if profile and not is_native:
        profile = {**profile, "structured_output": False}  # So it is asked for as a tool call.
    # LangChain picks how to get a structured answer by the name too, even against the profile.
    goes_by_name = is_native and (profile or {}).get("structured_output") is not False
    return ToolCallingModel(
        inner=inner,
        clients=clients,
        model_name=ModelInfo(inner).name if goes_by_name else "",
        protocol=protocol,
        profile=profile,
        cache=False,
        # Callbacks and streams see only the wrapper's call.
        name=model.get_name(),
        tags=model.tags,
        metadata=dict(model.metadata or {}),
    )


class ToolCallingModel(BaseChatModel):
    # Not "model", which LangChain reads as a name.
    inner: BaseChatModel
    clients: Clients = Field(exclude=True, repr=False)
    model_name: str = ""
    protocol: Protocol = "auto"
    _server_refused_tools: bool = False

    @property
    def _llm_type(self) -> str:
        return "thinkact"

    @cached_property
    def info(self) -> ModelInfo:
        return ModelInfo(self.inner)

    # LangChain has each chat model define these two. Callbacks and tracers get the inner model's.
    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        return {"ls_model_name": self.info.name, **self.inner._get_ls_params(stop, **kwargs)}

    @property
    def _identifying_params(self) -> Mapping[str, Any]:
        return self.inner._identifying_params

    def chosen_protocol(self) -> str:
        info, profile = self.info, self.info.profile
        if self.protocol in ("json", "guided") and not profile.schema_option:
            raise SetupError(
                f"The model {info} cannot decode under a schema. Use the protocol auto or text."
            )
        if self.protocol == "native" and not info.calls_tools:
            raise SetupError(
                f"The model {info} has no tool calling, so it would never see the tools. "
                "Use the protocol auto, json or text."
            )
        if self.protocol in ("auto", "json") and profile.is_guided and profile.schema_option:
            return "guided"
        if self.protocol != "auto":
            return self.protocol
        if info.calls_tools and not self._server_refused_tools:
            return "native"
        return "json" if profile.schema_option else "text"

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=list(tools), tool_choice=tool_choice, **kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        inputs = _model_input(messages, stop, **kwargs)
        return flow.run(self._reply(self.inner, inputs, run_manager))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        inner, inputs = (
            await self.clients.for_running_loop(),
            _model_input(messages, stop, **kwargs),
        )
        return await flow.arun(self._reply(inner, inputs, run_manager))

    # There is no _stream: LangChain would add up its chunks, those of failed tries included.
    def _reply(
        self, inner: BaseChatModel, inputs: ModelInput, run_manager: Any
    ) -> Flow[ChatResult]:
        # Providers reuse message ids too, and the thread would replace the earlier message.
        message_id = secrets.token_hex(12)

        def emit(chunk: AIMessageChunk) -> Flow[None]:
            chunk.id = message_id
            generation = ChatGenerationChunk(message=chunk)
            yield from flow.call(lambda: run_manager.on_llm_new_token(chunk.text, chunk=generation))

        always_streams = getattr(self.inner, "streaming", None) is True
        is_streamed = always_streams or is_streamed_to_caller(run_manager)
        context = current_context()
        # A model's `stream` does not look in its cache.
        on_chunk = emit if is_streamed and run_manager and not has_cache(inner) else None
        meter, may_retry = context.meter or Meter(), self.clients.allows_retries
        caller = ModelCaller(inner, self.info, meter, context, on_chunk, may_retry)
        message = normalize((yield from self._ask_until_valid(inputs, caller)), inputs)
        message.id, message.usage_metadata = message_id, caller.usage
        message.response_metadata.setdefault("model_name", self.info.name)
        if caller.emit:
            last = last_chunk(message, caller.shown)
            if context.streams_as_thought and last.content:
                last.additional_kwargs, last.content = {THOUGHT.name: str(last.text)}, ""
            yield from emit(last)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _ask_until_valid(self, inputs: ModelInput, caller: ModelCaller) -> Flow[AIMessage]:
        """Ask by the chosen protocol, and ask again with a correction if the reply is bad."""
        bad_replies = 0
        while True:
            yield from self.info.ask_server()
            protocol, profile = self.chosen_protocol(), self.info.profile
            if protocol != "native" and len(inputs.schemas) < len(inputs.tools):
                raise SetupError("A tool that the provider runs itself needs the native protocol.")
            try:
                prepared = self._prepare_input(inputs, protocol, caller.context)
                message = yield from _PROTOCOLS[protocol](prepared, caller)
                # A server that was still starting has only now said that it drops tools.
                yield from self.info.ask_server()
                if inputs.tools and self.chosen_protocol() != protocol:
                    continue
                if inputs.must_call and not message.tool_calls:
                    raise BadReply(PROMPTS["must_call"], text=message.text)
                return message
            except ModelFailure as failure:
                if caller.works_around(failure, profile):
                    continue
                if failure.cause != "no_tools" or (self.protocol, protocol) != ("auto", "native"):
                    raise
                log.warning("The model %s takes no tools; describing them instead.", self.info)
                self._server_refused_tools = True
            except BadReply as bad:
                bad_replies += 1
                if bad.fault == "refusal" or bad_replies >= _MAX_TRIES or caller.meter.is_spent:
                    raise
                log.warning("Asking the model again. %s", bad)
                caller.stop_streaming()
                inputs = replace(inputs, correction=str(bad))

    def _prepare_input(self, inputs: ModelInput, protocol: str, context: RunContext) -> ModelInput:
        info, profile, template = self.info, self.info.profile, self.info.chat_template

        def prepare(message: BaseMessage) -> BaseMessage:
            # A copy in any case, so that the trace need not look for later edits.
            message = message.model_copy(update={"content": sendable(message.content)})
            if profile.reads_control_tokens:
                message = escape_control_tokens(message, template)
            return native.without_foreign_blocks(info, message) if protocol == "native" else message

        if protocol == "guided":
            inputs = replace(inputs, messages=list(with_files_apart(inputs.messages)))
        options = {**profile.request_options, **inputs.options}
        if getattr(self.inner, "reasoning", None) is None:
            options = {**profile.thought_options, **options}
        # The system prompt is a new object at each step.
        leading = takewhile(lambda message: message.type == "system", inputs.messages)
        system = list(map(prepare, leading))
        key = (info.provider, info.name, template, protocol, profile.call_id_pattern)
        cache = context.prompt_info.cache if context.prompt_info else StepCache()
        with cache.using(key, lambda: (SeenMessages(), list[BaseMessage]())) as (seen, prepared):
            kept = seen.advance(inputs.messages[len(system) :])
            prepared[kept:] = map(prepare, inputs.messages[len(system) + kept :])
            if protocol == "native":
                native.drop_stale_thoughts(prepared, first_new=kept)
            return replace(inputs, messages=system + prepared, options=options)


def _model_input(
    messages: list[BaseMessage],
    stop: Any,
    *,
    tools: Sequence[Any] = (),
    tool_choice: Any = None,
    **options: Any,
) -> ModelInput:
    schemas = {schema.name: schema for schema in map(schema_of, tools) if schema}
    options = {**options, "stop": stop} if stop else options
    tool_choice = deepcopy(tool_choice)  # So that `with_tools` notices a later edit in place.
    return ModelInput(
        messages, list(tools), schemas, tool_choice, options, current_context().with_thoughts
    )
