"""The command `mcp`: the agent as an MCP server, and signing in to servers that use OAuth."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thinkact.cli.errors import report_errors
from thinkact.cli.options import (
    AgentOption,
    Flags,
    journal_flag,
    refuse_agent_options,
    with_settings,
)
from thinkact.errors import SetupError
from thinkact.garbage import freeze_libraries
from thinkact.text import printable

if TYPE_CHECKING:
    from thinkact.runs.result import Result
    from thinkact.runs.settings import Settings
    from thinkact.runs.worker import Worker
    from thinkact.tools.mcp.config import ServerConfig

app = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE", help="The mcpServers JSON file.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="One of its servers.")]


@app.callback(invoke_without_command=True)
@with_settings
@report_errors()
def serve(context: typer.Context, flags: Flags, agent: AgentOption = None) -> None:
    """Offer the agent as an MCP server over stdio. The subcommands are for servers that it uses."""
    if context.invoked_subcommand:
        return
    from thinkact.tools.extras import require_extra

    require_extra("mcp", "Serving over MCP")
    if agent:
        refuse_agent_options(flags)
    from thinkact.runs.settings import Settings
    from thinkact.server.mcp import stdio

    settings = Settings.load(flags)
    if sys.stdin.isatty():
        print("Waiting for an MCP client on stdin. Ctrl-D leaves.", file=sys.stderr)
    stdio.serve(partial(_load_worker, settings, agent), partial(_resume_command, settings, agent))


def _load_worker(settings: "Settings", own_agent: str | None) -> "Worker":
    from thinkact.journal.saver import open_journal
    from thinkact.runs.build import build_agent, load_agent
    from thinkact.runs.worker import Worker
    from thinkact.tool_calls.decisions import fingerprint

    freeze_libraries()
    journal = open_journal(settings.journal_location)
    agent = load_agent(own_agent, journal) if own_agent else build_agent(settings, journal)
    stored = {"agent": own_agent} if own_agent else settings.for_thread()
    # The same at the next start with these settings, which so takes up the unfinished runs.
    name = fingerprint(stored, str(Path.cwd()) if own_agent else settings.yes)
    return Worker(journal, agent, stored, name=name)


def _resume_command(settings: "Settings", own_agent: str | None, result: "Result") -> str:
    """The command with which a person goes on with a thread.

    It must work in a terminal that has neither the client's folder nor its variables.
    """
    journal = settings.journal_location.removeprefix("sqlite:///")
    if "://" not in journal:
        journal = str(Path(journal).expanduser().absolute())
    command = f"thinkact resume {shlex.quote(result.thread or '')}{journal_flag(journal)}"
    return f"cd {shlex.quote(str(Path.cwd()))} && {command}" if own_agent else command


@app.command()
@report_errors()
def login(file: File, name: Name) -> None:
    """Sign in through this machine's browser, and keep the tokens for later runs."""
    config = _find_server(file, name)
    import asyncio

    from thinkact.tools.mcp.oauth import sign_in

    asyncio.run(sign_in(config))
    print(printable(f"Signed in to {name}."))


@app.command()
@report_errors()
def logout(file: File, name: Name) -> None:
    """Delete a server's tokens, and ask it to revoke them."""
    config = _find_server(file, name)
    import asyncio

    from thinkact.tools.mcp.oauth import sign_out

    had_tokens = asyncio.run(sign_out(config))
    print(
        printable(f"Signed out of {name}." if had_tokens else f"You were not signed in to {name}.")
    )


def _find_server(file: Path, name: str) -> "ServerConfig":
    from thinkact.tools.extras import require_extra
    from thinkact.tools.mcp.config import read_servers

    require_extra("mcp", "Using MCP servers")
    servers = {config.name: config for config in read_servers(file.expanduser())}
    if name not in servers:
        raise SetupError(f"{file} has no server {name!r}. It has: {', '.join(servers)}.")
    return servers[name]
