"""The response that each error becomes."""

import logging
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from thinkact.errors import FormatChanged, JournalError, ThreadBusy
from thinkact.runs.downloads import Gone
from thinkact.runs.errors import Conflict, NotFound, TooManyRuns
from thinkact.server.responses import error_json
from thinkact.server.security import BODY_TOO_LONG
from thinkact.views.render import render

_STATUSES: dict[type, int] = {
    NotFound: 404,
    Conflict: 409,
    ThreadBusy: 409,
    Gone: 410,
    TooManyRuns: 429,
}

log = logging.getLogger("thinkact")


async def handle_error(request: Request, error: Exception) -> Response:
    status, text = _status_and_text(request, error)
    path = request.url.path
    if path.startswith(("/api/", "/v1/", "/ag-ui", "/mcp")):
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
