"""What each tool returns beside its text, as `ToolMessage.artifact`: what it did, or its source.

They are stored in the journal, so they hold no secret and do not repeat the text. Tools that find
rows return a `thinkact.artifacts.Table` instead.
"""

from typing import Any, Literal, NotRequired, TypedDict


class MailArtifact(TypedDict):
    kind: Literal["thinkact.mail"]
    sent_to: list[str]
    refused: dict[str, str]  # The server's reply, by address.
    message_id: str
    attachments: NotRequired[list[dict[str, Any]]]  # The "path", "bytes" and "sha256" of each.


class FileArtifact(TypedDict):
    kind: Literal["thinkact.file"]
    action: Literal["append", "read", "list"]
    path: str  # Relative to the working folder.
    has_more: bool


class SavedArtifact(TypedDict):
    kind: Literal["thinkact.saved"]
    content: Literal["table", "chart"]
    path: str  # Relative to the working folder.
    rows: int
    bytes: int
    sha256: str
    notes: list[str]  # What a reader of its figures must know.


class PassagesArtifact(TypedDict):
    kind: Literal["thinkact.passages"]
    sources: list[dict[str, str | int | None]]  # The "document" and "page" of each one shown.
    not_searched: int  # Documents that are unreadable, or not yet indexed.


class PageArtifact(TypedDict):
    kind: Literal["thinkact.page"]
    url: str
    final_host: str  # After redirects. Their full URLs may hold a token.
    has_more: bool


class SearchArtifact(TypedDict):
    kind: Literal["thinkact.search"]
    urls: list[str]


class WikipediaArtifact(TypedDict):
    kind: Literal["thinkact.wikipedia"]
    title: str | None  # None if no article was found.
    language: str


class WeatherArtifact(TypedDict):
    kind: Literal["thinkact.weather"]
    place: str
    coordinates: dict[str, float]


class McpArtifact(TypedDict):
    kind: Literal["thinkact.mcp"]
    server: str
    tool: str  # The server's own name for it.
    structured_content: NotRequired[Any]
