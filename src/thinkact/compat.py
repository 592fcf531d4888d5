"""The only module that relies on what LangGraph and LangChain do not promise.

tests/test_compat.py checks each assumption. Imports are late, to keep `thinkact threads` quick.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph.constants import CONFIG_KEY_CHECKPOINTER, START

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
    from langgraph.errors import GraphBubbleUp as GraphBubbleUp
    from langgraph.errors import GraphInterrupt as GraphInterrupt
    from langgraph.graph.state import CompiledStateGraph, StateGraph
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.types import Interrupt

    Graph = CompiledStateGraph[Any, Any, Any, Any]
    Builder = StateGraph[Any, Any, Any, Any]

G = TypeVar("G")

INTERRUPT_CHANNEL, ERROR_CHANNEL = "__interrupt__", "__error__"
"""Where a checkpoint's pending writes hold a task's pause and its error."""
_SENDS_CHANNEL = "__pregel_tasks"
_SERDE_TYPES = "langgraph.checkpoint.serde.types"
_STRUCTURED_TOOL_KEYWORDS = ("self", "config", "run_manager", "callbacks")


def __getattr__(name: str) -> Any:
    """`GraphInterrupt` pauses a graph with ids of our own. It is a `GraphBubbleUp`, as is
    every exception that LangGraph uses for control, and that must not be taken for a failure.
    """
    if name in ("GraphInterrupt", "GraphBubbleUp"):
        return getattr(import_module("langgraph.errors"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def interrupts_of(pause: BaseException) -> Sequence[Interrupt]:
    """The questions in a `GraphInterrupt`."""
    interrupts: Sequence[Interrupt] = pause.args[0]
    return interrupts


def is_resume_map(resume: Any) -> bool:
    """Whether LangGraph reads the value of `Command(resume=...)` as answers by interrupt id."""
    return isinstance(resume, dict) and all(re.fullmatch("[0-9a-f]{32}", str(k)) for k in resume)


def is_internal_channel(name: str) -> bool:
    return name.startswith("__")


def pending_interrupts(saved: CheckpointTuple) -> list[Interrupt]:
    """The interrupts of a checkpoint's unfinished tasks, read without the graph."""
    writes = saved.pending_writes or []
    finished = {task for task, channel, _ in writes if not is_internal_channel(channel)}
    pauses = {task: value for task, channel, value in writes if channel == INTERRUPT_CHANNEL}
    return [pending for task, value in pauses.items() if task not in finished for pending in value]


def writes_that_withdraw(saved: CheckpointTuple, ids: Collection[str]) -> dict[str, list[Any]]:
    """By task: the writes that take the interrupts with these ids off a checkpoint.

    LangGraph leaves an answered one there until its task ends, and a task that raises it again
    puts it back.
    """
    return {
        task: [(INTERRUPT_CHANNEL, [pending for pending in value if pending.id not in ids])]
        for task, channel, value in saved.pending_writes or ()
        if channel == INTERRUPT_CHANNEL and any(pending.id in ids for pending in value)
    }


def has_next_step(saved: CheckpointTuple) -> bool:
    """Whether a node is still to run after this checkpoint, read without the graph."""
    values = saved.checkpoint["channel_values"]
    triggers = (name for name in values if not is_state_channel(name))
    return any(name.startswith("branch:") or values[name] for name in triggers)


def written_in_latest_run(saved: CheckpointTuple, key: str) -> Any:
    """The value of a key of the state, or None if it dates from before the latest input."""
    versions: dict[str, Any] = saved.checkpoint["channel_versions"]
    is_new = key in versions and (START not in versions or versions[key] > versions[START])
    return saved.checkpoint["channel_values"].get(key) if is_new else None


def unapplied_input(saved: CheckpointTuple) -> Any:
    """A run's input, if the run got no further than storing it. The next input overwrites it."""
    is_input = saved.metadata.get("source") == "input"
    return saved.checkpoint["channel_values"].get(START) if is_input else None


