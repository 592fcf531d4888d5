"""The embedded model: llama.cpp in this process, behind a loopback port with a random key."""

import asyncio
import atexit
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import Any
from weakref import WeakSet

import httpx2
from langchain_core.messages import BaseMessage
from pydantic import Field, SecretStr

from thinkact import flow
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.models.completions import ChatCompletions
from thinkact.models.info import ModelInfo
from thinkact.models.local.prefix_cache import PrefixCache
from thinkact.models.local.weights import cache_folder, find_weights
from thinkact.models.openai_format import to_openai_message

DEFAULT_CONTEXT_TOKENS = 8192
_REPLY_TOKENS = 2048
_PROMPT_CACHE_MIB = 2048
# Reading a long prompt on a slow processor can take many minutes.
_REQUEST_SECONDS = 3600
# The engine can stop only between batches, and its own 2,048 take a minute on a slow processor.
_BATCH_TOKENS = 128

_connections: WeakSet[socket.socket] = WeakSet()


class EmbeddedModel(ChatCompletions):
    server_properties: dict[str, Any] = Field(repr=False)
    """What the engine says of its model: its size, window and chat template."""
    prefix_cache: PrefixCache | None = Field(repr=False, exclude=True)

    def request_hooks(self) -> list[Any]:
        return [_track_connection]

    def request_options(self, **kwargs: Any) -> dict[str, Any]:
        return self._profile_options() | super().request_options(**kwargs)

    def _profile_options(self) -> dict[str, Any]:
        profile = ModelInfo(self).profile
        return {**profile.sampling, "chat_template_kwargs": dict(profile.template_options)}

    def load_prefix(self, messages: list[BaseMessage], options: dict[str, Any]) -> Flow[None]:
        """Load or save the KV cache of the system prompt and tools, but never of a turn."""
        if not self.prefix_cache:
            return
        start = takewhile(lambda message: message.type == "system", messages)
        merged = self._profile_options() | self.options | options
        request = {
            name: merged[name] for name in ("tools", "chat_template_kwargs") if merged.get(name)
        }
        request["messages"] = list(map(to_openai_message, start))
        load = partial(self.prefix_cache.load, request)
        yield from flow.wait(load, lambda: asyncio.wrap_future(flow.in_daemon_thread(load)))


def _track_connection(request: Any) -> None:
    request.extensions.update(trace=_note_connection)


def _note_connection(event: str, details: dict[str, Any]) -> None:
    if event == "connection.connect_tcp.complete":
        _connections.add(details["return_value"].get_extra_info("socket"))


@atexit.register
def _stop_engines() -> None:
    """Close open requests, then stop the engines.

    An engine that works during the exit crashes, and one with an open request will not stop.
    """
    for connection in list(_connections):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    _start.cache_clear()


@dataclass(frozen=True)
class _Engine:
    server: Any
    key: SecretStr
    properties: dict[str, Any]
    prefix_cache: PrefixCache | None


def load_embedded(
    source: str,
    *,
    context_tokens: int | None = None,
    threads: int | None = None,
    chat_template: str = "",
    **options: Any,
) -> EmbeddedModel:
    """`chat_template` is Jinja text that takes the place of the file's own."""
    path, name = find_weights(source)
    engine = _start(
        path.resolve(), context_tokens or DEFAULT_CONTEXT_TOKENS, threads, chat_template
    )
    window = engine.properties["default_generation_settings"]["n_ctx"]
    return EmbeddedModel(
        model_name=name,
        base_url=f"{engine.server.listening_address}/v1",
        api_key=engine.key,
        use_proxies=False,
        timeout=_REQUEST_SECONDS,
        prefix_cache=engine.prefix_cache,
        options={"max_tokens": _REPLY_TOKENS, **options},
        server_properties=engine.properties,
        profile={
            "max_input_tokens": window,
            "tool_calling": engine.properties["chat_template_caps"]["supports_tools"],
        },
    )


@cache
def _start(path: Path, context_tokens: int, threads: int | None, chat_template: str) -> _Engine:
    import xllamacpp

    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SetupError(f"{path} is not a GGUF file. Download the model again.")
    key = secrets.token_urlsafe(32)
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {path.stem}  # Or each reply would name the file's whole path.
    params.n_ctx = context_tokens
    params.chat_template = chat_template
    if threads:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.n_parallel = 1
    params.n_batch = _BATCH_TOKENS
    # On a processor, flash attention is the slower way.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.warmup = params.endpoint_slots = False
    if folder := _prefix_folder():
        params.slot_save_path = f"{folder}{os.sep}"
    params.verbosity = 3 if os.environ.get("THINKACT_ENGINE_LOG") else -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise SetupError(
            f"llama.cpp cannot load {path}: it is damaged, of an unknown kind or too large for "
            "the memory. Set THINKACT_ENGINE_LOG=1 to see why."
        ) from error
    client = httpx2.Client(
        base_url=server.listening_address,
        headers={"Authorization": f"Bearer {key}"},
        event_hooks={"request": [_track_connection]},
        trust_env=False,
        timeout=_REQUEST_SECONDS,
    )
    stamp = f"{path} {path.stat().st_size} {path.stat().st_mtime_ns} {version('xllamacpp')}"
    properties = client.get("props").raise_for_status().json()
    [served] = client.get("v1/models").raise_for_status().json()["data"]
    properties["n_params"] = served["meta"]["n_params"]
    prefix_cache = PrefixCache(client, folder, stamp + chat_template) if folder else None
    return _Engine(server, SecretStr(key), properties, prefix_cache)


def _prefix_folder() -> Path | None:
    if os.environ.get("THINKACT_PREFIX_CACHE") == "0":
        return None
    folder = cache_folder().absolute() / "prefixes"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
