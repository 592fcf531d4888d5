"""A pattern's roles as a graph, whose nodes share the loop's limits, window and gate."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, TypedDict

from langchain_core.messages import AnyMessage, SystemMessage
from langchain_core.tools import BaseTool
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Send

from thinkact.effects.calls import open_calls
from thinkact.effects.graph import Graph
from thinkact.effects.marks import ending_of
from thinkact.errors import SetupError
from thinkact.loop.steps import latest
from thinkact.nodes import step_node, tools_node
from thinkact.patterns.parts import Parts, Pattern, finished
from thinkact.patterns.turn import Progress, Role, play

TOOLS = "tools"
_COMPILE_OPTIONS = {"checkpointer", "store", "interrupt_before", "interrupt_after", "debug", "name"}


class State(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    stop_reason: Annotated[str | None, latest]


def wired(
    pattern: Pattern,
    parts: Parts,
    roles: Mapping[str, Role],
    edges: Mapping[str, Sequence[str]],
    next_node: Callable[[Progress], str],
) -> Graph:
    """The first role starts. Calls go to the tools, an ending ends, and `next_node` does the rest.

    It sees only the messages, so a thread can be resumed or forked at any of them.
    """
    tools = _checked_tools(pattern, parts)
    system = parts.system_prompt
    builder = StateGraph(State, context_schema=parts.options.get("context_schema"))
    for name, role in roles.items():
        node = step_node(
            parts.model,
            tools,
            SystemMessage(system) if isinstance(system, str) else system,
            parts.protocol,
            parts.limits,
            parts.prepare_messages,
            name=name,
            around=partial(play, role),
        )
        builder.add_node(name, node)
    if TOOLS in edges:
        builder.add_node(
            TOOLS, tools_node(tools, approve=parts.needs_approval, limits=parts.limits)
        )

    def route(usual: Sequence[str], state: State) -> str | list[Send]:
        progress = Progress.of(state["messages"])
        if progress.work and ending_of(progress.work[-1]):
            return END
        calls = open_calls(progress.work)
        if calls and TOOLS not in edges:
            raise SetupError(f"The pattern {pattern.name} has no tools. Resume this with react.")
        if calls:
            return [Send(TOOLS, [call]) for call in calls]
        # A call of an earlier run that is made again can put a node out of its usual order.
        target = next_node(progress)
        return target if target in usual else [Send(target, state)]

    first = next(iter(roles))
    builder.add_edge(START, first)
    for name in roles:
        usual = [*edges.get(name, ()), END]
        builder.add_conditional_edges(name, partial(route, usual), usual)
    if TOOLS in edges:
        (worker,) = edges[TOOLS]
        builder.add_edge(TOOLS, worker)
    options = {key: value for key, value in parts.options.items() if key in _COMPILE_OPTIONS}
    return finished(builder.compile(**options))


def _checked_tools(pattern: Pattern, parts: Parts) -> list[BaseTool]:
    tools = [each for each in parts.tools if isinstance(each, BaseTool)]
    given = {
        "middleware": parts.middleware,
        "a prompt that is a function": parts.prompt,
        "a tool that the provider runs": len(tools) < len(parts.tools),
        **{
            k: v for k, v in parts.options.items() if k not in {*_COMPILE_OPTIONS, "context_schema"}
        },
    }
    for name in filter(given.get, given):
        raise SetupError(
            f"The pattern {pattern.name} does not take {name} here. "
            "Use react with no fallback, act, direct or supervisor."
        )
    return tools
