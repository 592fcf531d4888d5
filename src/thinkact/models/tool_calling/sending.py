"""Handing a request to a client, without the work on old messages that nothing would notice."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding

from thinkact import compat, flow
from thinkact.flow import Flow, Source
from thinkact.models.completions import ChatCompletions
from thinkact.models.converting import converted_once

Options = dict[str, Any]


def invoke(
    model: Runnable[Any, Any], messages: list[BaseMessage], options: Options
) -> Flow[AIMessage]:
    client, bound_options = _unbound(model)
    all_options = bound_options | options
    if type(client) is ChatCompletions and not (_has_hooks(client) or all_options.get("stream")):
        return client.send(messages, **all_options)
    model, messages, options = _prepared(model, messages, options)
    return flow.wait(
        lambda: model.invoke(messages, **options), lambda: model.ainvoke(messages, **options)
    )


def stream(model: Runnable[Any, Any], messages: list[BaseMessage], options: Options) -> Source[Any]:
    client, bound_options = _unbound(model)
    if type(client) is ChatCompletions and not (_has_hooks(client) or client.disable_streaming):
        return client.send_for_stream(messages, **bound_options | options)
    model, messages, options = _prepared(model, messages, options)
    return Source(
        lambda: model.stream(messages, **options), lambda: model.astream(messages, **options)
    )


def has_cache(model: BaseChatModel) -> bool:
    return get_llm_cache() is not None if model.cache is None else model.cache is not False


def _has_hooks(model: BaseChatModel) -> bool:
    """Whether LangChain has more to do at a call than to make the request."""
    hooks = model.callbacks, model.verbose, model.rate_limiter, model.output_version == "v1"
    return any(hooks) or has_cache(model)


def _unbound(model: Runnable[Any, Any]) -> tuple[Any, Options]:
    return (model.bound, dict(model.kwargs)) if isinstance(model, RunnableBinding) else (model, {})


def _prepared(
    model: Runnable[Any, Any], messages: list[BaseMessage], options: Options
) -> tuple[Runnable[Any, Any], list[BaseMessage], Options]:
    client, bound_options = _unbound(model)
    all_options = bound_options | options
    if compat.is_chat_completions_call(client, all_options) and not _has_hooks(client):
        messages, options = messages[-1:], options | _with_history(client, messages, all_options)
    # The caller's callbacks see the wrapper's checked reply, not each raw try.
    # On the model, since a bound one would merge a config that it is given with the caller's.
    return model.with_config(callbacks=[]), messages, options


def _with_history(client: Any, messages: Sequence[BaseMessage], options: Options) -> Options:
    """The option that carries all messages, which `ChatOpenAI` would convert at every step."""
    convert = partial(compat.chat_openai_messages, client, options)
    history = converted_once(("ChatOpenAI", client.model_name), convert, messages)
    given = options.get("extra_body", client.extra_body) or {}
    return {"extra_body": {"messages": history, **given}}
