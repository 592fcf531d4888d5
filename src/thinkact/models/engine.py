"""The embedded model: llama.cpp in this process, behind a loopback port with a random key."""

import os
import re
import secrets
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import httpx
from langchain_core.messages import BaseMessage
from pydantic import SecretStr

from thinkact.errors import SetupError
from thinkact.models.completions import ChatCompletions
from thinkact.models.weights import find_weights

DEFAULT_CONTEXT_TOKENS = 8192
_REPLY_TOKENS = 2048
_PROMPT_CACHE_MIB = 2048
# The angle or square bracket that opens a chat template's control token.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜][^<>\s]+[|｜]>|/?s>|(?:start|end)_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


class EmbeddedModel(ChatCompletions):
    def request_body(self, messages: list[BaseMessage], **kwargs: Any) -> dict[str, Any]:
        body = super().request_body(messages, **kwargs)
        # llama.cpp reads control tokens anywhere in a prompt, so text could forge a turn.
        for message in body["messages"]:
            if isinstance(message["content"], str):
                message["content"] = _CONTROL_TOKEN.sub("\\g<0>\u200b", message["content"])
        return body


@dataclass(frozen=True)
class _Engine:
    server: Any
    key: SecretStr
    properties: dict[str, Any]


def load_embedded(
    source: str, *, context_tokens: int | None = None, **options: Any
) -> EmbeddedModel:
    path, name = find_weights(source)
    engine = _start(path.resolve(), context_tokens or DEFAULT_CONTEXT_TOKENS)
    window = engine.properties["default_generation_settings"]["n_ctx"]
    return EmbeddedModel(
        model_name=name,
        base_url=f"{engine.server.listening_address}/v1",
        api_key=engine.key,
        use_proxies=False,
        # Reading a long prompt on a slow processor can take many minutes.
        timeout=3600,
        options={"temperature": 0, "max_tokens": _REPLY_TOKENS, **options},
        profile={
            "max_input_tokens": window,
            "tool_calling": engine.properties["chat_template_caps"]["supports_tools"],
        },
    )


@cache
def _start(path: Path, context_tokens: int) -> _Engine:
    import xllamacpp

    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SetupError(f"{path} is not a GGUF file. Download the model again.")
    key = secrets.token_urlsafe(32)
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx = context_tokens
    params.n_parallel = 1
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.warmup = params.endpoint_slots = False
    params.verbosity = 3 if os.environ.get("THINKACT_ENGINE_LOG") else -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise SetupError(
            f"llama.cpp cannot load {path}: it is damaged, of an unknown kind or too large for "
            "the memory. Set THINKACT_ENGINE_LOG=1 to see why."
        ) from error
    properties = httpx.get(
        f"{server.listening_address}/props",
        headers={"Authorization": f"Bearer {key}"},
        trust_env=False,
        timeout=60,
    )
    return _Engine(server, SecretStr(key), properties.raise_for_status().json())
