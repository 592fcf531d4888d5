"""What a call leaves for the person: files, queries that can be exported, and notes on the data."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from langchain_core.messages import BaseMessage, ToolMessage

from thinkact.metadata import SUBAGENT_OUTPUTS


@dataclass(frozen=True)
class File:
    tools: list[str]
    """The name of the tool that used it, after those of the subagents that it ran in."""
    use: Literal["saved", "appended", "attached", "attach", "create", "overwrite"]
    """The last three are of a call that waits for a decision."""
    path: str
    """Relative to the tool's working folder."""
    bytes: int | None = None
    sha256: str | None = None
    """Of its content at the time of the call. An append does not record it."""
    rows: int | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


@dataclass(frozen=True)
class Query:
    tools: list[str]
    """As for a `File`."""
    sql: str


@dataclass
class Outputs:
    files: list[File] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def outputs_of(result: BaseMessage) -> Outputs:
    """The outputs of a tool's result. Any other message has none."""
    if not isinstance(result, ToolMessage):
        return Outputs()
    tools = [result.name or ""]
    # A subagent that failed in the end may still have saved something.
    if inner := SUBAGENT_OUTPUTS.get(result):
        return Outputs(
            [File(**{**file, "tools": tools + file["tools"]}) for file in inner["files"]],
            [Query(tools + query["tools"], query["sql"]) for query in inner["queries"]],
            inner["notes"],
        )
    outputs = Outputs()
    match result.artifact:
        case {"kind": "thinkact.table" | "thinkact.saved", "notes": [*notes]}:
            outputs.notes = notes
    match result.artifact if result.status == "success" else None:
        case {"kind": "thinkact.table", "query": str(sql)}:
            outputs.queries = [Query(tools, sql)]
        case {"kind": "thinkact.saved", "rows": rows}:
            outputs.files = [_file(tools, "saved", result.artifact, rows)]
        case {"kind": "thinkact.file", "action": "append", "path": path}:
            outputs.files = [File(tools, "appended", path)]
        case {"kind": "thinkact.mail", "attachments": attachments}:
            outputs.files = [_file(tools, "attached", file) for file in attachments]
    return outputs


def pending_files(call: Mapping[str, Any]) -> list[File]:
    """The files that a waiting call would attach or write."""
    return [_file([call["tool"]], file["use"], file) for file in call.get("files", ())]


def stored_outputs(messages: Iterable[BaseMessage]) -> dict[str, Any]:
    """All the outputs in a subagent's messages, as its result stores them."""
    found = [outputs_of(message) for message in messages]
    files = [file for outputs in found for file in outputs.files]
    queries = [query for outputs in found for query in outputs.queries]
    notes = dict.fromkeys(note for outputs in found for note in outputs.notes)
    return asdict(Outputs(files, queries, list(notes)))


def _file(tools: list[str], use: Any, stored: Mapping[str, Any], rows: int | None = None) -> File:
    return File(tools, use, stored["path"], stored["bytes"], stored["sha256"], rows)
