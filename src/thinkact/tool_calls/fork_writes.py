"""Whether a fork is about to write where another thread of its family has written.

A fork runs the model again, which seldom words a mail the same way twice. So here a repeat goes by
the destination alone, while `repeats.py` compares whole calls.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact.invocation import Invocation
from thinkact.journal.contract import LedgerEntry
from thinkact.models.tool_calling.schemas import schema_of
from thinkact.provenance.arguments import Arguments, Value
from thinkact.provenance.values import skeleton
from thinkact.resources import resource_of
from thinkact.text import one_line
from thinkact.tool_calls.declaration import destinations_of, is_agent
from thinkact.tool_calls.program_tools import with_program_tools

_RELATIVE = "This fork's source, or a related fork,"


@dataclass
class _Written:
    """Where the other threads of a family have written."""

    destinations: dict[Any, str] = field(default_factory=dict)
    """As they were spelt, by their `_identity`."""
    tools: set[str] = field(default_factory=set)
    tools_without_destination: set[str] = field(default_factory=set)
    has_deleted_write: bool = False


def version_to_check(
    entry: LedgerEntry, tool: BaseTool | None, invocation: Invocation
) -> tuple[float, ...] | None:
    """The ledger's `version_of_relatives`. None unless the call is a write in a fork."""
    if entry.kind != "write" or tool is None or is_agent(tool):
        return None
    if entry.given is None:
        return None  # It has waited since format 1, and its question must keep its id.
    return invocation.ledger.version_of_relatives(invocation.thread)


def why_fork_must_ask(
    entry: LedgerEntry,
    request: ToolCallRequest,
    invocation: Invocation,
    version: tuple[float, ...] | None,
) -> str | None:
    """Say, for a person, why this write may repeat one of a related thread. None if it cannot."""
    tool, ledger, thread = request.tool, invocation.ledger, invocation.thread
    if not (version and tool):
        return None
    # A program can make thousands of writes, and each would read thousands of entries.
    with invocation.cache.using((_Written, tool.name), dict[Any, _Written]) as cached:
        if version not in cached:
            cached.clear()
            entries = [other for other in ledger.happened(thread) if other.thread != thread]
            cached[version] = _written_by(entries, request.runtime.tools, tool)
        written = cached[version]

    own = _destinations(entry.arguments, tool, tool)
    if again := [written.destinations[key] for key in own if key in written.destinations]:
        listed = one_line(", ".join(again), 300)
        return f"{_RELATIVE} has already made or begun a write to {listed}."
    if tool.name in (written.tools_without_destination if own else written.tools):
        return (
            f"{_RELATIVE} has already called {tool.name}, and the arguments do not "
            "show whether this call goes to the same place."
        )
    if written.has_deleted_write:
        return (
            f"{_RELATIVE} made a write and has been deleted since, so it is not "
            "known whether this call goes to the same place."
        )
    return None


def _written_by(
    entries: Iterable[LedgerEntry], tools: Iterable[BaseTool], current: BaseTool
) -> _Written:
    by_name = {tool.name: tool for tool in (*with_program_tools(tools), current)}
    written = _Written()
    for entry in entries:
        tool = by_name.get(entry.tool)
        if entry.kind != "write" or not entry.was_run or is_agent(tool):
            continue
        found = _destinations(entry.arguments, tool, current)
        written.destinations |= found
        written.tools.add(entry.tool)
        written.has_deleted_write |= entry.thread is None
        if not found:
            written.tools_without_destination.add(entry.tool)
    return written


def _destinations(
    arguments: Mapping[str, Any], tool: BaseTool | None, current: BaseTool
) -> dict[Any, str]:
    """A call's destinations. A tool that this agent lacks is taken to share `current`'s folder."""
    schema = schema_of(tool) if tool else None
    declared = destinations_of(tool) if tool else None
    values = Arguments.of(arguments, schema.properties if schema else {}, declared).destinations
    folder = Path(resource_of(tool or current, PathLike) or ".")  # type: ignore[type-abstract]
    return {_identity(value, folder): value.text for value in values}


def _identity(value: Value, folder: Path) -> Any:
    """The same for all spellings of a destination. In doubt, two spellings count as one."""
    with suppress(ValueError, OSError, RuntimeError):  # The tool will refuse it too.
        if value.form == "path":
            return "path", str((folder / Path(value.text).expanduser()).resolve()).casefold()
        if value.form == "address":
            user, _, host = value.text.rpartition("@")
            return "address", user.casefold(), _ascii_host(host)
        if value.form == "url":
            url = urlsplit(value.text if "://" in value.text else f"//{value.text}")
            port = None if url.port in (80, 443) else url.port
            query = sorted(parse_qsl(url.query, keep_blank_values=True))
            path = unquote(url.path).rstrip("/")
            return "url", _ascii_host(url.hostname or ""), port, path, *query
    # Such as a channel with its "#", or a phone number with spaces.
    return "other", skeleton(value.text) or value.text


def _ascii_host(host: str) -> bytes:
    return host.rstrip(".").encode("idna").lower()
