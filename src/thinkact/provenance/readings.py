"""What one result adds to the evidence: the texts that it read, and what it may have stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from langchain_core.messages import ToolMessage

from thinkact import metadata
from thinkact.artifacts import ColumnOrigin, Table, cell_text
from thinkact.provenance.arguments import names_free_text
from thinkact.provenance.source import Place
from thinkact.provenance.values import skeleton

CALCULATOR = Place("computed", "computed by the calculator")
CLOCK = Place("computed", "the clock")

_WEB_KINDS = ("thinkact.page", "thinkact.search", "thinkact.wikipedia")
# Nothing that these calls were given can come back in a later result.
_STORE_NOTHING = {
    *("thinkact.table", "thinkact.schema", "thinkact.passages", "thinkact.mail"),
    *("thinkact.weather", "thinkact.time", *_WEB_KINDS),
}


@dataclass(frozen=True)
class Reading:
    """Texts from one place: a message, a result, or the cells of one column."""

    place: Place
    texts: list[str]
    asked: str = ""
    """The arguments of the call that gave it, which a tool may only be repeating."""
    is_web: bool = False
    """Whether it is from the web, so that the links in it are public."""
    tables: str = ""
    """The names of all the tables that its cells may be from."""
    writes_before: int = 0

    @cached_property
    def lowered(self) -> str:
        """All its texts in lower case, a line each, so that one search covers a whole column."""
        return "\n".join(self.texts).lower()

    @cached_property
    def asked_skeleton(self) -> str:
        return skeleton(self.asked)


@dataclass(frozen=True)
class Write:
    """A call that may have stored the model's words where a later call can read them."""

    skeleton: str
    tables: str | None = None
    """It may have changed each table whose name holds this. "" is in every name."""
    path: str | None = None
    sha256: str | None = None
    """With `path`, the file that it saved whole."""


def artifact_of(result: ToolMessage) -> dict[str, Any]:
    artifact = result.artifact
    is_ours = isinstance(artifact, dict) and isinstance(artifact.get("kind"), str)
    return artifact if is_ours else {}


def writes_of(result: ToolMessage, asked: str) -> list[Write]:
    artifact = artifact_of(result)
    kind = artifact.get("kind")
    if inner := metadata.SUBAGENT_EVIDENCE.get(result):
        return [Write(**write) for write in inner["writes"]]
    if kind in _STORE_NOTHING or metadata.OUTCOME.get(result) in ("invalid", "skipped"):
        return []
    if kind == "thinkact.file":
        # A data file's table is named after it. Escapes, as in JSON, can hide what a row holds.
        table = skeleton(PurePosixPath(artifact["path"]).stem)
        return [Write(skeleton(asked), table)] if artifact["action"] == "append" else []
    if kind == "thinkact.saved":
        # A query can build any value, and in a data folder its file can join any table.
        tables = "" if artifact["content"] == "table" else None
        return [Write(skeleton(asked), tables, artifact["path"], artifact["sha256"])]
    # A statement can build any value, and views and triggers take it to any table.
    may_be_statement = kind == "thinkact.write" or (
        result.name == "write_sql" and metadata.OUTCOME.get(result) != "rejected"
    )
    return [Write(skeleton(asked), "" if may_be_statement else None)]


def readings_of(result: ToolMessage, asked: str) -> Iterator[Reading]:
    artifact, table = artifact_of(result), Table.of(result)
    kind, text = artifact.get("kind"), metadata.full_text(result)
    if inner := metadata.SUBAGENT_EVIDENCE.get(result):
        for stored in inner["readings"]:
            yield Reading(**{**stored, "place": Place(**stored["place"])})
    if result.status == "error":
        yield Reading(Place("text", f"an error from {result.name}"), [text], asked)
    elif table and result.name == "calculate":
        yield Reading(CALCULATOR, [cell_text(cell) for row in table.rows for cell in row], asked)
    elif table and table.origins is not None:
        yield from _columns_of(table, table.origins, asked)
    elif kind == "thinkact.time":
        yield Reading(CLOCK, [text])
    else:
        place = Place("text", _name_of_text(result, artifact))
        if kind == "thinkact.search":
            yield Reading(place, artifact["urls"], asked, is_web=True)
        # Without an article or a hit, the text may be made of the query.
        is_web = kind == "thinkact.page" or (kind == "thinkact.wikipedia" and artifact["title"])
        yield Reading(place, [text], asked, is_web=bool(is_web))


def _columns_of(table: Table, origins: list[ColumnOrigin], asked: str) -> Iterator[Reading]:
    if len(table.rows) > 1:
        yield Reading(Place("computed", "the number of a query's rows"), [str(table.total_rows)])
    for origin, cells in zip(origins, zip(*table.rows, strict=True), strict=False):
        texts = [text for cell in cells if (text := cell_text(cell).strip())]
        named = ", ".join(".".join(filter(None, pair)) for pair in origin["columns"])
        is_free_text = any(names_free_text(column) for _, column in origin["columns"])
        if not named:
            place = Place("text", "a query's result, not traced to the data")
        elif origin["is_cell"]:
            name, column = origin["columns"][0]
            place = Place("cell", f"a whole cell of {named}", name, column)
            place = as_free_text(place) if is_free_text else place
        elif is_free_text:
            place = Place("text", f"text that a query made from {named}")
        else:
            place = Place("computed", f"computed by a query from {named}")
        tables = " ".join(name for name, _ in origin["columns"])
        yield Reading(place, texts, "" if origin["is_cell"] else asked, tables=tables)


def as_free_text(place: Place) -> Place:
    """The place of a value that is only part of a cell there, or that a query put together."""
    if place.origin == "text":
        return place
    where = f"free text in {place.table}.{place.column}" if place.table else f"text {place.where}"
    return replace(place, origin="text", where=where)


def _name_of_text(result: ToolMessage, artifact: dict[str, Any]) -> str:
    match artifact:
        case {"kind": "thinkact.file", "action": "read", "path": path}:
            return f"free text in the file {path}"
        case {"kind": "thinkact.file", "action": "list", "path": path}:
            return f"the names in the folder {path}"
        case {"kind": "thinkact.passages", "sources": [_, *_] as passages}:
            names = dict.fromkeys(passage["document"] for passage in passages)
            return f"free text in the document {' or '.join(names)}"
        case {"kind": "thinkact.page", "url": url}:
            return f"free text in the page {url}"
        case {"kind": "thinkact.search"}:
            return "free text in the results of a web search"
        case {"kind": "thinkact.wikipedia", "title": str(title)}:
            return f"free text in the Wikipedia article {title}"
        case {"kind": "thinkact.mcp", "server": server, "tool": tool}:
            return f"free text from {tool} of the MCP server {server}"
    if metadata.SUBAGENT.get(result):
        return f"the answer of the agent {result.name}"
    return f"free text in a result of {result.name}"


def as_own_writing(place: Place) -> Place:
    return replace(place, origin="text", where=f"{place.where}, which the agent may have written")
