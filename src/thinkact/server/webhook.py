"""Announcing waiting calls at a URL. It only reads the journal, so no run waits for it."""

import asyncio
import hashlib
import hmac
import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import escape
from typing import Any

import httpx2

from thinkact.errors import JournalError, SetupError
from thinkact.journal.announcements import Announcements
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.waiting import WaitingThread
from thinkact.text import counted, one_line
from thinkact.tool_calls.decisions import fingerprint

_POLL_SECONDS = 1.0
_REST_PER_LOOK = 20
"""How much longer it rests than it took to look, so that a large journal leaves runs the CPU."""
_MAX_REST_SECONDS = 30
_TIMEOUT_SECONDS = 10
_CLAIM_SECONDS = 30
"""After this, another server takes over from one that died as it was sending."""
_MAX_RETRY_SECONDS = 900

log = logging.getLogger("thinkact")


def check_url(flag: str, url: str) -> None:
    """The error leaves out the URL, since that of a webhook is often its only secret."""
    if " " in url or not url.isprintable():
        raise SetupError(f"The URL of {flag} has a space or an invisible character. Remove that.")
    with suppress(httpx2.InvalidURL):
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return
    raise SetupError(f"{flag} takes a URL that begins with http:// or https:// and a valid host.")


@dataclass
class Webhook:
    threads: UserThreads
    url: str = field(repr=False)
    secret: str = field(repr=False)
    server_url: str
    _look_seconds: float = 0

    async def run(self) -> None:
        async with httpx2.AsyncClient(timeout=None) as client:
            while True:
                try:
                    await self.announce_due(client)
                except JournalError:
                    pass  # The database may be restarting.
                except Exception:  # It must not stop the server.
                    log.exception("The webhook cannot read the waiting calls.")
                    await asyncio.sleep(_MAX_REST_SECONDS)
                await asyncio.sleep(
                    max(_POLL_SECONDS, min(_REST_PER_LOOK * self._look_seconds, _MAX_REST_SECONDS))
                )

    async def announce_due(self, client: httpx2.AsyncClient) -> None:
        for waiting in await asyncio.to_thread(self._find_due):
            await self._announce(client, waiting)

    @property
    def _announcements(self) -> Announcements:
        return Announcements(self.threads.journal.database)

    def _find_due(self) -> list[WaitingThread]:
        """The threads that have a call to announce, oldest first."""
        began, due = time.thread_time(), []
        found = self.threads.waiting.find(self.threads.journal)
        known = self._announcements.due_times([waiting.info.name for waiting in found])
        for waiting in reversed(found):
            times = (known.get((waiting.info.name, call["question"]), 0) for call in waiting.calls)
            if any(moment is not None and moment <= time.time() for moment in times):
                due.append(waiting)
        self._look_seconds = time.thread_time() - began
        return due

    async def _announce(self, client: httpx2.AsyncClient, waiting: WaitingThread) -> None:
        store, name = self._announcements, waiting.info.name
        calls = {call["question"]: call for call in waiting.calls}
        # Behind a slow receiver, the thread may have been decided since it was found.
        updated = await asyncio.to_thread(self.threads.journal.listing.updated, name)
        if updated is None or datetime.fromtimestamp(updated, UTC) != waiting.info.updated:
            return
        if not (claimed := await asyncio.to_thread(store.claim, name, [*calls], _CLAIM_SECONDS)):
            return
        event = self._event(waiting, [call for key, call in calls.items() if key in claimed])
        due = None
        if failure := await self._post(client, event):
            seconds = min(2 ** (max(claimed.values()) - 1), _MAX_RETRY_SECONDS)
            log.warning("The webhook failed (%s). It is tried again in %d s.", failure, seconds)
            due = time.time() + seconds
        await asyncio.to_thread(store.set_due, name, [*claimed], due)

    def _event(self, waiting: WaitingThread, calls: list[dict[str, Any]]) -> dict[str, Any]:
        """Without arguments or messages: more people may read a channel than may decide."""
        link = f"{self.server_url.rstrip('/')}/inbox"
        tools = one_line(", ".join(dict.fromkeys(c["tool"] or "a question" for c in calls)), 200)
        whose = f" for {waiting.user}" if waiting.user else ""
        text = f"Waiting for a decision: {counted(len(calls), 'call')}{whose} ({tools}). {link}"
        shown = ("call_id", "question", "tool", "reason")
        return {
            "event": "waiting",
            "id": fingerprint(waiting.info.name, *(call["question"] for call in calls)),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "user": waiting.user,
            "thread": waiting.thread,
            "calls": [{name: call[name] for name in shown} for call in calls],
            "url": link,
            # Slack reads <...> as a link or a mention, whatever `mrkdwn` says.
            "text": escape(text, quote=False),
            "mrkdwn": False,
        }

    async def _post(self, client: httpx2.AsyncClient, event: dict[str, Any]) -> str | None:
        """Returns what went wrong, in words that cannot hold the URL."""
        body, headers = json.dumps(event).encode(), {"Content-Type": "application/json"}
        if self.secret:
            digest = hmac.new(self.secret.encode(errors="replace"), body, hashlib.sha256)
            headers["X-Thinkact-Signature"] = f"sha256={digest.hexdigest()}"
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                client.stream("POST", self.url, content=body, headers=headers) as reply,
            ):
                return None if reply.is_success else f"status {reply.status_code}"
        except Exception as error:  # Its own text may hold the URL.
            return type(error).__name__
