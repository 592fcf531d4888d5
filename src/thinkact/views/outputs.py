"""A thread's files, queries and notes as a page lists them, with the addresses to get them at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from thinkact.metadata import note_heading
from thinkact.tool_calls.outputs import File, Outputs, outputs_of, pending_files

if TYPE_CHECKING:
    from thinkact.runs.downloads import Downloads

_PICTURE_TYPES = {
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_WOULD_WRITE = ("create", "overwrite")


@dataclass
class Listing:
    files: list[dict[str, Any]] = field(default_factory=list)
    queries: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shows_pictures: bool = True
    repeats_notes: bool = False
    """Whether an earlier result of the run has the very same notes."""


@dataclass(frozen=True)
class Links:
    """Lists outputs. Without `downloads`, as in an exported page, they have no addresses."""

    downloads: "Downloads | None" = None
    thread_url: str = ""

    def listing(self, call_id: str, outputs: Outputs) -> Listing:
        url = f"{self.thread_url}/calls/{quote(call_id, safe='', errors='replace')}"
        listing = Listing(notes=list(outputs.notes))
        seen = set()
        for number, file in enumerate(outputs.files):
            # A program can attach one file to thousands of mails.
            if (key := (*file.tools, file.use, file.path, file.sha256)) not in seen:
                seen.add(key)
                listing.files.append(self._file(file, f"{url}/files/{number}"))
        for number, query in enumerate(outputs.queries):
            if self.downloads and self.downloads.can_export(query):
                urls = {kind: f"{url}/queries/{number}/{kind}" for kind in ("csv", "xlsx")}
                listing.queries.append({"query": query.sql, **urls})
        return listing

    def pending(self, call: Mapping[str, Any]) -> list[dict[str, Any]]:
        return self.listing(call["call_id"], Outputs(pending_files(call))).files

    def gathered(self, results: Sequence[ToolMessage]) -> Listing:
        return _gathered([self.listing(r.tool_call_id, outputs_of(r)) for r in results])

    def _file(self, file: File, url: str) -> dict[str, Any]:
        state = None
        if self.downloads and file.use not in _WOULD_WRITE:
            state = self.downloads.state_of(file)
        # A call that is asked about again can have other content under the same number.
        url += f"?sha256={file.sha256}" if file.sha256 else ""
        return {
            "path": file.path,
            "use": file.use,
            "bytes": file.bytes,
            "sha256": file.sha256,
            "rows": file.rows,
            "state": state,
            "url": url if state == "available" else None,
        }


def listings_of(messages: Sequence[BaseMessage], links: Links) -> list[Listing]:
    """One for each message: a result's own outputs, and for an answer those of its whole run."""
    listings: list[Listing] = []
    in_run: list[Listing] = []
    for message in messages:
        if isinstance(message, HumanMessage):
            in_run = []
        if isinstance(message, AIMessage) and not (message.tool_calls or note_heading(message)):
            listings.append(_gathered(in_run))
            for earlier in in_run:
                earlier.shows_pictures = False  # The answer shows them.
            in_run = []
        else:
            own = links.listing(getattr(message, "tool_call_id", ""), outputs_of(message))
            own.repeats_notes = bool(own.notes) and any(own.notes == e.notes for e in in_run)
            in_run.append(own)
            listings.append(own)
    return listings


def _gathered(listings: list[Listing]) -> Listing:
    """Each note once, and each file once, as the run left it."""
    files: dict[str, dict[str, Any]] = {}
    for file in (file for listing in listings for file in listing.files):
        earlier = files.get(file["path"])
        if not (earlier and earlier["sha256"] == file["sha256"]):
            files[file["path"]] = file
    notes = dict.fromkeys(note for listing in listings for note in listing.notes)
    return Listing(list(files.values()), [], list(notes))


def picture_type(path: str) -> str | None:
    return _PICTURE_TYPES.get(PurePosixPath(path).suffix.lower())
