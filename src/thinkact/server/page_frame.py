"""What every screen of the page has around its own content."""

from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import HTMLResponse

from thinkact.runs.progress import ThreadState
from thinkact.runs.searching import task_of
from thinkact.runs.user_memories import shows_memories
from thinkact.runs.user_threads import UserThreads
from thinkact.views.render import render

Count = Annotated[int, Query(ge=1, lt=2**31)]


def render_page(threads: UserThreads, page: str, /, **values: Any) -> Response:
    waiting = threads.count_waiting()
    values["shows_memories"] = page == "memories" or shows_memories(threads)
    return HTMLResponse(render(page, user=threads.user, waiting=waiting, page=page, **values))


def thread_page(threads: UserThreads, page: str, state: ThreadState, **values: Any) -> Response:
    result = state.result
    values["title"] = task_of(state, 120) or result.thread
    values["relatives"] = threads.relatives(result.thread or "")
    return render_page(threads, page, thread=result.thread, result=result, **values)
