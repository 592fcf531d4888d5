"""A server that is started once, shared by every agent in the process, and restarted if it dies."""

import asyncio
import atexit
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, TypeVar

from langchain_core.tools import ToolException
from mcp import Client, types

from thinkact.errors import OutcomeUnknown, SetupError
from thinkact.tools.mcp.config import ServerConfig
from thinkact.tools.mcp.connection import Connection, is_refusal

T = TypeVar("T")

_MOST_PAGES = 100
_STOP_SECONDS = 10

_servers: list["Server"] = []
_lock = threading.Lock()


class Server:
    def __init__(self, config: ServerConfig) -> None:
        self.config, self._title = config, f"the MCP server {config.name!r}"
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()

    async def tools(self) -> list[types.Tool]:
        try:
            connection, client = await self._live()
        except ToolException as error:
            raise SetupError(f"Cannot use {error}") from None
        tools: list[types.Tool] = []
        cursor = None
        try:
            for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
                page = await client.list_tools(cursor=cursor, cache_mode="refresh")
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        except Exception as error:
            raise SetupError(f"Cannot use {self._title}: {connection.explain(error)}.") from None
        return tools

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            connection, client = await self._live()
        except ToolException as error:
            raise ToolException(f"nothing was done, as there is no reaching {error}") from None
        try:
            return await client.call_tool(name, arguments)
        except Exception as error:
            why = connection.explain(error)
            if is_refusal(error):
                raise ToolException(f"{self._title} refused: {why}.") from None
            raise OutcomeUnknown(f"{self._title} gave no answer: {why}") from None

    async def stop(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _live(self) -> tuple[Connection, Client]:
        async with self._connecting:
            if self._connection and not await _answers(self._connection):
                await self.stop()
            connection = self._connection = self._connection or Connection(self.config)
            try:
                return connection, await connection.client()
            except Exception as error:
                why = connection.explain(error)
                await self.stop()
                raise ToolException(f"{self._title}: {why}.") from None


async def _answers(connection: Connection) -> bool:
    """Asked before each call, so that a server which died earlier leaves no write in doubt."""
    try:
        await (await connection.client()).list_tools(cache_mode="refresh")
    except Exception:
        return False
    return True


def server_for(config: ServerConfig) -> Server:
    with _lock:
        if not (known := [each for each in _servers if each.config == config]):
            _servers.append(Server(config))
        return known[0] if known else _servers[-1]


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Connections outlive the caller's event loop, if it has one, so they have their own."""
    with _lock:
        return asyncio.run_coroutine_threadsafe(work, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="thinkact-mcp", daemon=True).start()
    return loop


@atexit.register
def stop_servers() -> None:
    wait([submit(each.stop()) for each in _servers], timeout=_STOP_SECONDS)
