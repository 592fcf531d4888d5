"""A folder's full-text index, in SQLite. It is brought up to date before each use."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from thinkact.errors import SetupError
from thinkact.tools.documents.folder import Document, documents_in, passages_of
from thinkact.tools.extract import Unreadable
from thinkact.tools.prose import terms

T = TypeVar("T")

INDEXING_SECONDS = 60
# Part of the file's name. Raise it when the tables, the passages or the terms change.
_FORMAT = 1
_TABLES = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, stamp TEXT, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, name TEXT, page INTEGER, text TEXT);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(title, body, tokenize = 'ascii');
"""
_COMMIT_SECONDS = 1
_MATCHING = "FROM terms JOIN passages ON id = terms.rowid WHERE terms MATCH ?"

Found = list[tuple[str, str]]
"""Passages, as (source, text)."""


@dataclass(frozen=True)
class Match:
    name: str
    page: int | None
    text: str
    score: float = field(compare=False)

    @property
    def cited(self) -> tuple[str, str]:
        return _cited(self.name, self.page, self.text)


@dataclass
class Index:
    db: sqlite3.Connection
    waiting: int = 0
    """How many documents there was no time to read."""

    def refresh(self, root: Path) -> None:
        present = documents_in(root)
        known = dict(self.db.execute("SELECT name, stamp FROM documents"))
        stale = [name for name, each in sorted(present.items()) if known.get(name) != each.stamp]
        for name in known.keys() - (present.keys() - set(stale)):
            self._forget(name)
        self.waiting = len(stale)
        began = committed = time.monotonic()
        for name in stale:
            self._add(name, present[name])
            self.waiting -= 1
            if (now := time.monotonic()) - began >= INDEXING_SECONDS:
                break
            if now - committed > _COMMIT_SECONDS:
                self.db.commit()
                committed = now
        self.db.commit()

    def _forget(self, name: str) -> None:
        self.db.execute("DELETE FROM documents WHERE name = ?", [name])
        self.db.execute(
            "DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE name = ?)", [name]
        )
        self.db.execute("DELETE FROM passages WHERE name = ?", [name])

    def _add(self, name: str, document: Document) -> None:
        try:
            passages, problem = passages_of(document.path), None
        except Unreadable as error:
            passages, problem = [], str(error)
        self._forget(name)  # Another process may have added it meanwhile.
        self.db.execute("INSERT INTO documents VALUES (?, ?, ?)", [name, document.stamp, problem])
        title = name.removesuffix(document.path.suffix)
        for each in passages:
            row = self.db.execute(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?)", [name, each.page, each.text]
            )
            columns = (" ".join(terms(text)) for text in (f"{title}/{each.heading}", each.text))
            self.db.execute(
                "INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)", [row.lastrowid, *columns]
            )

    def documents(self) -> dict[str, str | None]:
        """Each one's name, and why it cannot be read."""
        return dict(self.db.execute("SELECT name, problem FROM documents ORDER BY name"))

    def best(self, wanted: list[str], most: int) -> list[Match]:
        rows = self.db.execute(
            f"SELECT name, page, text, -bm25(terms) AS score {_MATCHING} "
            "ORDER BY score DESC, name, id LIMIT ?",
            [_expression(wanted, "OR"), most],
        )
        return [Match(*row) for row in rows]

    def holding(self, wanted: list[str], most: int) -> Found:
        query = f"SELECT name, page, text {_MATCHING} ORDER BY name, id LIMIT ?"
        rows = self.db.execute(query, [f"body: ({_expression(wanted, 'AND')})", most])
        return [_cited(*row) for row in rows]

    def passages(self, name: str, most: int = -1) -> Found:
        query = "SELECT name, page, text FROM passages WHERE name = ? ORDER BY id LIMIT ?"
        return [_cited(*row) for row in self.db.execute(query, [name, most])]


def _expression(wanted: list[str], operator: str) -> str:
    # A term is letters and digits alone, and in quotes it cannot be taken for an operator.
    return f" {operator} ".join(f'"{term}"' for term in wanted)


def _cited(name: str, page: int | None, text: str) -> tuple[str, str]:
    return f"{name}, page {page}" if page else name, text


def index_path(root: Path) -> Path:
    home = Path(os.environ.get("THINKACT_HOME") or user_cache_path("thinkact")).expanduser()
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    path = home.absolute() / "indexes" / f"{digest}-{_FORMAT}.db"
    try:
        # It holds the documents' text.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot keep an index in {path.parent}: {error.strerror}. "
            "Set THINKACT_HOME to a folder that you can write to."
        ) from None
    return path


def with_index(root: Path, path: Path, read: Callable[[Index], T]) -> T:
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
