"""`/mcp`: the streamable HTTP transport. It keeps no session, so any server takes any request."""

import asyncio
from importlib import import_module
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from thinkact.errors import SetupError
from thinkact.runs.result import Result
from thinkact.runs.user_threads import UserThreads
from thinkact.server.security import Threads
from thinkact.tools.extras import require_extra

router = APIRouter(include_in_schema=False)


@router.api_route("/mcp", methods=["POST", "GET", "DELETE"])
async def serve_mcp(threads: Threads, request: Request) -> Response:
    if threads.user and not request.headers.get("authorization", "").lower().startswith("bearer "):
        refusal = "/mcp takes a key, and not the page's session."
        raise HTTPException(401, refusal, {"WWW-Authenticate": "Bearer"})
    try:
        require_extra("mcp", "Serving /mcp")
    except SetupError as error:
        raise HTTPException(501, str(error)) from None
    # At the first request, and off the event loop, since the SDK is slow to import.
    await asyncio.to_thread(import_module, "thinkact.server.mcp.tools")
    return _SdkResponse(threads, str(request.base_url))


class _SdkResponse(Response):
    """Leaves reading the request, and answering it, to a server that sees one user's threads."""

    def __init__(self, threads: UserThreads, base_url: str) -> None:
        super().__init__()
        self._threads, self._base_url = threads, base_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from thinkact.server.mcp.tools import create_server

        # Host, Origin and the body's size are checked by the application's own middleware.
        server = create_server(self._get_threads, self._link_to)
        manager = StreamableHTTPSessionManager(server, stateless=True)
        refusal = None
        try:
            async with manager.run():
                await manager.handle_request(scope, receive, send)
        except* HTTPException as errors:  # A body that turned out too long as it was read.
            refusal = errors.exceptions[0]
        # Before Python 3.11.4, what is raised inside `except*` comes out in a group.
        if refusal:
            raise refusal

    async def _get_threads(self) -> UserThreads:
        return self._threads

    def _link_to(self, result: Result) -> str:
        return f"{self._base_url}threads/{quote(result.thread or '')}"
