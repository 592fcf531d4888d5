"""How LangChain configures a chat model, and which callbacks it adds to a call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig


@contextmanager
def without_ambient_callbacks() -> Iterator[None]:
    """Turn off the handlers that LangChain adds to every call from context variables.

    `get_usage_metadata_callback` and LangSmith would count a wrapper's call and its model's.
    """
    from langchain_core.tracers import context
    from langsmith import tracing_context

    variables: list[Any] = [hook[0] for hook in context._configure_hooks]
    with tracing_context(enabled=False), ExitStack() as restore:
        for variable in (*variables, context.tracing_v2_callback_var):
            restore.callback(variable.reset, variable.set(None))
        yield


def is_streamed_to_caller(run_manager: Any) -> bool:
    """Whether `stream_mode="messages"` or `astream_events` waits for this model call's tokens."""
    handlers = getattr(run_manager, "handlers", ())
    return any(hasattr(handler, "tap_output_iter") for handler in handlers)


def configurable_choices(model: Any, config: RunnableConfig) -> dict[str, Any] | None:
    """What `config` sets of a configurable model, or None if it is not such a model."""
    from langchain.chat_models.base import _ConfigurableModel
    from langchain_core.runnables.configurable import DynamicRunnable

    if isinstance(model, _ConfigurableModel):
        return model._model_params(config)
    if isinstance(model, DynamicRunnable):
        given = config.get("configurable", {})
        return {spec.id: given[spec.id] for spec in model.config_specs if spec.id in given}
    return None


def configured_model(model: Any, config: RunnableConfig) -> Any:
    """The model that a configurable one stands for under `config`."""
    from langchain.chat_models.base import _ConfigurableModel

    if isinstance(model, _ConfigurableModel):
        return model._model(config)
    chosen, _ = model.prepare(config)
    return chosen.with_config(model.config) if model.config else chosen
