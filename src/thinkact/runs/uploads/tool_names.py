"""Whether a tool over uploads is offered beside an agent's other tools, and under what name."""

from collections.abc import Sequence

from langchain_core.tools import BaseTool

from thinkact.resources import resource_of
from thinkact.runs.settings import Settings
from thinkact.tools.documents.indexes import IndexedFolder
from thinkact.tools.sql.tools import SqlSetup


def is_remade(tool: BaseTool, resources: Sequence[type] = (SqlSetup, IndexedFolder)) -> bool:
    """Whether it is a ready-made tool for data or documents, whose place a new one takes."""
    return any(resource_of(tool, kind) for kind in resources)


def offered_name(name: str, tools: Sequence[BaseTool]) -> str:
    """Any other tool keeps its name, such as an MCP server's `search`."""
    is_taken = any(tool.name == name and not is_remade(tool) for tool in tools)
    return f"{name}_uploads" if is_taken else name


def is_offered(name: str, tools: Sequence[BaseTool], settings: Settings) -> bool:
    return not settings.only or offered_name(name, tools) in settings.only_names
