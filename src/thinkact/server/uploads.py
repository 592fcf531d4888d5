"""The routes for a thread's uploaded files, and the page's list of them."""

import asyncio
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from thinkact.errors import SetupError
from thinkact.flow import in_daemon_thread
from thinkact.journal.uploads import Kind, Upload
from thinkact.runs.uploads.limits import FILE_TOO_LARGE, MAX_FILE_BYTES, TooLarge
from thinkact.runs.user_threads import UserThreads
from thinkact.server.responses import Json
from thinkact.server.schemas import NewThreadName, Problem, ThreadName
from thinkact.server.security import Threads
from thinkact.views.render import render

if TYPE_CHECKING:
    from thinkact.runs.uploads.user_files import UserFiles

_OPTIONS = ("dates", "decimal", "encoding")
_ONE_FILE = "Send one file, as multipart/form-data in the field `file`."
_ERRORS: dict[int | str, Any] = {
    code: {"model": Problem} for code in (400, 401, 403, 404, 409, 413, 415, 422)
}
# Each holds a whole file in memory. The others wait on disk.
_reading_slots = threading.Semaphore(2)

router = APIRouter(responses=_ERRORS)
FileName = Annotated[str, Path(max_length=400)]


class ReadingOptions(BaseModel, extra="forbid"):
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = Field(None, max_length=40)


class UploadedFile(BaseModel):
    name: str
    kind: Kind = Field(description="An attachment is a document that goes with a message.")
    bytes: int
    sha256: str
    added: datetime
    tables: list[dict[str, Any]] = Field([], description="As `thinkact data --json` has them.")
    options: ReadingOptions | None = None
    characters: int | None = None
    pages: int | None = Field(None, description="Those that have text.")
    opening: str | None = Field(None, description="The start of a document's text.")
    media_type: str | None = None
    sent: bool | None = Field(None, description="Whether it has gone with a message.")


class UploadedFiles(BaseModel):
    items: list[UploadedFile]


_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary"},
        **{name: {"type": "string"} for name in _OPTIONS},
    },
}
_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}


@router.post(
    "/api/threads/{thread}/files", status_code=201, response_model=UploadedFile, openapi_extra=_BODY
)
async def upload_file(request: Request, threads: Threads, thread: NewThreadName) -> Json:
    """Give the thread a file, in place of one of the same name. Makes the thread if need be."""
    # Parsed here, since FastAPI would read the whole body before it knows who sends it.
    try:
        form = await request.form(max_files=1, max_fields=len(_OPTIONS) + 1, max_part_size=1000)
    except HTTPException as error:
        if error.status_code == 413:
            raise
        raise SetupError(f"{error.detail} {_ONE_FILE}") from None
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile) or form.keys() - {"file", *_OPTIONS}:
            raise SetupError(f"{_ONE_FILE} The only other fields are {', '.join(_OPTIONS)}.")
        if (file.size or 0) > MAX_FILE_BYTES:
            raise TooLarge(FILE_TOO_LARGE)
        name, options = file.filename or "", {k: str(form[k]) for k in _OPTIONS if form.get(k)}
        return await _read(
            lambda: _files(threads, thread).add(name, file.file.read(), options), 201
        )
    finally:
        await form.close()


@router.get("/api/threads/{thread}/files", response_model=UploadedFiles)
def list_files(threads: Threads, thread: ThreadName) -> Json:
    """The thread's files, oldest first, each with how it was read."""
    return Json({"items": _listed(threads, thread)})


@router.patch("/api/threads/{thread}/files/{name}", response_model=UploadedFile)
async def read_file_again(
    threads: Threads, thread: ThreadName, name: FileName, body: ReadingOptions
) -> Json:
    """Say how to read what a data file leaves open, such as 01/02/2024."""
    options = body.model_dump(exclude_none=True)
    return await _read(lambda: _files(threads, thread).read_again(name, options), 200)


@router.delete("/api/threads/{thread}/files/{name}", status_code=204)
def remove_file(threads: Threads, thread: ThreadName, name: FileName) -> None:
    """Forks keep the file, and the thread's messages keep what they quote of it."""
    _files(threads, thread).remove(name)


@router.get("/threads/{thread}/files", include_in_schema=False)
def file_cards(threads: Threads, thread: ThreadName) -> Response:
    return HTMLResponse(render("upload_cards", files=_listed(threads, thread)))


def _files(threads: UserThreads, thread: str) -> "UserFiles":
    from thinkact.runs.uploads.user_files import UserFiles  # The readers are slow to import.

    return UserFiles(threads, thread)


async def _read(store: Callable[[], Upload], status: int) -> Json:
    def in_turn() -> Upload:
        with _reading_slots:
            return store()

    # It can take minutes, and a server that is stopping must not wait for it.
    return Json(_as_json(await asyncio.wrap_future(in_daemon_thread(in_turn))), status)


def _listed(threads: UserThreads, thread: str) -> list[dict[str, Any]]:
    name, journal = threads.prefix + thread, threads.journal
    # The page asks often, so a thread is loaded only if nothing else shows that it exists.
    if not (uploads := journal.uploads.of(name)) and not journal.threads.settings(name):
        threads.get(thread)
    return list(map(_as_json, uploads))


def _as_json(upload: Upload) -> dict[str, Any]:
    return {
        "name": upload.name,
        "kind": upload.kind,
        "bytes": upload.size,
        "sha256": upload.sha256,
        "added": datetime.fromtimestamp(upload.added, UTC).isoformat(timespec="seconds"),
        **{key: value for key, value in upload.reading.items() if key in UploadedFile.model_fields},
        **({"sent": bool(upload.message)} if upload.kind in ("image", "attachment") else {}),
    }
