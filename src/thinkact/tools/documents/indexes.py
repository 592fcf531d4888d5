"""Searching several folders as one, such as a thread's uploads and the shared documents."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

from thinkact.tools.documents.index import Index, with_index
from thinkact.tools.documents.ranking import rank_passages
from thinkact.tools.text_search import Passage

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class IndexedFolder:
    root: Path
    index_file: Path
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Indexes:
    members: Sequence[Index]

    @property
    def pending(self) -> int:
        return sum(index.pending for index in self.members)

    def documents(self) -> dict[str, str | None]:
        return {name: why for index in self.members for name, why in index.documents().items()}

    def ranked(self, query: str) -> list[Passage]:
        """The indexes take turns, since the scores of one say nothing about those of another."""
        rankings = (rank_passages(index, query) for index in self.members)
        return [passage for turn in zip_longest(*rankings) for passage in turn if passage]

    def passages_with(self, terms: list[str], limit: int) -> list[Passage]:
        return [p for index in self.members for p in index.passages_with(terms, limit)][:limit]

    def passages_of(self, name: str, limit: int = -1) -> list[Passage]:
        return [passage for index in self.members for passage in index.passages_of(name, limit)]


def with_indexes(folders: Sequence[IndexedFolder], read: Callable[[Indexes], T]) -> T:
    """Refresh the folders' indexes, and call `read` with them."""

    def open_next(opened: list[Index]) -> T:
        if len(opened) == len(folders):
            return read(Indexes(opened))
        folder = folders[len(opened)]
        with folder.lock:  # Parallel calls would each read the same new files.
            return with_index(folder.root, folder.index_file, lambda new: open_next([*opened, new]))

    return open_next([])
