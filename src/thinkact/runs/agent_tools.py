"""Finding an agent's tools, also inside its subagents and programs."""

from collections.abc import Iterator, Sequence

from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph

from thinkact.compat import tools_of
from thinkact.graph import Graph
from thinkact.resources import resource_of
from thinkact.tool_calls.declaration import program_tools_of

NamedTool = tuple[list[str], BaseTool]
"""A tool, with its name after those of the subagents or the program that it is in."""


def tools_within(agent: Graph, callers: Sequence[str] = ()) -> Iterator[NamedTool]:
    graphs = [agent, *(graph for _, graph in agent.get_subgraphs(recurse=True))]
    for graph in (graph for graph in graphs if isinstance(graph, CompiledStateGraph)):
        for name, tool in tools_of(graph).items():
            yield [*callers, name], tool
            for inner in program_tools_of(tool) or ():
                yield [*callers, name, inner.name], inner
            if subagent := resource_of(tool, CompiledStateGraph):
                yield from tools_within(subagent, [*callers, name])


def tools_by_name(agent: Graph) -> dict[str, BaseTool]:
    """The agent's own tools, and each inner one whose name no other tool has."""
    found: dict[str, dict[int, BaseTool]] = {}
    for _, tool in tools_within(agent):
        found.setdefault(tool.name, {})[id(tool)] = tool
    unique = {name: tools.popitem()[1] for name, tools in found.items() if len(tools) == 1}
    return unique | tools_of(agent)
