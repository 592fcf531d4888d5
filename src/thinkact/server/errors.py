"""The response that each error becomes."""

import logging
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from thinkact.errors import FormatChanged, JournalError, ThreadBusy
from thinkact.runs.downloads import Gone
from thinkact.runs.errors import Conflict, Forbidden, NotFound, RefusedDecision, TooManyRuns
from thinkact.runs.uploads.limits import TooLarge, UnsupportedFile
from thinkact.server.body_limits import body_limit
from thinkact.server.cors import API_PATHS
from thinkact.server.responses import Json, error_json
from thinkact.server.signing_in import login_url
from thinkact.views.render import render
from thinkact.views.wording import for_page

_STATUSES: dict[type, int] = {
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    ThreadBusy: 409,
    Gone: 410,
    TooLarge: 413,
    UnsupportedFile: 415,
    TooManyRuns: 429,
}
_PAGE_HEADER = "thinkact-page"
"""Sent by the page's scripts, which show an error's text to a person."""
_WORDS_BY_STATUS = {
    401: "You are signed out. Sign in again: what you typed is kept.",
    404: "There is no such page.",
    405: "This address cannot be opened as a page.",
}

log = logging.getLogger("thinkact")


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RefusedDecision):
        return Json({"detail": str(error), "call_id": error.call_id}, 422)
    status, text = _status_and_text(request, error)
    path = request.url.path
    is_api = path.startswith(API_PATHS)
    is_from_script = _PAGE_HEADER in request.headers
    if is_from_script or not is_api:
        text = _for_a_person(error, status, text)
    if is_from_script or is_api:
        headers = {"Retry-After": "1"} if status in (429, 503) else getattr(error, "headers", None)
        return error_json(path, status, text, headers)
    if status == 401:
        return RedirectResponse(login_url(request), 303)
    return HTMLResponse(render("error", status=status, text=text), status)


def _for_a_person(error: Exception, status: int, text: str) -> str:
    if isinstance(error, RequestValidationError):
        return _invalid_input(error.errors()[0])
    if isinstance(error, HTTPException) and status in _WORDS_BY_STATUS:
        return _WORDS_BY_STATUS[status]
    return for_page(text)


def _invalid_input(fault: dict[str, Any]) -> str:
    """Say what is wrong without the path of the field, which names parts of a request."""
    place, *names = fault["loc"]
    if place != "body":
        return "This address is not valid. Part of the link may be missing."
    name = next((name for name in reversed(names) if isinstance(name, str)), "form")
    if fault["type"] == "dict_type":
        return f'The {name} must be a JSON object, such as {{"name": "value"}}.'
    if fault["type"] in ("missing", "string_too_short"):
        return f"The {name} is empty. Fill it in."
    if fault["type"] == "string_too_long":
        return f"The {name} is too long. It may have {fault['ctx']['max_length']:,} characters."
    return f"The {name} could not be read. Check it, and try again."


def _status_and_text(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        if error.status_code == 413:
            return 413, body_limit(request.url.path).refusal
        return error.status_code, error.detail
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
