"""How long the body of a request may be, route by route."""

import re
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from thinkact.runs.uploads.limits import FILE_TOO_LARGE, MAX_FILE_BYTES

MAX_BODY_BYTES = 1_000_000
MAX_BODY_BYTES_WITH_FILES = 31_000_000
_MULTIPART_BYTES = 100_000
# Where the forms of LangChain, OpenAI, Anthropic and AG-UI have a file, with JSON's escapes.
_ENCODED_FILE = re.compile(
    rb'(?:;base64,|"(?:base64|data|file_data|value)"\s*:\s*")[\w+/=\\]{100,}'
)


@dataclass(frozen=True)
class BodyLimit:
    max_bytes: int
    refusal: str
    has_encoded_files: bool = False
    """Whether only the base64 of images and files may take the body past `MAX_BODY_BYTES`."""

    def around(self, app: ASGIApp) -> ASGIApp:
        checked = self._checking_rest(app) if self.has_encoded_files else app
        return RequestBodyLimitMiddleware(checked, self.max_bytes)

    def _checking_rest(self, app: ASGIApp) -> ASGIApp:
        """Measure before the JSON is parsed, which can take many times the body's memory."""

        async def checked_app(scope: Scope, receive: Receive, send: Send) -> None:
            body = bytearray()

            async def checked_receive() -> Message:
                message = await receive()
                body.extend(message.get("body", b""))
                if len(body) > MAX_BODY_BYTES and not message.get("more_body"):
                    if len(_ENCODED_FILE.sub(b"", body)) > MAX_BODY_BYTES:
                        raise HTTPException(413, self.refusal)
                    body.clear()
                return message

            await app(scope, checked_receive, send)

        return checked_app


_DEFAULT = BodyLimit(
    MAX_BODY_BYTES, f"The body is over {MAX_BODY_BYTES:,} bytes, which is the most."
)
_BY_PATH = {
    r"/api/threads(/[^/]+/runs)?|/ag-ui|/v1/chat/completions": BodyLimit(
        MAX_BODY_BYTES_WITH_FILES,
        f"The body is too long. The most is {MAX_BODY_BYTES:,} bytes, or "
        f"{MAX_BODY_BYTES_WITH_FILES:,} with the base64 of its images and files.",
        has_encoded_files=True,
    ),
    r"/api/threads/[^/]+/files": BodyLimit(MAX_FILE_BYTES + _MULTIPART_BYTES, FILE_TOO_LARGE),
}


def body_limit(path: str) -> BodyLimit:
    return next((limit for key, limit in _BY_PATH.items() if re.fullmatch(key, path)), _DEFAULT)
