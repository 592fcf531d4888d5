"""Progress notifications, which also keep a client from giving a long call up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from mcp.server.session import ServerSession

_REPEAT_SECONDS = 5


@dataclass
class Progress:
    session: ServerSession
    message: str = "Loading the agent."
    count: int = 0

    async def report(self, message: str) -> None:
        self.message, self.count = message, self.count + 1
        await self.session.report_progress(self.count, message=message)


@asynccontextmanager
async def reporting(session: ServerSession) -> AsyncIterator[Progress]:
    """Repeat the latest report every few seconds, since one step can take minutes."""
    progress = Progress(session)

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_REPEAT_SECONDS)
            await progress.report(progress.message)

    repeating = asyncio.create_task(repeat())
    try:
        yield progress
    finally:
        repeating.cancel()
