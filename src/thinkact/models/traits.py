"""What a chat model is and can do, read from the outside."""

import os
from collections.abc import Iterator
from typing import Any

import httpx2
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from thinkact import flow
from thinkact.flow import Flow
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
        self._properties: dict[str, Any] = getattr(model, "server_properties", {})
        self._is_unasked = self.kind in ("compatible", "openai") and bool(self.url)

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
        # The server knows best: any name can be given to the model that it serves.
        stated = self._served("chat_template_caps", "supports_tools")
        if stated is None:
            stated = (self._model.profile or {}).get("tool_calling")
        return stated is not False

    @property
    def chat_template(self) -> str:
        """With its end and start tokens; empty where the server does not publish it."""
        parts = (self._properties.get(key) for key in ("chat_template", "bos_token", "eos_token"))
        return " ".join(part for part in parts if isinstance(part, str))

    @property
    def end_token(self) -> str:
        return str(self._properties.get("eos_token") or "")

    @property
    def window(self) -> int | None:
        stated = (self._model.profile or {}).get("max_input_tokens")
        served = self._served("default_generation_settings", "n_ctx")
        return served or getattr(self._model, "num_ctx", None) or stated

    def masked(self, text: str) -> str:
        """`text` without the model's keys, which some servers quote in their errors."""
        for secret in map(str.strip, self._secrets()):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return without_secrets(text)

    def _secrets(self) -> Iterator[str]:
        for name, value in (*vars(self._model).items(), *os.environ.items()):
            if isinstance(value, SecretStr):
                yield value.get_secret_value()
            elif isinstance(value, str) and names_a_secret(name):
                yield value

    def ask_server(self) -> Flow[None]:
        """llama.cpp's server drops tools that its chat template lacks, and tells only if asked."""
        if self._is_unasked:
            yield from flow.offload(self._read_properties)

    def _read_properties(self) -> None:
        key = getattr(self._model, "api_key", None) or getattr(self._model, "openai_api_key", None)
        token = key.get_secret_value() if isinstance(key, SecretStr) else "none"
        try:
            reply = httpx2.get(
                self.url.rstrip("/").removesuffix("/v1") + "/props",
                headers={"Authorization": f"Bearer {token}"},
                timeout=3,
            )
            if reply.status_code == httpx2.codes.SERVICE_UNAVAILABLE:
                return  # It is loading its model.
            self._properties = dict(reply.raise_for_status().json())
        except httpx2.ConnectError:
            return
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError):
            pass  # Another kind of server.
        self._is_unasked = False

    def _served(self, group: str, name: str) -> Any:
        values = self._properties.get(group)
        return values.get(name) if isinstance(values, dict) else None

    def _first_text(self, *names: str) -> str:
        values = (getattr(self._model, name, None) for name in names)
        return next((value for value in values if isinstance(value, str) and value), "")
