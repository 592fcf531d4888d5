"""Keeping the agents of the threads with uploads that were used last, and their local copies."""

import gc
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from thinkact.errors import JournalError
from thinkact.graph import Graph
from thinkact.journal.uploads import Upload, UploadStore
from thinkact.runs.uploads.local_files import LocalFiles

MAX_AGENTS = 16
IDLE_SECONDS = 600
SWEEP_SECONDS = 2

_Key = tuple[int, ...]
"""The ids of the files' contents. Only a thread and its forks can have the same."""


@dataclass
class _Entry:
    used: float = 0
    loaded: tuple[Graph, LocalFiles] | None = None
    building: threading.Lock = field(default_factory=threading.Lock)


class AgentCache:
    def __init__(self, store: UploadStore, build: Callable[[LocalFiles], Graph]) -> None:
        self._store, self._build = store, build
        self._recent: OrderedDict[_Key, _Entry] = OrderedDict()
        # Also those that have left the cache, for as long as a run has them.
        self._copies: WeakKeyDictionary[Graph, tuple[_Key, LocalFiles]] = WeakKeyDictionary()
        self._mutex = threading.Lock()
        self._is_sweeping = self._has_garbage = False

    def get(self, uploads: Sequence[Upload]) -> Graph:
        key = tuple(upload.content for upload in uploads)
        with self._mutex:
            entry = self._recent.setdefault(key, _Entry())
            entry.used = time.monotonic()
            self._recent.move_to_end(key)
            if len(self._recent) > MAX_AGENTS:
                self._recent.popitem(last=False)
                self._has_garbage = True
        with entry.building:
            if not (entry.loaded and entry.loaded[1].are_on_disk()):
                files = LocalFiles(self._store, uploads)
                entry.loaded = self._new_agent(key, files), files
            return entry.loaded[0]

    def sweep(self) -> None:
        """Drop what has lain idle, and the copies of the files that any process has deleted."""
        with self._mutex:
            copies = list(self._copies.items())
        stored = self._store.stored_among({content for _, (key, _) in copies for content in key})
        with self._mutex:
            for agent, (key, files) in copies:
                if not stored.issuperset(key):
                    files.remove()
                    self._copies.pop(agent, None)
                    self._recent.pop(key, None)
            idle_since = time.monotonic() - IDLE_SECONDS
            for key in [key for key, entry in self._recent.items() if entry.used < idle_since]:
                del self._recent[key]
                self._has_garbage = True

    def _new_agent(self, key: _Key, files: LocalFiles) -> Graph:
        try:
            agent = self._build(files)
        except BaseException:
            files.remove()
            raise
        with self._mutex:
            self._copies[agent] = key, files
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep_while_needed, daemon=True).start()
        return agent

    def _sweep_while_needed(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            with suppress(JournalError):
                self.sweep()
            if self._has_garbage:
                self._has_garbage = False
                gc.collect()  # A graph has cycles, and an idle process would keep it for long.
            with self._mutex:
                if not self._copies:
                    self._is_sweeping = False
                    return
