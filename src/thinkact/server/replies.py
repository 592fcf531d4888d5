"""JSON, event streams and errors, as each route sends them."""

import json
import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fastapi.responses import JSONResponse
from sse_starlette import EventSourceResponse


def as_json(value: Any) -> str:
    """ASCII, so that a lone surrogate cannot break it, and without NaN, which JSON lacks."""
    return json.dumps(_finite(value), default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return as_json(content).encode()


def problem(path: str, status: int, text: str, headers: Mapping[str, str] | None = None) -> Json:
    if path.startswith("/v1/"):
        kind = "invalid_request_error" if status < 500 else "server_error"
        return Json({"error": {"message": text, "type": kind, "code": None}}, status, headers)
    return Json({"detail": text}, status, headers)


def event_stream(events: AsyncIterator[dict[str, str]]) -> EventSourceResponse:
    return EventSourceResponse(events, sep="\n")


EVENTS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
