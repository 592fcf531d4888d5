"""`Memories`: one user's memories, in any LangGraph store."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from langgraph.store.base import BaseStore, Item

from thinkact.errors import ThinkactError
from thinkact.text import one_line, sendable
from thinkact.words import normalize

MAX_CHARS = 500
MAX_MEMORIES = 1000


class MemoryRefused(ThinkactError):
    """A memory cannot be stored as it is."""


class NoSuchMemory(ThinkactError):
    """The user has no memory with that id."""


@dataclass(frozen=True)
class Memory:
    id: str
    text: str
    updated: datetime

    def as_json(self) -> dict[str, Any]:
        return {"id": self.id, "text": self.text, "updated": self.updated.isoformat()}


@dataclass(frozen=True)
class Memories:
    store: BaseStore
    user: str | None
    """None for the local user: that of the command, and of a server without keys."""

    @property
    def namespace(self) -> tuple[str, ...]:
        if self.user is None:
            return "thinkact", "memories", "local"
        # LangGraph allows no full stop in a label.
        name = quote(str(self.user), safe="@", errors="surrogatepass").replace(".", "%2E")
        return "thinkact", "memories", f"user:{name}"

    def newest_first(self) -> list[Memory]:
        # Adds that come at the same moment can pass the limit by a few.
        items = self.store.search(self.namespace, limit=2 * MAX_MEMORIES)
        # Some stores match a prefix by its characters, which would take "anna" for "ann".
        found = [_memory_in(item) for item in items if item.namespace == self.namespace]
        return sorted(found, key=lambda memory: memory.updated, reverse=True)

    def has_any(self) -> bool:
        return bool(self.store.search(self.namespace, limit=1))

    def get(self, memory_id: str) -> Memory:
        if item := self.store.get(self.namespace, memory_id):
            return _memory_in(item)
        raise NoSuchMemory(f"There is no memory {one_line(memory_id, 40)!r}. It may be deleted.")

    def add(self, text: str) -> Memory:
        """Store a memory, unless the user has that one already."""
        text, known = checked_text(text), self.newest_first()
        plain = normalize(text)
        if same := next((memory for memory in known if normalize(memory.text) == plain), None):
            return same if same.text == text else self._put(same.id, text)
        if len(known) >= MAX_MEMORIES:
            raise MemoryRefused(
                f"There are {MAX_MEMORIES:,} memories already, which is the most. Delete one first."
            )
        return self._put(secrets.token_hex(5), text)

    def edit(self, memory_id: str, text: str) -> Memory:
        return self._put(self.get(memory_id).id, checked_text(text))

    def delete(self, memory_id: str) -> None:
        self.store.delete(self.namespace, self.get(memory_id).id)

    def _put(self, memory_id: str, text: str) -> Memory:
        self.store.put(self.namespace, memory_id, {"text": text})
        return self.get(memory_id)


def _memory_in(item: Item) -> Memory:
    return Memory(item.key, str(item.value.get("text", "")), item.updated_at)


def checked_text(text: str) -> str:
    """The text on one line."""
    text = " ".join(sendable(text).split())
    if not text:
        raise MemoryRefused("A memory cannot be empty. Say what to remember.")
    if len(text) > MAX_CHARS:
        raise MemoryRefused(
            f"A memory has at most {MAX_CHARS} characters, and this has {len(text):,}. "
            "Shorten it, or make several of it."
        )
    return text
