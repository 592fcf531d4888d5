"""The Inbox: the calls that wait for a decision, on the page and over REST."""

from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from thinkact.journal.listing import parse_cursor
from thinkact.runs.errors import NotFound
from thinkact.runs.inbox import decide_in_inbox
from thinkact.runs.user_threads import UserThreads
from thinkact.runs.waiting import WaitingThread
from thinkact.server import downloads, schemas
from thinkact.server.page_frame import render_page
from thinkact.server.responses import Json
from thinkact.server.rest import PROBLEMS
from thinkact.server.schemas import Cursor, Limit, Number, Page, ThreadName
from thinkact.server.security import IdempotentThreads, Threads
from thinkact.tool_calls.outputs import Outputs, pending_files
from thinkact.views.outputs import Links

_THREADS_SHOWN = 30
_INBOX_CALLS_SHOWN = 1000
_ATTACHMENT = "/inbox/{user}/threads/{thread}/calls/{call_id:path}/files/{number}"

api_router = APIRouter(prefix="/api", responses=PROBLEMS)
router = APIRouter(include_in_schema=False)
Narrowing = Annotated[str | None, Query(max_length=400, description="Where the calls are.")]


class Decided(BaseModel):
    decided: list[str] = Field(description="The keys of the request. Nothing of their threads.")


@router.get("/inbox")
def inbox(request: Request, threads: Threads, cursor: Cursor = None) -> Response:
    found, next_cursor = _page_of(threads, cursor, _THREADS_SHOWN, _INBOX_CALLS_SHOWN)
    groups = [(item, _links(request, threads, item), _decisions_url(item)) for item in found]
    own = threads.waiting.find(threads.journal, threads.user) if threads.approvers else []
    return render_page(
        threads,
        "inbox",
        groups=groups,
        own=own,
        is_offered_calls=not threads.approvers or threads.is_approver,
        is_first_page=cursor is None,
        next_cursor=next_cursor,
    )


@api_router.get("/inbox", response_model=Page)
def list_waiting_calls(
    request: Request, threads: Threads, limit: Limit = 50, cursor: Cursor = None
) -> Json:
    """Every call that waits for your decision. The limit counts threads."""
    found, next_cursor = _page_of(threads, cursor, limit)
    calls = []
    for item in found:
        about = {"thread": item.thread, "user": item.user, "request": item.request}
        links = _links(request, threads, item, "/api")
        for call in item.calls:
            attachments = [file for file in links.pending(call) if file["use"] == "attach"]
            calls.append(about | call | ({"attachments": attachments} if attachments else {}))
    return Json({"items": calls, "next": next_cursor})


@api_router.post("/inbox/decisions", status_code=202, response_model=Decided)
def decide_on_waiting_calls(
    threads: IdempotentThreads,
    body: schemas.Decisions,
    user: Narrowing = None,
    thread: Narrowing = None,
) -> Json:
    """Decide on calls of your inbox, in any threads. If one is refused, none is applied."""
    decide_in_inbox(threads, body.as_given(), user, thread)
    return Json({"decided": list(body.decisions)}, 202)


@api_router.get("/threads/{thread}/decisions", response_model=Page)
def list_decisions(threads: Threads, thread: ThreadName) -> Json:
    """Who decided what in one of your threads, oldest first."""
    threads.get(thread)
    return Json({"items": threads.decisions(thread), "next": None})


@router.get(_ATTACHMENT)
@api_router.get(_ATTACHMENT, **downloads.SENDS_FILE)
def download_attachment(
    request: Request,
    threads: Threads,
    user: str,
    thread: ThreadName,
    call_id: downloads.CallId,
    number: Number,
    folder: downloads.Folder,
    sha256: downloads.Sha256 = None,
) -> Response:
    """For an approver: a file that another user's call attaches, while that call waits."""
    threads.check_may_decide_for(user)
    found = (item for item in threads.waiting.find(threads.journal, user) if item.thread == thread)
    for call in (call for item in found for call in item.calls):
        if call["call_id"] == call_id:
            outputs, owner = Outputs(pending_files(call)), threads.of_user(user)
            return downloads.download_file(request, owner, thread, outputs, number, folder, sha256)
    raise NotFound("This call no longer waits for a decision.")


def _page_of(
    threads: UserThreads, cursor: str | None, max_threads: int, max_calls: int | None = None
) -> tuple[list[WaitingThread], str | None]:
    """A page of the Inbox in whole threads, and the cursor of the next, which is not empty."""
    found = threads.inbox()
    after = parse_cursor(cursor) if cursor else None
    older = [item for item in found if not after or parse_cursor(item.info.cursor) < after]
    page: list[WaitingThread] = []
    calls = 0
    for item in older[:max_threads]:
        calls += len(item.calls)
        if page and max_calls and calls > max_calls:
            break
        page.append(item)
    return page, page[-1].info.cursor if len(page) < len(older) else None


def _links(request: Request, threads: UserThreads, item: WaitingThread, prefix: str = "") -> Links:
    if item.user != threads.user:
        prefix += f"/inbox/{quote(item.user or '', safe='')}"
    return downloads.links_for(request, threads.of_user(item.user), item.thread, prefix)


def _decisions_url(item: WaitingThread) -> str:
    where: dict[str, Any] = {"user": item.user} if item.user else {}
    return "/api/inbox/decisions?" + urlencode(where | {"thread": item.thread}, errors="replace")
