"""The only package that relies on what LangGraph and LangChain do not promise.

tests/test_compat.py checks each assumption. Imports are late, to keep `thinkact threads` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thinkact.compat.chat_openai import (
    chat_openai_messages,
    has_default_http_client,
    is_chat_completions_call,
    is_chat_openai,
)
from thinkact.compat.checkpoints import (
    ERROR_CHANNEL,
    INTERRUPT_CHANNEL,
    count_tasks,
    error_class_name,
    is_internal_channel,
    is_node_task,
    is_state_channel,
    is_transcript,
    may_construct,
    pauses_of_step,
    pending_interrupts,
    unapplied_input,
    writes_that_withdraw,
    written_in_latest_run,
)
from thinkact.compat.graphs import (
    checkpoint_of_step,
    copy_as,
    copy_node,
    empty_builder_like,
    hook_nodes,
    inherited_checkpointer,
    interrupts_of,
    is_in_subgraph,
    is_resume_map,
    is_subgraph,
    model_node_behind_hooks,
    reducer_of,
    tools_of,
)
from thinkact.compat.models import (
    configurable_choices,
    configured_model,
    is_streamed_to_caller,
    without_ambient_callbacks,
)
from thinkact.compat.tools import (
    injected_arguments,
    injected_names,
    parse_input,
    unknown_tools_message,
    with_parsed_input,
)

if TYPE_CHECKING:
    from langgraph.errors import GraphBubbleUp, GraphInterrupt

__all__ = [
    "ERROR_CHANNEL",
    "INTERRUPT_CHANNEL",
    "GraphBubbleUp",
    "GraphInterrupt",
    "chat_openai_messages",
    "checkpoint_of_step",
    "configurable_choices",
    "configured_model",
    "copy_as",
    "copy_node",
    "count_tasks",
    "empty_builder_like",
    "error_class_name",
    "has_default_http_client",
    "hook_nodes",
    "inherited_checkpointer",
    "injected_arguments",
    "injected_names",
    "interrupts_of",
    "is_chat_completions_call",
    "is_chat_openai",
    "is_in_subgraph",
    "is_internal_channel",
    "is_node_task",
    "is_resume_map",
    "is_state_channel",
    "is_streamed_to_caller",
    "is_subgraph",
    "is_transcript",
    "may_construct",
    "model_node_behind_hooks",
    "parse_input",
    "pauses_of_step",
    "pending_interrupts",
    "reducer_of",
    "tools_of",
    "unapplied_input",
    "unknown_tools_message",
    "with_parsed_input",
    "without_ambient_callbacks",
    "writes_that_withdraw",
    "written_in_latest_run",
]


def __getattr__(name: str) -> Any:
    """`GraphInterrupt` pauses a graph with ids of our own. It is a `GraphBubbleUp`, as is
    every exception that LangGraph uses for control, and that must not be taken for a failure.
    """
    if name in ("GraphInterrupt", "GraphBubbleUp"):
        return getattr(import_module("langgraph.errors"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
