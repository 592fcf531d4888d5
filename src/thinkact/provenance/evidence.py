"""`Evidence`: what a thread's user said and what its tools read, gathered in one pass."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from thinkact import metadata
from thinkact.attachments import attachments_in, restore_text_files
from thinkact.journal.contract import FileUse
from thinkact.provenance.readings import (
    CALCULATOR,
    CLOCK,
    Reading,
    Write,
    artifact_of,
    as_own_writing,
    readings_of,
    writes_of,
)
from thinkact.provenance.source import Place
from thinkact.provenance.values import ascii_lower, figures_in, mentions_in, skeleton
from thinkact.text import in_strings

USER = Place("user", "the user's message")
SYSTEM = Place("user", "the system prompt")
MEMORY = Place("text", "free text in one of the user's memories")


@dataclass(frozen=True)
class Conversation:
    """What one agent's model has been shown."""

    messages: Sequence[BaseMessage]
    system_prompt: str = ""
    has_data_in_tools: bool = False
    """Whether a tool's description shows values from the user's data, as that of `run_sql` does."""


@dataclass
class Evidence:
    readings: list[Reading] = field(default_factory=list)
    said: list[Reading] = field(default_factory=list)
    """Those of the readings that are the user's own words."""
    writes: list[Write] = field(default_factory=list)
    fetched: set[str] = field(default_factory=set)
    """The URLs of the pages that were read."""
    has_read: bool = False
    """Whether the model has seen anything but the user's words."""
    _changed_tables: set[str] = field(default_factory=set)
    _cells: dict[str, int] = field(default_factory=dict)
    """For each whole cell, the position of the first reading that has it."""
    _lowered_cells: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, conversations: Sequence[Conversation]) -> "Evidence":
        """`conversations` has the outermost agent's first. Only that one has a user."""
        evidence = cls()
        for depth, conversation in enumerate(conversations):
            evidence.has_read |= conversation.has_data_in_tools
            if conversation.system_prompt:
                evidence._add_reading(Reading(SYSTEM, [conversation.system_prompt]))
            evidence.add_messages(conversation.messages, has_user=depth == 0)
        return evidence

    def add_messages(self, messages: Sequence[BaseMessage], has_user: bool) -> None:
        results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
        asked: dict[str | None, str] = {}
        for message in map(restore_text_files, messages):
            if isinstance(message, ToolMessage):
                self._add_result(message, asked.get(message.tool_call_id, ""))
            elif isinstance(message, AIMessage):
                # A memory may have been approved unread, so it does not count as the user's word.
                if memories := metadata.MEMORIES.get(message):
                    self._add_reading(Reading(MEMORY, memories))
                    self.has_read = True
                # A reply from outside this thread may tell of anything, as may a provider's tool.
                is_foreign = not (message.tool_calls or metadata.USAGE.get(message))
                blocks = [] if isinstance(message.content, str) else message.content_blocks
                kinds = [block["type"] for block in blocks]
                self.has_read |= is_foreign or "server_tool_result" in kinds
                # The calls of a step can run at once, so all its writes come before its results.
                for call in message.tool_calls:
                    result = results.get(call["id"] or "")
                    asked[call["id"]] = _all_text(
                        metadata.EDITED_ARGUMENTS.get(result) or call["args"]
                    )
                    for write in writes_of(result, asked[call["id"]]) if result else ():
                        self._add_write(write)
            elif has_user and _is_from_user(message):
                place = SYSTEM if isinstance(message, SystemMessage) else USER
                self._add_reading(Reading(place, [str(message.text)]))
                self._add_attachments(message)
            elif has_user:
                self.has_read = True

    def _add_attachments(self, message: BaseMessage) -> None:
        """The user chose the file, but anyone may have written it."""
        for file in attachments_in(message):
            place = Place("text", f"free text in the attachment {file.name}")
            self._add_reading(Reading(place, [file.text or ""]))
            self.has_read = True

    def _add_reading(self, reading: Reading) -> None:
        if reading.place.origin == "user":
            self.said.append(reading)
        for text in reading.texts if reading.place.origin == "cell" else ():
            self._cells.setdefault(text, len(self.readings))
            self._lowered_cells.setdefault(ascii_lower(text), len(self.readings))
        self.readings.append(reading)

    def _add_write(self, write: Write) -> None:
        self.writes.append(write)
        if write.tables is not None:
            self._changed_tables.add(write.tables)

    def _add_result(self, result: ToolMessage, asked: str) -> None:
        artifact = artifact_of(result)
        if artifact.get("kind") == "thinkact.page":
            self.fetched.add(artifact["url"])
        for reading in readings_of(result, asked):
            tables = skeleton(reading.tables)
            if reading.place.origin == "cell" and any(n in tables for n in self._changed_tables):
                reading = replace(reading, place=as_own_writing(reading.place))
            self._add_reading(replace(reading, writes_before=len(self.writes)))
            self.has_read |= reading.place not in (CALCULATOR, CLOCK)

    def first_with_cell(self, texts: Iterable[str], ignores_case: bool) -> Reading | None:
        """The earliest reading that has one of `texts` as a whole cell."""
        cells = self._lowered_cells if ignores_case else self._cells
        wanted = map(ascii_lower, texts) if ignores_case else texts
        positions = [cells[text] for text in wanted if text in cells]
        return self.readings[min(positions)] if positions else None

    def has_saved(self, file: FileUse) -> bool:
        """Whether the thread saved this file, with this very content."""
        saved = file["path"], file["sha256"]
        return any((write.path, write.sha256) == saved for write in self.writes)

    def may_have_written(self, text: str, reading: Reading) -> bool:
        """Whether the agent itself may have put `text` where `reading` found it."""
        letters = skeleton(text)
        return any(letters in write.skeleton for write in self.writes[: reading.writes_before])


def for_caller(messages: Sequence[BaseMessage], answer: str) -> metadata.SubagentEvidence:
    """What a subagent wrote, and as much of what it read as its answer passes on."""
    evidence = Evidence.of([Conversation([]), Conversation(messages)])
    told, readings = {*_values_in(answer)}, []
    lowered = answer.lower()
    for reading in evidence.readings:
        if reading.place.origin == "text":
            texts = [value for text in reading.texts for value in _values_in(text) if value in told]
        else:
            # A number may have been rounded.
            texts = [text for text in reading.texts if text.lower() in lowered or _is_number(text)]
        if texts:
            readings.append(asdict(replace(reading, texts=list(dict.fromkeys(texts)))))
    return {"readings": readings, "writes": list(map(asdict, evidence.writes))}


def _values_in(text: str) -> list[str]:
    return [*mentions_in(text), *(figure.text for figure in figures_in(text))]


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def _is_from_user(message: BaseMessage) -> bool:
    # LangChain's middleware marks a summary with lc_source, and graphs name an agent's reports.
    is_generated = "lc_source" in message.additional_kwargs or message.name
    is_models = metadata.GIVEN_ADDRESSES.get(message) is not None
    is_others = is_generated or is_models or metadata.INLINED_FILES.get(message)
    return isinstance(message, HumanMessage | SystemMessage) and not is_others


def _all_text(arguments: dict[str, Any]) -> str:
    """The values of the arguments, without the escapes that JSON or repr would add."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    in_strings(list(arguments.values()), collect)
    others = (str(value) for value in arguments.values() if not isinstance(value, str))
    return "\n".join([*texts, *others])
