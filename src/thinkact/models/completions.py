"""A chat model for OpenAI-compatible servers.

ChatOpenAI keeps to OpenAI's own fields. It drops the thoughts and opaque signatures that other
servers send and expect back, and it loses streamed calls that come without an index.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cached_property
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, SecretStr

from thinkact.models.traits import REQUEST_SECONDS
from thinkact.models.wire import Reply, to_wire

_PATH = "/chat/completions"


class ChatCompletions(BaseChatModel):
    model_name: str
    base_url: str
    api_key: SecretStr = SecretStr("none")
    timeout: float = REQUEST_SECONDS
    use_proxies: bool = True
    options: dict[str, Any] = Field(default_factory=dict)
    """Sent in the body of every request: temperature, max_tokens and so on."""

    @property
    def _llm_type(self) -> str:
        return "chat-completions"

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        if tool_choice in ("any", True):
            tool_choice = "required"
        elif isinstance(tool_choice, str) and tool_choice not in ("auto", "none", "required"):
            tool_choice = {"type": "function", "function": {"name": tool_choice}}
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=schemas or None, tool_choice=tool_choice, **kwargs)

    def request_body(self, messages: list[BaseMessage], **kwargs: Any) -> dict[str, Any]:
        body = {
            "model": self.model_name,
            "messages": [to_wire(message) for message in messages],
            **self.options,
            **kwargs.pop("extra_body", {}),
            **kwargs,
        }
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return {key: value for key, value in body.items() if value is not None}

    def request_hooks(self) -> list[Any]:
        """httpx hooks for blocking requests."""
        return []

    def _client_options(self) -> dict[str, Any]:
        return {
            "base_url": self.base_url,
            "api_key": self.api_key.get_secret_value(),
            "timeout": openai.Timeout(self.timeout, connect=10),
            "max_retries": 0,
        }

    @cached_property
    def _client(self) -> openai.OpenAI:
        hooks = {"request": self.request_hooks()}
        http = openai.DefaultHttpxClient(trust_env=self.use_proxies, event_hooks=hooks)
        return openai.OpenAI(http_client=http, **self._client_options())

    @cached_property
    def _async_clients(self) -> dict[asyncio.AbstractEventLoop, openai.AsyncOpenAI]:
        return {}

    def _async_client(self) -> openai.AsyncOpenAI:
        # Pooled connections belong to the event loop that opened them.
        clients, loop = self._async_clients, asyncio.get_running_loop()
        if loop not in clients:
            for closed in [other for other in list(clients) if other.is_closed()]:
                clients.pop(closed, None)
            http = openai.DefaultAsyncHttpxClient(trust_env=self.use_proxies)
            clients[loop] = openai.AsyncOpenAI(http_client=http, **self._client_options())
        return clients[loop]

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        body = self.request_body(messages, stop=stop, **kwargs)
        return _result(self._client.post(_PATH, body=body, cast_to=object))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        body = self.request_body(messages, stop=stop, **kwargs)
        return _result(await self._async_client().post(_PATH, body=body, cast_to=object))

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        body, reply = self.request_body(messages, stop=stop, **kwargs | {"stream": True}), Reply()
        with self._client.post(
            _PATH, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
        ) as events:
            if _may_be_whole(events.response):
                yield from _unstreamed(events.response.read(), reply)
            for event in events:
                yield ChatGenerationChunk(message=reply.add(event))
        yield ChatGenerationChunk(message=reply.last_chunk())

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        body, reply = self.request_body(messages, stop=stop, **kwargs | {"stream": True}), Reply()
        async with await self._async_client().post(
            _PATH, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
        ) as events:
            if _may_be_whole(events.response):
                for chunk in _unstreamed(await events.response.aread(), reply):
                    yield chunk
            async for event in events:
                yield ChatGenerationChunk(message=reply.add(event))
        yield ChatGenerationChunk(message=reply.last_chunk())


def _may_be_whole(response: Any) -> bool:
    """Some servers cannot stream, and answer such a request with one JSON body."""
    return "application/json" in response.headers.get("content-type", "")


def _unstreamed(body: bytes, reply: Reply) -> Iterator[ChatGenerationChunk]:
    if body.lstrip().startswith(b"{"):
        yield ChatGenerationChunk(message=reply.add(json.loads(body)))


def _result(body: object) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=Reply().whole(body))])
