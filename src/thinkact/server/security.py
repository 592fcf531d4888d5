"""Finding a request's user, and the middleware that keeps other sites' pages out."""

import asyncio
import ipaddress
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Header, HTTPException, Request
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from thinkact.errors import JournalError
from thinkact.runs.user_threads import UserThreads
from thinkact.server.body_limits import MAX_BODY_BYTES, body_limit
from thinkact.server.cors import API_PATHS, with_cors
from thinkact.server.responses import error_json
from thinkact.server.users import COOKIE, user_with_key, user_with_session

_NO_KEY = "Send a known key, as Authorization: Bearer KEY."
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_bearer = HTTPBearer(auto_error=False)


async def find_user(request: Request) -> str | None:
    """The user who has the request's key, or its session if it sends no key."""
    state = request.app.state
    if not state.users:
        return None
    if bearer := await _bearer(request):
        return user_with_key(state.users, bearer.credentials)
    sessions, token = state.threads.journal.sessions, request.cookies.get(COOKIE, "")
    return await asyncio.to_thread(user_with_session, sessions, state.users, token)


async def _authenticate(
    request: Request, _for_openapi: Annotated[object, Depends(_bearer)]
) -> UserThreads:
    state, user = request.app.state, await find_user(request)
    if state.users and user is None:
        raise HTTPException(401, _NO_KEY, {"WWW-Authenticate": "Bearer"})
    threads: UserThreads = state.threads
    return replace(threads, user=user)


Threads = Annotated[UserThreads, Depends(_authenticate)]


async def _with_idempotency_key(
    threads: Threads, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> UserThreads:
    return threads.with_key(idempotency_key)


IdempotentThreads = Annotated[UserThreads, Depends(_with_idempotency_key)]


@dataclass
class SecurityMiddleware:
    """Refuses a request before any route sees it, and adds security headers to every response."""

    app: ASGIApp
    has_keys: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/"):
                    headers["Cache-Control"] = "no-cache"  # A browser may keep it, and asks first.
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)  # A download has a policy of its own.
            await send(message)

        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        origins = getattr(scope["app"].state, "allowed_origins", ())
        headers = MutableHeaders(scope=scope)
        is_allowed = scope["path"].startswith(API_PATHS) and headers.get("origin") in origins
        if is_allowed and _is_cross_site(headers):
            del headers["cookie"]  # Or that page could act as whoever is signed in here.
        if refusal := await self._refusal(Request(scope), is_allowed):
            respond: ASGIApp = error_json(scope["path"], *refusal)
        else:
            respond = body_limit(scope["path"]).around(self.app)
        respond = with_cors(respond, origins) if is_allowed else respond
        await respond(scope, receive, send_with_headers)

    async def _refusal(self, request: Request, is_allowed_origin: bool) -> tuple[int, str] | None:
        headers = request.headers
        # Another site can point its own name at loopback, and its page is then of our origin.
        if not self.has_keys and not is_loopback(headers.get("host", ""), may_have_port=True):
            return 403, "Without THINKACT_API_KEYS, this server answers only as localhost."
        # A browser never adds a key by itself.
        has_key = self.has_keys and headers.get("authorization", "").lower().startswith("bearer ")
        is_visit = request.method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        if _is_cross_site(headers) and not (has_key or is_visit or is_allowed_origin):
            return 403, "Another site's page may not use this server."
        # Starlette's own limit would refuse this in plain text, and only once the route has run.
        limit, length = body_limit(request.scope["path"]), int(headers.get("content-length", 0))
        if length > limit.max_bytes:
            return 413, limit.refusal
        # FastAPI reads a body before it asks whose it is, and a stranger must not send a long one.
        may_be_long = length > MAX_BODY_BYTES or "transfer-encoding" in headers
        with suppress(JournalError):  # The route reports it.
            if self.has_keys and may_be_long and await find_user(request) is None:
                return 401, _NO_KEY
        return None


def _is_cross_site(headers: Headers) -> bool:
    # The browser's own verdict comes first, since a proxy may have changed Host.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host", "")


def is_loopback(host: str, *, may_have_port: bool = False) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname if may_have_port else host
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    except ValueError:
        return False
