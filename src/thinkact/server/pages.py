"""The list of threads, and the chat. These only render HTML: forms act through the REST routes."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from thinkact.runs.call_outcomes import CallOutcome, call_outcomes
from thinkact.runs.progress import settled
from thinkact.runs.searching import pending_calls
from thinkact.server.downloads import links_for
from thinkact.server.page_frame import Count, render_page, thread_page
from thinkact.server.responses import Json
from thinkact.server.schemas import Cursor, ThreadName
from thinkact.server.security import Threads
from thinkact.text import printable
from thinkact.views.render import transcript
from thinkact.views.wording import for_page

_THREADS_SHOWN = 30
_MESSAGES_SHOWN = 200

router = APIRouter(include_in_schema=False)


@router.get("/")
def home(threads: Threads, q: str = "", status: str = "", cursor: Cursor = None) -> Response:
    found, next_cursor = threads.search(_THREADS_SHOWN, cursor, q, status or None)
    return render_page(
        threads, "threads", threads=found, next_cursor=next_cursor, q=q, status=status
    )


@router.get("/threads/{thread}")
def chat(
    request: Request, threads: Threads, thread: ThreadName, last: Count = _MESSAGES_SHOWN
) -> Response:
    state = threads.get(thread)
    result, links = state.result, links_for(request, threads, thread)
    if result.status in ("answered", "stopped") and result.answer is not None:
        current_nodes: tuple[str, ...] = ("__end__",)
    else:
        saved = threads.agent.get_state({"configurable": {"thread_id": threads.prefix + thread}})
        current_nodes = saved.next or ("__start__",)
    unreported = threads.unreported_calls(result)
    begun = (call for calls in unreported.values() for call in calls if call["has_begun"])
    writes = ((c["tool"], c["status"]) for c in begun if c["status"] in ("success", "pending"))
    return thread_page(
        threads,
        "chat",
        state,
        messages=transcript(result.messages, links, unreported)[-last:],
        unreported_writes=Counter(writes),
        links=links,
        earlier=last + _MESSAGES_SHOWN if len(result.messages) > last else None,
        after=len(settled(result.messages)),
        pending=pending_calls(result),
        approvers=threads.other_approvers,
        decided=threads.decisions(thread) if threads.approvers else [],
        edges=request.app.state.edges,
        current_nodes=current_nodes,
    )


@router.post("/threads/{thread}/outcomes")
def outcomes(
    threads: Threads,
    thread: ThreadName,
    calls: Annotated[list[str], Body(embed=True)],
    owner: str | None = None,
) -> Response:
    """What a settled card shows. It only reads, and is a POST since a table has many calls.

    Of another user's thread, an approver learns the state of the calls that an approver decided,
    and why one failed.
    """
    owners, known = threads, calls
    if owner:
        threads.check_may_decide_for(owner)
        owners = threads.of_user(owner)
        decided = {decision["call_id"] for decision in owners.decisions(thread)}
        known = [call_id for call_id in calls if call_id in decided]
    found = dict.fromkeys(calls, CallOutcome(state="unseen", text="", edited=None))
    found |= call_outcomes(threads.journal, owners.prefix + thread, known)
    for outcome in found.values():
        if owner and outcome["state"] != "failed":
            outcome["text"] = ""
        is_from_tool = outcome["state"] in ("done", "failed")
        outcome["text"] = printable(for_page(outcome["text"], is_from_tool))
        outcome["edited"] = outcome["edited"] and printable(outcome["edited"])
    return Json(found)
