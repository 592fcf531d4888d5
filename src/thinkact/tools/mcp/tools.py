"""From an `mcpServers` file to tools."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from langchain_core.tools import BaseTool

from thinkact.errors import SetupError
from thinkact.text import tool_name
from thinkact.tools.extras import require
from thinkact.tools.mcp.config import read_servers

_LONGEST_NAME = 64


def mcp_tools(
    file: str | os.PathLike[str], *, trusted: Collection[str] = (), taken: Collection[str] = ()
) -> list[BaseTool]:
    """The tools of the servers in `file`, which run until this process ends.

    Each is a `write`, unless its server is named in `trusted` and says otherwise. A tool whose name
    is in `taken`, or is used by another server, gets its server's name in front.
    """
    require("mcp", "Using MCP servers")
    configs = read_servers(Path(file).expanduser())
    names = [each.name for each in configs]
    trusted = {trusted} if isinstance(trusted, str) else set(trusted)
    if unknown := sorted(trusted.difference(names)):
        raise SetupError(f"Cannot trust {unknown[0]!r}: the servers are {', '.join(names)}.")

    from thinkact.tools.mcp.adapter import adapted
    from thinkact.tools.mcp.server import server_for, submit

    starting = [(server, submit(server.tools())) for server in map(server_for, configs)]
    listed = [(server, each) for server, tools in starting for each in tools.result()]
    uses = Counter([*taken, *(tool_name(each.name) for _, each in listed)])
    made: dict[str, BaseTool] = {}
    for server, each in listed:
        name = tool_name(each.name)
        if uses[name] > 1:
            name = _free(tool_name(f"{server.config.name}_{name}"), {*uses, *made})
        made[name] = adapted(server, each, name, server.config.name in trusted)
    return list(made.values())


def _free(name: str, used: set[str]) -> str:
    numbered = (f"{name[: _LONGEST_NAME - 5]}_{number}" for number in range(2, len(used) + 3))
    return next(each for each in (name, *numbered) if each not in used)