def count_tasks(checkpoint: Checkpoint) -> int:
    """How many tasks the step after a checkpoint has, at most."""
    values = checkpoint["channel_values"]
    triggers = sum(name == START or name.startswith(("branch:", "join:")) for name in values)
    return triggers + len(values.get(_SENDS_CHANNEL, ()))


def is_node_task(task_path: str) -> bool:
    """Whether it runs a node, and is neither the graph's input nor a `@task` inside a node."""
    return task_path.count("~") == 1


def error_class_name(saved: CheckpointTuple) -> str | None:
    """The class of the exception that ended a checkpoint's task. Only its `repr` is stored."""
    errors = [value for _, channel, value in saved.pending_writes or () if channel == ERROR_CHANNEL]
    return str(errors[-1]).partition("(")[0] if errors else None


def may_construct(serde: Any, module: str, name: str) -> bool:
    """Whether LangGraph's serializer would build this class, given LANGGRAPH_STRICT_MSGPACK."""
    from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES

    allowed = serde._allowed_msgpack_modules
    if allowed is True or (module, name) == (_SERDE_TYPES, "_DeltaSnapshot"):
        return True
    return (module, name) in SAFE_MSGPACK_TYPES or (module, name) in (allowed or ())


def is_transcript(value: Any) -> bool:
    """Whether it belongs to a transcript channel, which LangGraph stores in a way of its own."""
    return type(value).__module__ == _SERDE_TYPES and type(value).__name__.startswith("_Transcript")


def is_state_channel(name: str) -> bool:
    """Whether it is a key of the graph's state, and not one of LangGraph's triggers."""
    return not name.startswith(("__", "branch:", "join:"))


def inherited_checkpointer(configurable: Mapping[str, Any], default: Any = None) -> Any:
    """The checkpointer of the graph in which this code runs."""
    return configurable.get(CONFIG_KEY_CHECKPOINTER, default)


def is_subgraph(configurable: Mapping[str, Any]) -> bool:
    return CONFIG_KEY_CHECKPOINTER in configurable and bool(configurable.get("checkpoint_ns"))


def is_in_subgraph(config: RunnableConfig) -> bool:
    """Whether the node with this config belongs to a graph that runs inside another."""
    return "|" in config.get("configurable", {}).get("checkpoint_ns", "")


def unknown_tools_message(unknown: list[str], registered: list[str]) -> str:
    """LangChain's error for tools that middleware offers and that nothing can run."""
    from langchain.agents.factory import DYNAMIC_TOOL_ERROR_TEMPLATE

    return DYNAMIC_TOOL_ERROR_TEMPLATE.format(
        unknown_tool_names=unknown, available_tool_names=registered
    )


def copy_as(subclass: type[G], graph: Graph) -> G:
    """Copy a compiled graph, in the way that its own `copy` does, into a subclass."""
    return subclass(**{k: v for k, v in vars(graph).items() if k != "__orig_class__"})


def reducer_of(graph: Graph, key: str) -> Any:
    return getattr(graph.channels.get(key), "operator", None)


def tools_of(graph: Graph) -> dict[str, BaseTool]:
    """The tools of all of the graph's tool nodes, by name."""
    from langgraph.prebuilt import ToolNode

    nodes = (node.bound for node in graph.nodes.values() if isinstance(node.bound, ToolNode))
    return {name: tool for node in nodes for name, tool in node.tools_by_name.items()}


_MAX_TOOL_NODES = 256
_tool_nodes: dict[int, ToolNode] = {}
"""By the id of their one tool, since tools are not hashable."""


def _node_with(tool: BaseTool) -> ToolNode:
    """A node inspects its own tools once, and any other at every call, which is slow."""
    from langgraph.prebuilt import ToolNode

    if (node := _tool_nodes.get(id(tool))) is None:
        if len(_tool_nodes) >= _MAX_TOOL_NODES:
            _tool_nodes.clear()
        node = _tool_nodes[id(tool)] = ToolNode([tool])
    return node


def injected_arguments(request: ToolCallRequest) -> dict[str, Any]:
    """What the tools node adds to a call's arguments: the state, the store or the runtime."""
    call: Any = {**request.tool_call, "args": {}}
    assert request.tool
    return _node_with(request.tool)._inject_tool_args(call, request.runtime, request.tool)["args"]


