"""Saving the replies that models are writing, so that any server can stream them."""

import asyncio
import time

from langchain_core.messages import AIMessageChunk

from thinkact.errors import JournalError
from thinkact.journal.requests import Draft, Request, RequestStore
from thinkact.models.tool_calling.replies import thought_of

_REST_SECONDS = 0.04
_REST_PER_SAVE = 10
"""How much longer it rests than the CPU time that a save took, so that the runs have the CPU."""
_RETRY_SECONDS = 0.5


class DraftWriter:
    """Saves a token at once. Those that come while it rests share a transaction."""

    def __init__(self, requests: RequestStore) -> None:
        self._requests = requests
        self._drafts: dict[int, tuple[Request, Draft]] = {}
        self._unsaved: set[int] = set()
        self._has_unsaved = asyncio.Event()

    def add_chunk(self, request: Request, chunk: AIMessageChunk) -> None:
        _, earlier = self._drafts.get(request.id, (request, {}))
        so_far = earlier if earlier.get("id") == chunk.id else {}
        thought = so_far.get("thought", "") + thought_of(chunk)
        text = so_far.get("text", "") + ("" if chunk.tool_calls else chunk.text)
        draft = {"id": chunk.id or "", "thought": thought, "text": text} if thought or text else {}
        if draft != earlier:
            self._drafts[request.id] = request, draft
            self._unsaved.add(request.id)
            self._has_unsaved.set()

    def forget(self, request: Request) -> None:
        self._drafts.pop(request.id, None)
        self._unsaved.discard(request.id)

    async def keep_saving(self) -> None:
        while True:
            while not self._unsaved:
                self._has_unsaved.clear()
                await self._has_unsaved.wait()
            ids, self._unsaved = self._unsaved, set()
            try:
                seconds = await asyncio.to_thread(self._save, [self._drafts[n] for n in ids])
                await asyncio.sleep(max(_REST_SECONDS, _REST_PER_SAVE * seconds))
            except JournalError:
                self._unsaved |= ids & self._drafts.keys()
                await asyncio.sleep(_RETRY_SECONDS)

    def _save(self, drafts: list[tuple[Request, Draft]]) -> float:
        began = time.thread_time()
        self._requests.set_drafts(drafts)
        return time.thread_time() - began
