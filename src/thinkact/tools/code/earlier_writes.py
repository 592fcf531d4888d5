"""The writes that a program may be about to make again.

They are its own from before a pause, a crash or a fork, and those of the programs that failed since
the last answer. Each that the program comes to again is matched. While one is left unmatched, a new
write to the same place may be that one in other words.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from thinkact.journal.contract import LedgerEntry
from thinkact.metadata import SUBAGENT, stop_reason_of
from thinkact.provenance.arguments import Arguments
from thinkact.tool_calls.declaration import destinations_of
from thinkact.tool_calls.programs import split_id
from thinkact.tools.code.signatures import schema_for

_Place = tuple[str, str]
"""A tool's name, and where a call of it goes."""


def failed_programs(messages: Sequence[BaseMessage]) -> list[str]:
    """The ids of the calls since the last answer that failed, wholly or in an inner call."""
    ids = []
    for message in reversed(messages):
        if stop_reason_of(message) == "answered":
            break
        if isinstance(message, ToolMessage):
            inner = report["calls"] if (report := SUBAGENT.get(message)) else []
            if message.status == "error" or any(call["status"] == "error" for call in inner):
                ids.append(message.tool_call_id)
    return ids


class EarlierWrites:
    def __init__(self, entries: Iterable[LedgerEntry], tools: Iterable[BaseTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._by_digest: dict[str, list[LedgerEntry]] = defaultdict(list)
        self._digests_by_place: dict[_Place, set[str]] = defaultdict(set)
        for entry in entries:
            _, digest = split_id(entry.call_id)
            self._by_digest[digest].append(entry)
            for place in self._places(entry.tool, entry.arguments):
                self._digests_by_place[place].add(digest)

    @property
    def unmatched(self) -> list[LedgerEntry]:
        return [entry for entries in self._by_digest.values() for entry in entries]

    def match(self, digest: str) -> list[LedgerEntry]:
        """The earlier writes that are this very call."""
        entries = self._by_digest.pop(digest, [])
        for entry in entries:
            for place in self._places(entry.tool, entry.arguments):
                self._digests_by_place[place].discard(digest)
        return entries

    def may_repeat(self, tool: str, arguments: dict[str, Any]) -> bool:
        places = self._places(tool, arguments) if self._by_digest else []
        return any(self._digests_by_place.get(place) for place in places)

    def _places(self, name: str, arguments: dict[str, Any]) -> list[_Place]:
        """By the first destination, as `to` and not `cc`. Without any, all go to one place."""
        if not (tool := self._tools.get(name)):
            return []
        fields = schema_for(tool).properties
        in_order = {field: arguments[field] for field in fields if field in arguments}
        found = Arguments.of(in_order, fields, destinations_of(tool)).destinations
        texts = [value.text.casefold() for value in found if value.argument == found[0].argument]
        return [(name, text) for text in texts or [""]]
