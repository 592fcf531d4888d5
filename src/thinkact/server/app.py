"""The FastAPI application: its routes, and the response that each error becomes."""

import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from thinkact.errors import FormatChanged, JournalError, ThinkactError, ThreadBusy
from thinkact.runs.downloads import Downloads, Gone
from thinkact.runs.user_threads import Conflict, NotFound, TooManyRuns, UserThreads
from thinkact.server import ag_ui, completions, downloads, pages, rest
from thinkact.server.responses import Json, error_json
from thinkact.server.security import BODY_TOO_LONG, MAX_BODY_BYTES, SecurityMiddleware
from thinkact.server.users import Users
from thinkact.views.render import render

_STATUSES: dict[type, int] = {
    NotFound: 404,
    Conflict: 409,
    ThreadBusy: 409,
    Gone: 410,
    TooManyRuns: 429,
}

log = logging.getLogger("thinkact")


def create_app(threads: UserThreads, users: Users, settings: Mapping[str, Any] | None) -> FastAPI:
    app = FastAPI(
        title="thinkact",
        version=version("thinkact"),
        docs_url=None,  # This page and the next load their scripts from the network.
        redoc_url=None,
        default_response_class=Json,
    )
    app.state.users, app.state.threads = users, threads
    app.state.edges = threads.agent.get_graph().edges
    app.state.downloads = Downloads.of(threads.agent, settings)
    app.state.exports = downloads.ExportQueue()
    for module in (rest, ag_ui, completions, pages):
        app.include_router(module.router)
    app.include_router(downloads.listing_router, prefix="/api")
    app.include_router(downloads.router, prefix="/api")
    app.include_router(downloads.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("thinkact.views", "static")]))
    for error_class in (ThinkactError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_class, _handle_error)
    # Inside the next, since it would replace that one's refusal with words that name no limit.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(SecurityMiddleware, has_keys=bool(users))
    return app


async def _handle_error(request: Request, error: Exception) -> Response:
    status, text = _status_and_text(request, error)
    path = request.url.path
    if path.startswith(("/api/", "/v1/", "/ag-ui")):
        headers = {"Retry-After": "1"} if status in (429, 503) else getattr(error, "headers", None)
        return error_json(path, status, text, headers)
    if status == 401:
        return RedirectResponse(f"/login?to={quote(path)}", 303)
    return HTMLResponse(render("error", status=status, text=text), status)


def _status_and_text(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, BODY_TOO_LONG if error.status_code == 413 else error.detail
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:5]
        text = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults)
        if "json" not in request.headers.get("content-type", "") and request.method == "POST":
            text += ". Send JSON, with Content-Type: application/json."
        return 422, text
    if isinstance(error, JournalError):
        log.warning("%s", error)  # It names the journal's address, so it is not sent.
        if isinstance(error, FormatChanged):
            return 503, "The journal has another format now. This server must be upgraded."
        return 503, "The journal cannot be used just now. Try again."
    return _STATUSES.get(type(error), 422), str(error)
