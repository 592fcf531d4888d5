"""Copies of a provider's client: one without retries, and one for each event loop."""

import asyncio
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel

from thinkact.compat import has_default_http_client
from thinkact.models.double_encoding import with_calls_encoded_once
from thinkact.models.profiles import REQUEST_SECONDS, ModelProfile

_OPENAI_CLIENTS = {"root_client", "client", "root_async_client", "async_client"}
# The loop that first used each model's connections. By id, since a model is not hashable.
_first_loops: dict[int, weakref.ref[asyncio.AbstractEventLoop]] = {}


class Clients:
    """A model, and its copies for other event loops: a connection works only on its own loop."""

    def __init__(self, model: BaseChatModel, profile: ModelProfile) -> None:
        self.original, self._profile = model, profile
        self.main = without_sdk_retries(model, profile)
        self._by_loop: dict[asyncio.AbstractEventLoop, BaseChatModel] = {}

    @property
    def allows_retries(self) -> bool:
        is_given = "max_retries" in self.original.model_fields_set
        return not (is_given and getattr(self.original, "max_retries", None) == 0)

    async def for_running_loop(self) -> BaseChatModel:
        loop, key = asyncio.get_running_loop(), id(self.original)
        if key not in _first_loops:
            weakref.finalize(self.original, _first_loops.pop, key, None)
        if _first_loops.setdefault(key, weakref.ref(loop))() is loop:
            return self.main
        if loop not in self._by_loop:
            for closed in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(closed, None)
            self._by_loop[loop] = await asyncio.to_thread(self._reconnected)
        return self._by_loop[loop]

    def _reconnected(self) -> BaseChatModel:
        model = self.original
        if self._profile.client == "openai":
            # A client that the user made has settings that are not among the model's fields.
            if not has_default_http_client(getattr(model, "root_async_client", None)):
                return self.main
            fields = {k: v for k, v in _given_fields(model).items() if k not in _OPENAI_CLIENTS}
            model = type(model)(**fields)
        return without_sdk_retries(model, self._profile)


def without_sdk_retries(model: BaseChatModel, profile: ModelProfile) -> BaseChatModel:
    """Copy the model with a client that has a timeout, and no retries to multiply ours."""
    if profile.client == "openai":
        clients: dict[str, Any] = {}
        for root_field, field in (("root_client", "client"), ("root_async_client", "async_client")):
            if root := getattr(model, root_field, None):
                copy = root.with_options(max_retries=0, timeout=root.timeout or REQUEST_SECONDS)
                chat, responses = copy.chat.completions, copy.responses
                chat.create = with_calls_encoded_once(_skip_type_walk("messages", chat.create))
                responses.create = _skip_type_walk("input", responses.create)
                clients |= {root_field: copy, field: chat}
        return model.model_copy(update=clients)
    if profile.client:
        # These build their client once and keep it, so a plain copy would share it.
        fields = _given_fields(model)
        if profile.client == "rebuilt_with_timeout" and not fields.get("default_request_timeout"):
            fields["default_request_timeout"] = REQUEST_SECONDS
        if "max_retries" in type(model).model_fields:
            fields["max_retries"] = 0
        return type(model)(**fields)
    return model


def _given_fields(model: BaseChatModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in model.model_fields_set}


def _skip_type_walk(history: str, create: Callable[..., Any]) -> Callable[..., Any]:
    """Send the history and the tools as `extra_body`.

    Or else the SDK walks the type hints of each message and each tool at each step.
    """

    @wraps(create)
    def send(**request: Any) -> Any:
        for name in (history, "tools"):
            if isinstance(items := request.get(name), list):
                extra = {name: items, **(request.get("extra_body") or {})}
                request |= {name: items[-1:], "extra_body": extra}
        return create(**request)

    return send
