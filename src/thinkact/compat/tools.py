"""How LangChain and its tools node give a tool its arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

_STRUCTURED_TOOL_KEYWORDS = ("self", "config", "run_manager", "callbacks")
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


def unknown_tools_message(unknown: list[str], registered: list[str]) -> str:
    """LangChain's error for tools that middleware offers and that nothing can run."""
    from langchain.agents.factory import DYNAMIC_TOOL_ERROR_TEMPLATE

    return DYNAMIC_TOOL_ERROR_TEMPLATE.format(
        unknown_tool_names=unknown, available_tool_names=registered
    )
