"""A client that waits for a run's answer, and whose retry must not start the run again."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi import Request

from thinkact.errors import JournalError
from thinkact.journal.retries import Attempt, ClientState
from thinkact.runs.events import Event
from thinkact.runs.user_threads import UserThreads

# OpenAI's clients send no idempotency key, but they number their tries.
_RETRY_COUNT = "x-stainless-retry-count"
_NOTICE_SECONDS = 0.5
"""How long it may take a server to record that a client has left."""

_watchers: set[asyncio.Task[None]] = set()  # The event loop keeps no task alive by itself.


class ClientWait:
    """Records whether the client got its answer, which tells a retry from a new request."""

    def __init__(self, request: Request, threads: UserThreads) -> None:
        self._request, self._threads = request, threads
        self._ended = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None

    async def start_or_join(self, messages: list[dict[str, Any]], context: Any) -> str:
        """Return the thread of this request's run."""
        threads, requests = self._threads, self._threads.journal.requests
        if threads.idempotency_key:
            return await asyncio.to_thread(threads.start, None, messages, context=context)
        asked = f"{threads.prefix}\n".encode() + await self._request.body()
        count = self._request.headers.get(_RETRY_COUNT)
        closed = asyncio.create_task(self._until_closed())
        attempt = Attempt(
            fingerprint=hashlib.blake2b(asked, digest_size=16).digest(),
            says_retry=None if count is None else count != "0",
            has_left=closed.done,
        )
        if not attempt.says_retry and await asyncio.to_thread(requests.has_client_waiting, attempt):
            await asyncio.sleep(_NOTICE_SECONDS)
        accepted = await asyncio.to_thread(threads.start_or_join, messages, attempt, context)

        async def record_end() -> None:
            ended = asyncio.create_task(self._ended.wait())
            await asyncio.wait([closed, ended], return_when=asyncio.FIRST_COMPLETED)
            ended.cancel()
            with suppress(JournalError):
                state: ClientState = "answered" if self._ended.is_set() else "left"
                await asyncio.to_thread(requests.end_wait, accepted, state)
            closed.cancel()

        watcher = self._watcher = asyncio.create_task(record_end())
        _watchers.add(watcher)
        watcher.add_done_callback(_watchers.discard)
        return accepted.thread.removeprefix(threads.prefix)

    async def follow(self, thread: str, after: str) -> AsyncIterator[Event]:
        async for event in self._threads.follow(thread, after):
            yield event
        self._ended.set()
        if self._watcher:
            # Before the answer goes out, or the client's next request could pass for a retry.
            await asyncio.shield(self._watcher)

    async def _until_closed(self) -> None:
        """Wait until the client leaves, or until the response has been sent."""
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