def injected_names(tool: BaseTool) -> set[str]:
    """The injected parameters of the tool's function, which its schema need not have."""
    from langchain_core.tools.base import _get_runnable_config_param

    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    by_name = signature(function).parameters.keys() & {"callbacks", "run_manager"}
    by_type = filter(None, [_get_runnable_config_param(function)])
    return {*tool._injected_args_keys, *by_name, *by_type}


def parse_input(tool: BaseTool, arguments: dict[str, Any], call_id: str | None) -> dict[str, Any]:
    """The keyword arguments that LangChain makes of a call's arguments."""
    parsed = tool._parse_input(dict(arguments), call_id)
    return parsed if isinstance(parsed, dict) else arguments


def with_parsed_input(
    tool: BaseTool, values: dict[str, Any], on_return: Callable[[Any], Any]
) -> BaseTool:
    """A stand-in that runs `tool` with exactly `values`, and does not validate them again.

    `on_return` gets what the tool's own code has returned, and gives what LangChain reads.
    """
    from langchain_core.tools import StructuredTool

    # LangChain would take these for its own, and the function would run with its defaults.
    clashing = {name: values[name] for name in _STRUCTURED_TOOL_KEYWORDS if name in values}
    if clashing and isinstance(tool, StructuredTool):
        values = {name: value for name, value in values.items() if name not in clashing}
        functions = {"func": tool.func, "coroutine": tool.coroutine}
        bound = {name: _binding(f, clashing) for name, f in functions.items() if f}
        tool = tool.model_copy(update=bound)

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return on_return(tool._run(*args, **kwargs))

    @wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return on_return(await tool._arun(*args, **kwargs))

    stand_in = tool.model_copy()
    vars(stand_in).update(_parse_input=lambda *_, **__: values, _run=run, _arun=arun)
    if getattr(tool.args_schema, "model_fields", None) == {}:
        stand_in.args_schema = None  # LangChain would drop the extra arguments that it allows.
    return stand_in


def _binding(function: Callable[..., Any], fixed: dict[str, Any]) -> Callable[..., Any]:
    return wraps(function)(lambda *args, **kwargs: function(*args, **kwargs | fixed))


def checkpoint_of_step(request: ToolCallRequest) -> tuple[Any, Any]:
    """The checkpointer, if any, and the config of the checkpoint that the call's task began at."""
    configurable, step = request.runtime.config["configurable"], request.runtime.execution_info
    checkpointer = inherited_checkpointer(configurable)
    if not (checkpointer and step):
        return None, None
    # The task's namespace is that of its graph, and then its own part.
    namespace = step.checkpoint_ns.rpartition("|")[0]
    place = {"checkpoint_ns": namespace, "checkpoint_id": step.checkpoint_id}
    return checkpointer, {"configurable": {**configurable, **place}}


def empty_builder_like(agent: Graph) -> Builder:
    """A builder with the state, input, output and context of `agent`, and no nodes."""
    from langgraph.graph import StateGraph

    old = agent.builder
    schemas = {"input_schema": old.input_schema, "output_schema": old.output_schema}
    return StateGraph(old.state_schema, old.context_schema, **schemas)


def copy_node(agent: Graph, name: str, builder: Builder, new_name: str) -> None:
    """Add a node of LangChain's agent, such as "model" or "tools", to another graph."""
    builder.nodes[new_name] = agent.builder.nodes[name]


def hook_nodes(agent: Graph, hook: str) -> list[str]:
    """The nodes that run a middleware hook such as "before_model", in the order of running."""
    names = [name for name in agent.builder.nodes if name.endswith(f".{hook}")]
    return names[::-1] if hook.startswith("after") else names


def model_node_behind_hooks(agent: Graph) -> str | None:
    """The first model node, if there are hooks. All model nodes then lead to the same place."""
    suffixes = (".before_agent", ".before_model", ".after_model", ".after_agent")
    names = list(agent.builder.nodes)
    return names[0] if any(name.endswith(suffixes) for name in names) else None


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
