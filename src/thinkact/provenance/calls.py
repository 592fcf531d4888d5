"""`TracedCall`: the sources of one call's values, and whether it may run unasked."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from thinkact.journal.contract import FileUse
from thinkact.provenance.arguments import Arguments, Value, mentions
from thinkact.provenance.cache import EvidenceCache
from thinkact.provenance.destinations import DEFAULT, place_of, public_link
from thinkact.provenance.evidence import Conversation, Evidence
from thinkact.provenance.own_words import place_of_memory
from thinkact.provenance.source import NOWHERE, Place, Source
from thinkact.provenance.values import figures_in

# Each address or URL costs a pass over the thread.
MAX_TRACED = 100
_MAX_DESTINATION_CHARS = 4000
_UNTRACED = Place("nowhere", "not traced, as the call holds too much")
_SAVED = Place("saved", "saved in this thread, and unchanged since")
_NEW_FILE = Place("nowhere", "a new file, named by the model")
_ORDINAL = r"\d+\b(?:\s+(?:ASC|DESC))?"
_BY_COLUMN_NUMBERS = re.compile(rf"\b(?:GROUP|ORDER)\s+BY\s+{_ORDINAL}(?:\s*,\s*{_ORDINAL})*", re.I)


def _without_column_numbers(value: Value) -> str:
    """The numbers in a query's `GROUP BY 1 ORDER BY 2` are no figures."""
    return _BY_COLUMN_NUMBERS.sub("", value.text) if value.argument == "query" else value.text


@dataclass
class TracedCall:
    arguments: Mapping[str, Any]
    effect: str
    schemas: Mapping[str, Any]
    """The JSON Schema of each argument."""
    declared: Collection[str] | None
    """The arguments that the tool declares as its destinations."""
    conversations: Sequence[Conversation]
    files: Sequence[FileUse] = ()
    attaches: str | None = None
    """The argument that lists the attachments among `files`."""
    freely_named: str | None = None
    """The argument in which the model may make up the name of a new file."""
    remembers: bool = False
    """Whether the call stores its `text` as a memory, which later threads' models are shown."""
    cache: EvidenceCache = field(default_factory=EvidenceCache)

    def may_run_unasked(self) -> bool:
        """The policy of `approve="auto"`."""
        if self.remembers:
            return not self._memory_source["doubtful"]
        if any(file["use"] == "overwrite" for file in self.files):
            return False
        if any(source["doubtful"] for source in self._attachment_sources):
            return False
        if not self._destinations:
            return self.effect != "write" or (self.declared is not None and not self.declared)
        return not any(source["doubtful"] for source in self._destination_sources)

    def sources(self) -> list[Source]:
        """The destinations, the attachments, any addresses and URLs mentioned, and the figures."""
        if self.remembers:
            return [self._memory_source]
        others = [*self._sorted.contents, *self._sorted.unclear]
        others = [value for value in others if value not in self._destinations]
        mentioned = [value for value in mentions(others) if value not in self._destinations]
        sources = [
            self._place_of(value, number).as_source(value.argument, value.text, "mention")
            for number, value in enumerate(list(dict.fromkeys(mentioned))[: MAX_TRACED + 1])
        ]
        deciding = [*self._destination_sources, *self._attachment_sources]
        return [*deciding, *sources, *self._figure_sources(others)]

    @cached_property
    def _sorted(self) -> Arguments:
        others = {name: value for name, value in self.arguments.items() if name != self.attaches}
        return Arguments.of(others, self.schemas, self.declared)

    @cached_property
    def _evidence(self) -> Evidence:
        return self.cache.evidence_of(self.conversations)

    @cached_property
    def _memory_source(self) -> Source:
        text = str(self.arguments.get("text", ""))
        is_traced = len(text) <= _MAX_DESTINATION_CHARS
        place = place_of_memory(text, self._evidence) if is_traced else _UNTRACED
        return place.as_source("text", text, "destination")

    @cached_property
    def _destinations(self) -> dict[Value, None]:
        """In order. For a tool that declares none, this includes whatever might be one."""
        found = self._sorted
        values = found.destinations
        if self.effect == "read":
            values = [*values, *found.unclear] if found.has_url_argument else []
        elif self.declared is None and (values or self.effect != "write"):
            unclear = [value for value in found.unclear if values and not value.is_default]
            values = [*values, *unclear, *mentions([*found.unclear, *found.contents])]
        return dict.fromkeys(values)

    @cached_property
    def _destination_sources(self) -> list[Source]:
        sources = []
        for number, value in enumerate(list(self._destinations)[: MAX_TRACED + 1]):
            place = self._place_of(value, number)
            is_doubtful = place.is_doubtful
            if is_doubtful and self.effect == "read" and place != _UNTRACED:
                link = public_link(value, self._evidence) if value.form == "url" else None
                place, is_doubtful = link or place, self._evidence.has_read and not link
            if place == NOWHERE and self._is_harmless_new_file(value):
                place, is_doubtful = _NEW_FILE, False
            source = place.as_source(value.argument, value.text, "destination")
            source["doubtful"] = is_doubtful
            sources.append(source)
        return sources

    def _is_harmless_new_file(self, value: Value) -> bool:
        """Whether it is new and in plain sight. A subfolder may be one that is published."""
        paths = [file["path"] for file in self.files if file["use"] == "create"]
        is_plain = any("/" not in path and not path.startswith(".") for path in paths)
        return is_plain and value.argument == self.freely_named

    @cached_property
    def _attachment_sources(self) -> list[Source]:
        sources = []
        for file in (file for file in self.files if file["use"] == "attach"):
            value = Value(self.attaches or "", file["path"], "path")
            place = _SAVED if self._evidence.has_saved(file) else place_of(value, self._evidence)
            source = place.as_source(value.argument, value.text, "attachment")
            # Not even a whole cell: one added row could name both an address and any file.
            source["doubtful"] = place.origin not in ("user", "saved")
            sources.append(source)
        return sources

    def _place_of(self, value: Value, number: int) -> Place:
        if number >= MAX_TRACED or len(value.text) > _MAX_DESTINATION_CHARS:
            return _UNTRACED
        return place_of(value, self._evidence)

    def _figure_sources(self, values: list[Value]) -> list[Source]:
        figures = {
            (value.argument, figure): value.is_default
            for value in values
            for figure in figures_in(_without_column_numbers(value))
        }
        if not figures:
            return []
        index = self.cache.figures_of(self.conversations)
        sources = []
        for (argument, figure), is_default in figures.items():
            place = DEFAULT if is_default else index.place_of(figure)
            sources.append(place.as_source(argument, figure.text, "figure"))
        if len(sources) > MAX_TRACED:
            sources.sort(key=lambda source: not source["doubtful"])
        return sources[:MAX_TRACED]
