"""An agent's tools, where one of them runs programs that call further tools."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from thinkact.resources import resource_of
from thinkact.tool_calls.declaration import ProgramTools, is_agent, program_tools_of


def is_subagent(declared: object) -> bool:
    """`is_agent` holds for a tool that runs programs too."""
    return is_agent(declared) and program_tools_of(declared) is None


def with_program_tools(tools: Iterable[BaseTool]) -> list[BaseTool]:
    """The tools, and those that their programs can call."""
    return [found for outer in tools for found in (outer, *(program_tools_of(outer) or ()))]


def fit_programs(tools: Sequence[Any], withheld: Collection[str] = ()) -> list[Any]:
    """An agent's tools, with programs that cannot call the `withheld` and describe none twice."""
    offered = {given.name for given in tools if isinstance(given, BaseTool)}

    def fitted(given: Any) -> Any:
        if not (program := resource_of(given, ProgramTools)):
            return given
        kept = [inner for inner in program.tools if inner.name not in withheld]
        return program.remake(given, kept, offered)

    return list(map(fitted, tools))
