"""Finding every call that waits for a person: for the Inbox, its badge and the webhook."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from thinkact.journal.listing import ThreadInfo
from thinkact.journal.saver import Journal
from thinkact.runs.progress import ThreadState, read_thread_state
from thinkact.runs.searching import pending_calls
from thinkact.text import shorten

_MAX_REQUEST_CHARS = 4000


@dataclass(frozen=True)
class WaitingThread:
    """All that an approver may know of a paused thread."""

    info: ThreadInfo
    user: str | None
    request: str
    """The message that began the paused run."""
    calls: list[dict[str, Any]]

    @property
    def thread(self) -> str:
        """Its id as its user knows it."""
        return self.info.name.removeprefix(prefix_of(self.user))


def prefix_of(user: str | None) -> str:
    """Of a user's threads in the journal. No user's name has a colon, so none can clash."""
    return "" if user is None else f"{user}:"


@dataclass
class WaitingThreads:
    """Reads a thread again only when it has been written to, since every open page asks."""

    users: Collection[str] = ()
    """The server's. Without any, the whole journal belongs to its one user."""
    _known: dict[str, WaitingThread] = field(default_factory=dict)
    _reading: threading.Lock = field(default_factory=threading.Lock)

    def find(self, journal: Journal, user: str | None = None) -> list[WaitingThread]:
        """One user's, or else everybody's. The newest comes first."""
        prefix = prefix_of(user)
        candidates = {i.name: i for i in journal.listing.recent(prefix=prefix, may_wait=True)}
        for name in list(self._known):
            if name.startswith(prefix) and name not in candidates:
                self._known.pop(name, None)
        owners = {name: user or self._user_of(name) for name in candidates}
        served = [name for name, owner in owners.items() if owner or not self.users]
        at_rest = journal.locks.free_among(served)
        found = (self._read(journal, candidates[name], owners[name]) for name in at_rest)
        return [waiting for waiting in found if waiting and waiting.calls]

    def _user_of(self, name: str) -> str | None:
        """By its name, as routes find it. One of format 1 or of the command has no stored user."""
        user, colon, _ = name.partition(":")
        return user if colon and user in self.users else None

    def _read(self, journal: Journal, info: ThreadInfo, user: str | None) -> WaitingThread | None:
        if known := self._remembered(info, user):
            return known
        # After a start, all open pages ask at once, and each would read every waiting thread.
        with self._reading:
            if known := self._remembered(info, user):
                return known
            state = read_thread_state(journal, info.name)
            # The release of a lock is no write, so that a run is going must not be remembered.
            if state is None or state.result.status == "running":
                return None
            waiting = WaitingThread(info, user, _request_of(state), pending_calls(state.result))
            self._known[info.name] = waiting
            return waiting

    def _remembered(self, info: ThreadInfo, user: str | None) -> WaitingThread | None:
        known = self._known.get(info.name)
        return known if known and (known.info, known.user) == (info, user) else None


def _request_of(state: ThreadState) -> str:
    texts = (str(m.text) for m in reversed(state.result.messages) if m.type == "human")
    return shorten(next(texts, ""), _MAX_REQUEST_CHARS)
