"""The list of threads, and the chat. These only render HTML: forms act through the REST routes."""

from fastapi import APIRouter, Request, Response

from thinkact.runs.progress import settled
from thinkact.runs.searching import pending_calls
from thinkact.server.downloads import links_for
from thinkact.server.page_frame import Count, render_page, thread_page
from thinkact.server.schemas import Cursor, ThreadName
from thinkact.server.security import Threads
from thinkact.views.render import transcript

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
    return thread_page(
        threads,
        "chat",
        state,
        messages=transcript(result.messages, links, threads.unreported_calls(result))[-last:],
        links=links,
        earlier=last + _MESSAGES_SHOWN if len(result.messages) > last else None,
        after=len(settled(result.messages)),
        pending=pending_calls(result),
        edges=request.app.state.edges,
        current_nodes=current_nodes,
    )
