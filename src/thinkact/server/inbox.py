"""The Inbox: the calls that wait for a decision, on the page and over REST."""

from fastapi import APIRouter, Request, Response

from thinkact.server.downloads import links_for
from thinkact.server.page_frame import render_page
from thinkact.server.responses import Json
from thinkact.server.rest import PROBLEMS
from thinkact.server.schemas import Cursor, Limit, Page
from thinkact.server.security import Threads

_THREADS_SHOWN = 30
_INBOX_CALLS_SHOWN = 1000

api_router = APIRouter(prefix="/api", responses=PROBLEMS)
router = APIRouter(include_in_schema=False)


@router.get("/inbox")
def inbox(request: Request, threads: Threads, cursor: Cursor = None) -> Response:
    found, next_cursor = threads.search(_THREADS_SHOWN, cursor, status="paused")
    links = {item["thread"]: links_for(request, threads, item["thread"]) for item in found}
    shown = 0
    for item in found:
        item["is_shown"] = shown < _INBOX_CALLS_SHOWN or len(item["pending"]) == 1
        shown += len(item["pending"])
    return render_page(threads, "inbox", threads=found, links=links, next_cursor=next_cursor)


@api_router.get("/inbox", response_model=Page)
def list_waiting_calls(threads: Threads, limit: Limit = 50, cursor: Cursor = None) -> Json:
    """Every call that waits for your decision. The limit counts threads."""
    found, next_cursor = threads.search(limit, cursor, status="paused")
    calls = [{"thread": item["thread"], **call} for item in found for call in item["pending"]]
    return Json({"items": calls, "next": next_cursor})
