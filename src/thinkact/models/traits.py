"""What a chat model is and can do, read from the outside."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from thinkact.text import names_a_secret, without_secrets

# By class name, so that no provider's package has to be imported to recognise it.
_KINDS = {
    "EmbeddedModel": "embedded",
    "ChatCompletions": "compatible",
    "BaseChatOpenAI": "openai",
    "ChatAnthropic": "anthropic",
    "ChatOllama": "ollama",
    "GigaChat": "gigachat",
}
_SHORTEST_SECRET = 8
REQUEST_SECONDS = 600


class Traits:
    def __init__(self, model: BaseChatModel) -> None:
        self._model = model
        known = (_KINDS[cls.__name__] for cls in type(model).__mro__ if cls.__name__ in _KINDS)
        self.kind = next(known, type(model).__name__)
        self.name = self._first_text("model_name", "model", "model_id") or type(model).__name__
        self.url = self._first_text("base_url", "openai_api_base", "anthropic_api_url")

    def __str__(self) -> str:
        remote = self.url and self.kind != "embedded"
        return f"{self.name} at {without_secrets(self.url)}" if remote else self.name

    @property
    def takes_schema(self) -> bool:
        """Whether the server can decode under a JSON schema."""
        return self.kind in ("embedded", "compatible", "openai", "ollama")

    @property
    def calls_tools(self) -> bool:
        if type(self._model).bind_tools is BaseChatModel.bind_tools:
            return False
        if (stated := (self._model.profile or {}).get("tool_calling")) is not None:
            return stated
        return bool(self._llama_cpp.get("chat_template_caps", {}).get("supports_tools", True))

    @property
    def window(self) -> int | None:
        stated = (self._model.profile or {}).get("max_input_tokens")
        served = self._llama_cpp.get("default_generation_settings", {}).get("n_ctx")
        return served or getattr(self._model, "num_ctx", None) or stated

    def masked(self, text: str) -> str:
        """`text` without the model's keys, which some servers quote in their errors."""
        for secret in self._secrets():
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return without_secrets(text)

    def _secrets(self) -> Iterator[str]:
        for name, value in (*vars(self._model).items(), *os.environ.items()):
            if isinstance(value, SecretStr):
                yield value.get_secret_value()
            elif isinstance(value, str) and names_a_secret(name):
                yield value

    @cached_property
    def _llama_cpp(self) -> dict[str, Any]:
        """llama.cpp's server drops tools that its chat template lacks, and tells only if asked."""
        if self.kind not in ("compatible", "openai") or not self.url:
            return {}
        key = getattr(self._model, "api_key", None) or getattr(self._model, "openai_api_key", None)
        token = key.get_secret_value() if isinstance(key, SecretStr) else "none"
        try:
            reply = httpx.get(
                self.url.rstrip("/").removesuffix("/v1") + "/props",
                headers={"Authorization": f"Bearer {token}"},
                timeout=3,
            )
            return dict(reply.raise_for_status().json())
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError):
            return {}

    def _first_text(self, *names: str) -> str:
        values = (getattr(self._model, name, None) for name in names)
        return next((value for value in values if isinstance(value, str) and value), "")


def without_own_retries(model: BaseChatModel, kind: str) -> BaseChatModel:
    """A copy whose SDK does not retry, since two layers of retries multiply, nor wait for ever."""
    if kind == "openai":
        clients: dict[str, Any] = {}
        for root_field, field in (("root_client", "client"), ("root_async_client", "async_client")):
            if root := getattr(model, root_field, None):
                clients[root_field] = root.with_options(
                    max_retries=0, timeout=root.timeout or REQUEST_SECONDS
                )
                clients[field] = clients[root_field].chat.completions
        return model.model_copy(update=clients)
    if kind == "anthropic" or (kind == "gigachat" and getattr(model, "max_retries", 0)):
        # These build their client once and keep it, so a plain copy would share it.
        given = {name: getattr(model, name) for name in model.model_fields_set}
        if kind == "anthropic" and not given.get("default_request_timeout"):
            given["default_request_timeout"] = REQUEST_SECONDS
        return type(model)(**{**given, "max_retries": 0})
    return model
