"""JSON, event streams and errors, as every route sends them."""

import json
import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fastapi import Response
from fastapi.responses import JSONResponse
from sse_starlette import EventSourceResponse

_PING_SECONDS = 30
"""Half of the time after which nginx and most load balancers close a silent connection."""
EVENT_STREAM_ROUTE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}


def to_json(value: Any) -> str:
    """Write JSON in ASCII, so that a lone surrogate cannot break it, and NaN as a string."""
    return json.dumps(_without_nan(value), default=str)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content).encode()


def error_json(path: str, status: int, text: str, headers: Mapping[str, str] | None = None) -> Json:
    """An error in OpenAI's format under /v1, and in FastAPI's elsewhere."""
    if path.startswith("/v1/"):
        kind = "invalid_request_error" if status < 500 else "server_error"
        return Json({"error": {"message": text, "type": kind, "code": None}}, status, headers)
    return Json({"detail": text}, status, headers)


def event_stream(events: AsyncIterator[str | dict[str, str]]) -> EventSourceResponse:
    """Send server-sent events. A string is an event that has only data."""
    return EventSourceResponse(events, ping=_PING_SECONDS, sep="\n")
