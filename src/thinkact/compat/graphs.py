"""How LangGraph builds and runs a graph: its nodes, its config and its interrupts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph.constants import CONFIG_KEY_CHECKPOINTER

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.graph.state import CompiledStateGraph, StateGraph
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Interrupt

    Graph = CompiledStateGraph[Any, Any, Any, Any]
    Builder = StateGraph[Any, Any, Any, Any]

G = TypeVar("G")


def interrupts_of(pause: BaseException) -> Sequence[Interrupt]:
    """The questions in a `GraphInterrupt`."""
    interrupts: Sequence[Interrupt] = pause.args[0]
    return interrupts


def is_resume_map(resume: Any) -> bool:
    """Whether LangGraph reads the value of `Command(resume=...)` as answers by interrupt id."""
    return isinstance(resume, dict) and all(re.fullmatch("[0-9a-f]{32}", str(k)) for k in resume)


def inherited_checkpointer(configurable: Mapping[str, Any], default: Any = None) -> Any:
    """The checkpointer of the graph in which this code runs."""
    return configurable.get(CONFIG_KEY_CHECKPOINTER, default)


def is_subgraph(configurable: Mapping[str, Any]) -> bool:
    return CONFIG_KEY_CHECKPOINTER in configurable and bool(configurable.get("checkpoint_ns"))


def is_in_subgraph(config: RunnableConfig) -> bool:
    """Whether the node with this config belongs to a graph that runs inside another."""
    return "|" in config.get("configurable", {}).get("checkpoint_ns", "")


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
