"""How langchain-openai builds its client and its requests. Nothing here imports it."""

from collections.abc import Sequence
from typing import Any


def has_default_http_client(openai_client: Any) -> bool:
    """Whether LangChain made the connection pool of this client of OpenAI's SDK."""
    pool = getattr(openai_client, "_client", None)
    return type(pool).__module__.startswith("langchain_openai.")


def is_chat_openai(model: Any) -> bool:
    """Whether it is `ChatOpenAI` itself. A subclass may build its requests in any way."""
    kind = type(model)
    return (kind.__module__, kind.__name__) == ("langchain_openai.chat_models.base", "ChatOpenAI")


def is_chat_completions_call(model: Any, options: dict[str, Any]) -> bool:
    """Whether it is `ChatOpenAI` itself, and would not use the Responses API for `options`."""
    return is_chat_openai(model) and not model._use_responses_api(
        {**model._default_params, **options}
    )


def chat_openai_messages(model: Any, options: dict[str, Any], messages: Sequence[Any]) -> Any:
    """Messages as `ChatOpenAI` sends them as chat completions. None depends on its neighbours."""
    return model._get_request_payload(messages, **options)["messages"]
