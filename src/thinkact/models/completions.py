"""A chat model for OpenAI-compatible servers.

ChatOpenAI keeps to OpenAI's own fields. It drops the thoughts and opaque signatures that other
servers send and expect back, and it loses streamed calls that come without an index.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from functools import cached_property
from typing import Any, cast

import httpx2
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, SecretStr
from pydantic_core import to_json

from thinkact import flow
from thinkact.flow import Flow, Source
from thinkact.models.converting import converted_once
from thinkact.models.openai_format import ErrorResponse, ReplyBuilder, to_openai_message
from thinkact.models.profiles import REQUEST_SECONDS

_PATH = "/chat/completions"
_END = "[DONE]"
_END_SECONDS = 0.1
# The Responses API has other names for these, which ChatOpenAI knows.
_RESPONSES_OPTIONS = ("max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity")


def _url_below(base_url: str, path: str) -> httpx2.URL:
    """`path` under the base URL, and before its query. The URL may end in it already."""
    url = httpx2.URL(base_url)
    start = url.raw_path.decode().partition("?")[0].rstrip("/").removesuffix(path)
    return url.copy_with(path=start + path)


def _each_as_json(values: Iterable[Any]) -> list[bytes]:
    return list(map(to_json, values))


def _messages_as_json(messages: Sequence[BaseMessage]) -> list[bytes]:
    return _each_as_json(map(to_openai_message, messages))


class ChatCompletions(BaseChatModel):
    model_name: str
    base_url: str
    api_key: SecretStr = SecretStr("none")
    timeout: float = REQUEST_SECONDS
    max_retries: int | None = None
    """0 turns off the agent's retries. This client makes none of its own."""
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

    def request_options(self, **kwargs: Any) -> dict[str, Any]:
        """All of a request's body but its messages."""
        body = {"model": self.model_name, **self.options, **kwargs.pop("extra_body", {}), **kwargs}
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return {key: value for key, value in body.items() if value is not None}

    def request_body(self, messages: list[BaseMessage], **kwargs: Any) -> bytes:
        """The request as JSON. A run encodes each message and the tools once."""
        options = self.request_options(**kwargs)
        tools = options.pop("tools", None)
        fields = [b"%b:%b" % (to_json(name), to_json(value)) for name, value in options.items()]
        if tools is not None:
            [encoded_tools] = converted_once("tools as JSON", _each_as_json, [tools])
            fields.append(b'"tools":' + encoded_tools)
        history = converted_once("messages as JSON", _messages_as_json, messages)
        # Joined once, since a long history is slow to copy.
        return b"".join([b"{", b",".join(fields), b',"messages":[', b",".join(history), b"]}"])

    def request_hooks(self) -> list[Any]:
        """httpx hooks for blocking requests."""
        return []

    @cached_property
    def _url(self) -> httpx2.URL:
        return _url_below(self.base_url, _PATH)

    def responses_model(self) -> BaseChatModel:
        """The same model through OpenAI's Responses API."""
        from langchain_openai import ChatOpenAI

        # Azure has that API beside its deployments, not below one.
        root = re.sub(r"(/deployments/[^/]+)?/chat/completions$", "", self._url.path)
        own = {name: value for name, value in self.options.items() if name in _RESPONSES_OPTIONS}
        async_client = None
        with suppress(RuntimeError):  # No event loop is running.
            async_client = self._async_client()
        return ChatOpenAI(
            http_client=self._client,
            http_async_client=async_client,
            model=self.model_name,
            base_url=str(self._url.copy_with(path=root, query=None)),
            default_query=dict(self._url.params),
            api_key=self.api_key,
            timeout=self.timeout,
            max_retries=0,
            use_responses_api=True,
            extra_body={name: value for name, value in self.options.items() if name not in own},
            **own,
        )

    def _client_options(self) -> dict[str, Any]:
        key = self.api_key.get_secret_value()
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        is_azure = "api-version" in self._url.params
        return {
            "headers": {**headers, "api-key": key} if is_azure else headers,
            "timeout": httpx2.Timeout(self.timeout, connect=10),
            "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
            "follow_redirects": not is_azure,  # Its header would go on to another host.
            "trust_env": self.use_proxies,
        }

    @cached_property
    def _client(self) -> httpx2.Client:
        hooks = {"request": self.request_hooks()}
        return httpx2.Client(event_hooks=hooks, **self._client_options())

    @cached_property
    def _async_clients(self) -> dict[asyncio.AbstractEventLoop, httpx2.AsyncClient]:
        return {}

    def _async_client(self) -> httpx2.AsyncClient:
        # Pooled connections belong to the event loop that opened them.
        clients, loop = self._async_clients, asyncio.get_running_loop()
        if loop not in clients:
            for closed in [other for other in list(clients) if other.is_closed()]:
                clients.pop(closed, None)
            clients[loop] = httpx2.AsyncClient(**self._client_options())
        return clients[loop]

    def send(self, messages: list[BaseMessage], **options: Any) -> Flow[AIMessage]:
        """Make one request, without LangChain's callbacks, cache and passes over the messages."""
        result = yield from flow.wait(
            lambda: self._generate(messages, **options),
            lambda: self._agenerate(messages, **options),
        )
        return cast(AIMessage, result.generations[0].message)

    def send_for_stream(self, messages: list[BaseMessage], **options: Any) -> Source[Any]:
        """Like `send`, for the reply's chunks."""
        return Source(
            lambda: self._chunks(messages, **options), lambda: self._achunks(messages, **options)
        )

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        body = self.request_body(messages, stop=stop, **kwargs)
        return _result(self._client.post(self._url, content=body))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        body = self.request_body(messages, stop=stop, **kwargs)
        return _result(await self._async_client().post(self._url, content=body))

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        with closing(self._chunks(messages, stop=stop, **kwargs)) as chunks:
            for chunk in chunks:
                yield ChatGenerationChunk(message=chunk)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async with aclosing(self._achunks(messages, stop=stop, **kwargs)) as chunks:
            async for chunk in chunks:
                yield ChatGenerationChunk(message=chunk)

    def _chunks(self, messages: list[BaseMessage], **options: Any) -> Generator[AIMessageChunk]:
        body, reply = self.request_body(messages, **options | {"stream": True}), ReplyBuilder()
        with self._client.stream("POST", self._url, content=body) as response:
            if _may_be_unstreamed(response):
                response.read()
                yield from _body_chunks(response, reply)
            for event in _events(response):
                if event.data.startswith(_END):
                    break
                if event.data:
                    yield reply.add(event.json())
        yield reply.last_chunk()

    async def _achunks(
        self, messages: list[BaseMessage], **options: Any
    ) -> AsyncGenerator[AIMessageChunk]:
        body, reply = self.request_body(messages, **options | {"stream": True}), ReplyBuilder()
        async with self._async_client().stream("POST", self._url, content=body) as response:
            if _may_be_unstreamed(response):
                await response.aread()
                for chunk in _body_chunks(response, reply):
                    yield chunk
            events = aiter(_events(response))
            async for event in events:
                if event.data.startswith(_END):
                    await _read_to_end(events)
                    break
                if event.data:
                    yield reply.add(event.json())
        yield reply.last_chunk()


async def _read_to_end(events: AsyncIterator[Any]) -> None:
    """Only then can the connection be used again. A server that is slow to end loses it."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_END_SECONDS):
            async for _ in events:
                pass


def _may_be_unstreamed(response: httpx2.Response) -> bool:
    """Whether one body may come in place of events: an error, or a server that cannot stream."""
    is_json = "application/json" in response.headers.get("content-type", "")
    return is_json or not response.is_success


def _body_chunks(response: httpx2.Response, reply: ReplyBuilder) -> Iterator[AIMessageChunk]:
    if not response.is_success or response.content.lstrip().startswith(b"{"):
        yield reply.add(_body_of(response))


def _events(response: httpx2.Response) -> httpx2.EventSource:
    response.headers["content-type"] = "text/event-stream"  # Some servers mislabel it.
    return httpx2.EventSource(response, max_event_size=None)


def _body_of(response: httpx2.Response) -> Any:
    try:
        body = response.json()
    except ValueError:
        body = response.text
    if not response.is_success:
        raise ErrorResponse(body, response)
    return body


def _result(response: httpx2.Response) -> ChatResult:
    message = ReplyBuilder().from_body(_body_of(response))
    return ChatResult(generations=[ChatGeneration(message=message)])
