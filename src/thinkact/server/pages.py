"""The web page's routes. They only render HTML: its forms act through the REST routes."""

import asyncio
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from thinkact.incremental import shared_start
from thinkact.runs.progress import ThreadState, settled
from thinkact.runs.traces import model_calls, prompts_of
from thinkact.runs.user_threads import UserThreads, pending_calls, task_of
from thinkact.server.downloads import links_for
from thinkact.server.schemas import Cursor, Number, ThreadName
from thinkact.server.security import Threads
from thinkact.server.users import COOKIE, SESSION_SECONDS, start_session
from thinkact.views.render import render, transcript

_THREADS_SHOWN = 30
_MESSAGES_SHOWN = 200
_RUNS_SHOWN = 20
_INBOX_CALLS_SHOWN = 1000

router = APIRouter(include_in_schema=False)
Count = Annotated[int, Query(ge=1, lt=2**31)]


def _page(threads: UserThreads, page: str, /, **values: Any) -> Response:
    waiting = threads.journal.listing.count_waiting(threads.prefix)
    return HTMLResponse(render(page, user=threads.user, waiting=waiting, page=page, **values))


def _thread_page(threads: UserThreads, page: str, state: ThreadState, **values: Any) -> Response:
    result = state.result
    values["title"] = task_of(state, 120) or result.thread
    values["relatives"] = threads.relatives(result.thread or "")
    return _page(threads, page, thread=result.thread, result=result, **values)


@router.get("/")
def home(threads: Threads, q: str = "", status: str = "", cursor: Cursor = None) -> Response:
    found, next_cursor = threads.search(_THREADS_SHOWN, cursor, q, status or None)
    return _page(threads, "threads", threads=found, next_cursor=next_cursor, q=q, status=status)


@router.get("/inbox")
def inbox(request: Request, threads: Threads, cursor: Cursor = None) -> Response:
    found, next_cursor = threads.search(_THREADS_SHOWN, cursor, status="paused")
    links = {item["thread"]: links_for(request, threads, item["thread"]) for item in found}
    shown = 0
    for item in found:
        item["is_shown"] = shown < _INBOX_CALLS_SHOWN or len(item["pending"]) == 1
        shown += len(item["pending"])
    return _page(threads, "inbox", threads=found, links=links, next_cursor=next_cursor)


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
    return _thread_page(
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


@router.get("/threads/{thread}/trace")
def trace(threads: Threads, thread: ThreadName, last: Count = _RUNS_SHOWN) -> Response:
    state = threads.get(thread)
    runs = threads.trace(state.result)
    earlier = last + _RUNS_SHOWN if len(runs) > last else None
    return _thread_page(threads, "trace", state, runs=runs, last=last, earlier=earlier)


@router.get("/threads/{thread}/steps/{step}")
def position(request: Request, threads: Threads, thread: ThreadName, step: Number) -> Response:
    state = threads.get(thread)
    calls = model_calls(threads.trace(state.result), step)
    links, unreported = links_for(request, threads, thread), threads.unreported_calls(state.result)
    return _thread_page(
        threads,
        "position",
        state,
        position=step,
        graph_state=threads.state_at(state.result, step),
        messages=transcript(state.result.messages, links, unreported),
        prompts=prompts_of(threads.journal, threads.prefix + thread, calls),
        effects=threads.effects(thread),
    )


@router.get("/threads/{thread}/compare")
def compare(threads: Threads, thread: ThreadName, other: str = "") -> Response:
    state = threads.get(thread)
    other = other or next(iter(threads.relatives(thread)), "")
    if not other:
        return _thread_page(threads, "compare", state, sides=[], shared=[])
    results = [threads.get(other).result, state.result]
    left, right = (transcript(result.messages) for result in results)
    shared = shared_start(left, right, lambda one, two: _without_ids(one) == _without_ids(two))
    sides = [(results[0], left[shared:]), (results[1], right[shared:])]
    return _thread_page(threads, "compare", state, sides=sides, shared=left[:shared])


def _without_ids(message: dict[str, Any]) -> Any:
    """Leave out the ids, so that two separate runs are alike for as long as they do the same."""
    calls = [(call["tool"], call["arguments"]) for call in message.get("calls", ())]
    return message["role"], message["text"], calls


@router.get("/login")
def login_form(request: Request) -> Response:
    if not request.app.state.users:
        return RedirectResponse("/", 303)
    return HTMLResponse(render("login", is_wrong=False))


@router.post("/login")
async def login(request: Request, to: str = "") -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    state, key = request.app.state, form.get("key", [""])[0].strip()
    token = await asyncio.to_thread(start_session, state.threads.journal.sessions, state.users, key)
    if token is None:
        return HTMLResponse(render("login", is_wrong=True), 401)
    await asyncio.to_thread(_end_session, request)
    response = RedirectResponse(to if to.startswith(("/threads/", "/inbox")) else "/", 303)
    is_tls = request.url.scheme == "https"
    response.set_cookie(COOKIE, token, SESSION_SECONDS, secure=is_tls, httponly=True)
    return response


@router.post("/logout")
def logout(request: Request) -> Response:
    _end_session(request)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _end_session(request: Request) -> None:
    if token := request.cookies.get(COOKIE):
        request.app.state.threads.journal.sessions.remove(token)
