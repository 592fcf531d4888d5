"""The routes that send a thread's files and its queries' full results.

The page and REST have the same ones, and differ only in the form of an error.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, TypeVar

import fastapi
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from thinkact.flow import in_daemon_thread
from thinkact.runs.downloads import Downloads, FileState, Gone, outputs_by_call
from thinkact.runs.errors import NotFound
from thinkact.runs.user_threads import UserThreads
from thinkact.server.responses import Json
from thinkact.server.schemas import Number, Problem, ThreadName
from thinkact.server.security import Threads
from thinkact.text import printable
from thinkact.tool_calls.outputs import Outputs
from thinkact.views.outputs import Links, picture_type
from thinkact.views.render import thread_url

T = TypeVar("T")
_MAX_RUNNING_EXPORTS = 2
_MAX_OPEN_EXPORTS = 16
# Anything else is sent as plain bytes: the page's own policy would let a script from here run.
_TABLE_TYPES = {
    ".csv": "text/csv",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_BYTES = "application/octet-stream"
# A chart in SVG needs its own styles. Nothing in a file may run or load anything.
_FILE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
_ERRORS: dict[int | str, Any] = {code: {"model": Problem} for code in (401, 403, 404, 409, 422)}

router = APIRouter(responses=_ERRORS)
listing_router = APIRouter(responses=_ERRORS)
CallId = Annotated[str, fastapi.Path(max_length=400)]
Sha256 = Annotated[str | None, fastapi.Query(description="The content you expect.")]


class FileDownload(BaseModel):
    call_id: str
    path: str = Field(description="Relative to the working folder.")
    use: Literal["saved", "appended", "attached", "attach"] = Field(
        description="With `attach`, the call still waits for a decision."
    )
    bytes: int | None
    sha256: str | None = Field(description="None after an append: it is sent as it is now.")
    rows: int | None
    state: FileState
    url: str | None = Field(description="Only while it is available.")


class QueryDownload(BaseModel):
    call_id: str
    query: str
    csv: str
    xlsx: str


class ThreadDownloads(BaseModel):
    files: list[FileDownload]
    queries: list[QueryDownload]


class ExportQueue:
    """Bounds the queries that run for downloads, and the temporary files that wait to be sent."""

    def __init__(self) -> None:
        self.running = asyncio.Semaphore(_MAX_RUNNING_EXPORTS)
        self._open = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._open >= _MAX_OPEN_EXPORTS:
            raise HTTPException(429, "Too many results are being downloaded. Try again shortly.")
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1


def _downloads(request: Request, threads: UserThreads, thread: str) -> Downloads:
    downloads: Downloads = request.app.state.downloads
    name = threads.prefix + thread
    for_thread = downloads.for_thread(
        threads.journal.threads.settings(name), threads.owner_of(thread)
    )
    return for_thread.with_uploads(threads.agent, threads.journal, name)


def links_for(request: Request, threads: UserThreads, thread: str, prefix: str = "") -> Links:
    return Links(_downloads(request, threads, thread), prefix + thread_url(thread))


def _outputs_of_call(threads: Threads, thread: ThreadName, call_id: CallId) -> Outputs:
    return outputs_by_call(threads.get(thread).result).get(call_id, Outputs())


async def _temporary_folder() -> AsyncIterator[Path]:
    """As a dependency, it lasts until the response has been sent or the client has left."""
    with TemporaryDirectory(prefix="thinkact-download-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


async def _export_queue(request: Request) -> AsyncIterator[ExportQueue]:
    queue: ExportQueue = request.app.state.exports
    with queue.place():
        yield queue


CallOutputs = Annotated[Outputs, Depends(_outputs_of_call)]
Folder = Annotated[Path, Depends(_temporary_folder)]


def _sends(media_types: list[str], *errors: int) -> dict[str, Any]:
    sent: dict[int, Any] = {200: {"content": {media_type: {} for media_type in media_types}}}
    return {"response_class": Response, "responses": sent | {n: {"model": Problem} for n in errors}}


SENDS_FILE = _sends([_BYTES], 410)


@listing_router.get("/threads/{thread}/downloads", response_model=ThreadDownloads)
def list_downloads(request: Request, threads: Threads, thread: ThreadName) -> Json:
    """The files that the thread saved, appended to or attached, and the queries that it ran."""
    result, links = threads.get(thread).result, links_for(request, threads, thread, "/api")
    files, queries = [], []
    for call_id, outputs in outputs_by_call(result).items():
        listing = links.listing(call_id, outputs)
        files += [{"call_id": call_id, **file} for file in listing.files if file["state"]]
        queries += [{"call_id": call_id, **query} for query in listing.queries]
    return Json({"files": files, "queries": queries})


@router.get("/threads/{thread}/calls/{call_id:path}/files/{number}", **SENDS_FILE)
def download_file(
    request: Request,
    threads: Threads,
    thread: ThreadName,
    outputs: CallOutputs,
    number: Number,
    folder: Folder,
    sha256: Sha256 = None,
) -> Response:
    """One of a call's files, counted from 0. It is a 410 if the file has changed or gone since."""
    file = _numbered(outputs.files, number, "file")
    if file.use in ("create", "overwrite"):
        raise NotFound("The call has not saved its file yet.")
    if sha256 not in (None, file.sha256):
        raise Gone(f"The call is now about other content of {file.path}. Look at it again.")
    _downloads(request, threads, thread).copy(file, folder / "file")
    return _attachment(folder / "file", file.name)


@router.get(
    "/threads/{thread}/calls/{call_id:path}/queries/{number}/{format}",
    **_sends([*_TABLE_TYPES.values()], 429),
)
async def download_full_result(
    request: Request,
    threads: Threads,
    thread: ThreadName,
    outputs: CallOutputs,
    number: Number,
    format: Literal["csv", "xlsx"],
    queue: Annotated[ExportQueue, Depends(_export_queue)],
    folder: Folder,
) -> Response:
    """All the rows of one of a call's queries, which runs again on the data as it is now."""
    query, target = _numbered(outputs.queries, number, "query"), folder / f"result.{format}"
    downloads = await run_in_threadpool(_downloads, request, threads, thread)
    async with queue.running:
        if await request.is_disconnected():
            return Response(status_code=204)
        # It can take minutes, and a server that is stopping must not wait for it.
        await asyncio.wrap_future(in_daemon_thread(lambda: downloads.export(query, target)))
    return _attachment(target, target.name)


def _numbered(items: list[T], number: int, noun: str) -> T:
    if number >= len(items):
        raise NotFound(f"The thread has no call with such a {noun}.")
    return items[number]


def _attachment(path: Path, name: str) -> FileResponse:
    media_type = picture_type(name) or _TABLE_TYPES.get(PurePosixPath(name).suffix.lower(), _BYTES)
    # Given as a header, the type gains no charset: an attached CSV file may be in any encoding.
    headers = {"Content-Type": media_type, "Content-Security-Policy": _FILE_POLICY}
    return FileResponse(path, headers=headers, filename=printable(name))
