"""A folder's full-text index, in SQLite. It is brought up to date before each use."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from thinkact.errors import SetupError
from thinkact.journal.files import journal_file_test
from thinkact.tools.documents.folder import list_documents, read_chunks
from thinkact.tools.extract import Unreadable
from thinkact.tools.text_search import Passage
from thinkact.words import index_terms

T = TypeVar("T")

INDEXING_SECONDS = 60
# Part of the file's name. Raise it when the tables, the passages or the terms change.
_FORMAT = 2
_TABLES = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, stamp TEXT, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, name TEXT, page INTEGER, text TEXT);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(title, body, tokenize = 'ascii');
"""
_COMMIT_SECONDS = 1
_MATCHING = "FROM terms JOIN passages ON id = terms.rowid WHERE terms MATCH ?"


@dataclass
class Index:
    db: sqlite3.Connection
    pending: int = 0
    """How many documents there was no time to read."""

    def refresh(self, root: Path) -> None:
        """Index new and changed documents for as long as the time allows, and drop the old ones."""
        present = list_documents(root)
        indexed = set(self.db.execute("SELECT name, stamp FROM documents"))
        current = {(name, stamp) for name, (_, stamp) in present.items()}
        for name, _ in indexed - current:
            self._remove(name)
        stale = sorted(name for name, _ in current - indexed)
        is_journal_file = journal_file_test()
        stale = [name for name in stale if not is_journal_file(present[name][0])]
        self.pending = len(stale)
        began = committed = time.monotonic()
        for name in stale:
            self._add(name, *present[name])
            self.pending -= 1
            if (now := time.monotonic()) - began >= INDEXING_SECONDS:
                break
            if now - committed > _COMMIT_SECONDS:
                self.db.commit()
                committed = now
        self.db.commit()

    def _remove(self, name: str) -> None:
        self.db.execute("DELETE FROM documents WHERE name = ?", [name])
        ids = "SELECT id FROM passages WHERE name = ?"
        self.db.execute(f"DELETE FROM terms WHERE rowid IN ({ids})", [name])
        self.db.execute("DELETE FROM passages WHERE name = ?", [name])

    def _add(self, name: str, path: Path, stamp: str) -> None:
        try:
            chunks, problem = read_chunks(path), None
        except Unreadable as error:
            chunks, problem = [], str(error)
        self._remove(name)  # Another process may have added it meanwhile.
        self.db.execute("INSERT INTO documents VALUES (?, ?, ?)", [name, stamp, problem])
        for text, heading, page in chunks:
            row = self.db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?)", [name, page, text])
            title = f"{name.removesuffix(path.suffix)}/{heading}"
            values = [row.lastrowid, " ".join(index_terms(title)), " ".join(index_terms(text))]
            self.db.execute("INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)", values)

    def documents(self) -> dict[str, str | None]:
        """Map each document's name to why it cannot be read, or to None."""
        return dict(self.db.execute("SELECT name, problem FROM documents ORDER BY name"))

    def best_matches(self, terms: list[str], limit: int) -> list[tuple[Passage, float]]:
        rows = self.db.execute(
            f"SELECT name, page, text, -bm25(terms) AS score {_MATCHING} "
            "ORDER BY score DESC, name, id LIMIT ?",
            [_fts_query(terms, "OR"), limit],
        )
        return [(Passage(name, page, text), score) for name, page, text, score in rows]

    def passages_with(self, terms: list[str], limit: int) -> list[Passage]:
        query = f"SELECT name, page, text {_MATCHING} ORDER BY name, id LIMIT ?"
        rows = self.db.execute(query, [f"body: ({_fts_query(terms, 'AND')})", limit])
        return [Passage(*row) for row in rows]

    def passages_of(self, name: str, limit: int = -1) -> list[Passage]:
        query = "SELECT name, page, text FROM passages WHERE name = ? ORDER BY id LIMIT ?"
        return [Passage(*row) for row in self.db.execute(query, [name, limit])]


def _fts_query(terms: list[str], operator: str) -> str:
    # A term is letters and digits alone, and in quotes it cannot be taken for an operator.
    return f" {operator} ".join(f'"{term}"' for term in terms)


def index_path(root: Path) -> Path:
    home = Path(os.environ.get("THINKACT_HOME") or user_cache_path("thinkact")).expanduser()
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    path = home.absolute() / "indexes" / f"{digest}-{_FORMAT}.db"
    try:
        # It holds the documents' text.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for older in range(1, _FORMAT):
            path.with_name(f"{digest}-{older}.db").unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot keep an index in {path.parent}: {error.strerror}. "
            "Set THINKACT_HOME to a folder that you can write to."
        ) from None
    return path


def with_index(root: Path, path: Path, read: Callable[[Index], T]) -> T:
    """Refresh the index at `path` and call `read` with it. A damaged index is built again."""

    def attempt() -> T:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=INDEXING_SECONDS)) as db:
            db.executescript(_TABLES)
            index = Index(db)
            index.refresh(root)
            return read(index)

    try:
        return attempt()
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise
        path.unlink()  # All that it held can be read again.
        return attempt()
