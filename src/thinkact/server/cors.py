"""Letting the pages of the origins in `--allow-origin` call the API."""

import re
from collections.abc import Collection

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from thinkact.errors import SetupError

API_PATHS = ("/api/", "/v1/", "/ag-ui", "/mcp", "/openapi.json")
"""The page and its sign-in are for this server's own origin alone."""
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_EXPOSED_HEADERS = (
    "Content-Disposition",
    "Mcp-Session-Id",
    "Retry-After",
    "WWW-Authenticate",
    "X-Should-Retry",
)


def checked_origin(given: str) -> str:
    """The origin as a browser sends it."""
    if not (found := _ORIGIN.fullmatch(given.strip().lower())):
        raise SetupError(
            f"--allow-origin takes one origin, without a path or a wildcard, and {given!r} is "
            "none. Write it like https://app.example.com or http://localhost:5173."
        )
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"


def with_cors(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Credentials are not allowed: such a page sends a key, and never the session's cookie."""
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST", "PUT", "PATCH", "DELETE"),
        allow_headers=("*",),  # OpenAI's and MCP's clients add headers of their own.
        allow_private_network=True,
        expose_headers=_EXPOSED_HEADERS,
    )
