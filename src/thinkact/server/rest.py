"""The REST routes."""

from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from thinkact.runs.errors import NotFound
from thinkact.runs.history import history_json
from thinkact.runs.result import Status
from thinkact.runs.traces import prompt_json
from thinkact.runs.user_threads import UserThreads
from thinkact.server import schemas
from thinkact.server.responses import EVENT_STREAM_ROUTE, Json, event_stream, to_json
from thinkact.server.schemas import Cursor, Limit, Number, Offset, Page, ThreadName
from thinkact.server.security import IdempotentThreads, Threads, find_user

_ERRORS = (400, 401, 403, 404, 409, 413, 422, 429)
PROBLEMS: dict[int | str, Any] = {code: {"model": schemas.Problem} for code in _ERRORS}
router = APIRouter(prefix="/api", responses=PROBLEMS)
_ACCEPTED: dict[str, Any] = {"status_code": 202, "response_model": schemas.Thread}


def _latest_run(threads: UserThreads, thread: str, status: int = 202, **more: Any) -> Json:
    return Json(threads.get(thread).result.as_json() | more, status)


def _page(items: Sequence[Any], start: int, limit: int) -> Json:
    end = start + limit
    return Json({"items": list(items[start:end]), "next": str(end) if end < len(items) else None})


@router.get("/threads", response_model=Page)
def list_threads(
    threads: Threads,
    q: Annotated[str, Query(max_length=200, description="Words that it must hold.")] = "",
    status: Status | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Json:
    """Your threads, newest first."""
    found, next_cursor = threads.search(limit, cursor, q, status)
    return Json({"items": found, "next": next_cursor})


@router.post("/threads", **_ACCEPTED)
def start_thread(threads: IdempotentThreads, body: schemas.NewRun) -> Json:
    """Start a run on a new thread."""
    return _latest_run(threads, threads.start(None, body.as_messages(), context=body.context))


@router.get("/threads/{thread}", response_model=schemas.Thread)
def get_thread(threads: Threads, thread: ThreadName) -> Json:
    return _latest_run(threads, thread, 200)


@router.delete("/threads/{thread}", status_code=204)
def delete_thread(threads: Threads, thread: ThreadName) -> None:
    threads.delete(thread)


@router.post("/threads/{thread}/runs", **_ACCEPTED)
def start_run(
    threads: IdempotentThreads, thread: schemas.NewThreadName, body: schemas.NextRun
) -> Json:
    """Start a run, after any that the thread has already. Makes the thread if need be."""
    started = threads.start(thread, body.as_messages(), body.rejects, body.context)
    return _latest_run(threads, started)


@router.post("/threads/{thread}/decisions", **_ACCEPTED)
def decide(threads: IdempotentThreads, thread: ThreadName, body: schemas.Decisions) -> Json:
    """Decide on waiting calls, and go on. If one decision is refused, none is applied."""
    return _latest_run(threads, threads.decide(thread, body.as_given()))


@router.post("/threads/{thread}/resume", **_ACCEPTED)
def resume(threads: IdempotentThreads, thread: ThreadName) -> Json:
    """Go on with a run that failed or was cancelled."""
    return _latest_run(threads, threads.resume(thread))


@router.post("/threads/{thread}/cancel", **_ACCEPTED)
def cancel(threads: Threads, thread: ThreadName) -> Json:
    """Stop the run, and drop those that wait behind it."""
    threads.cancel(thread)
    return _latest_run(threads, thread)


@router.post("/threads/{thread}/forks", **_ACCEPTED)
def fork(threads: IdempotentThreads, thread: ThreadName, body: schemas.NewFork) -> Json:
    """Start a new thread from a step of this one. `effects` lists what has happened already."""
    edit = body.model_dump(include={"message", "result", "arguments", "call_id"})
    new_thread = threads.fork(thread, body.thread, body.at, **edit)
    return _latest_run(threads, new_thread, effects=threads.effects(new_thread))


@router.get("/threads/{thread}/history", response_model=Page)
def get_history(
    threads: Threads, thread: ThreadName, limit: Limit = 100, start: Offset = 0
) -> Json:
    """The messages, oldest first, each with its position in `step`."""
    return _page(history_json(threads.get(thread).result.messages), start, limit)


@router.get("/threads/{thread}/steps/{step}", response_model=dict[str, Any])
def get_state(threads: Threads, thread: ThreadName, step: Number) -> Json:
    """The graph's state just after a step."""
    return Json(threads.state_at(threads.get(thread).result, step))


@router.get("/threads/{thread}/trace", response_model=Page)
def get_trace(threads: Threads, thread: ThreadName, limit: Limit = 20, start: Offset = 0) -> Json:
    """A tree of spans for each run, oldest first."""
    runs = threads.trace(threads.get(thread).result)
    return _page([run.as_json() for run in runs], start, limit)


@router.get("/threads/{thread}/prompts/{span}", response_model=dict[str, Any])
def get_prompt(threads: Threads, thread: ThreadName, span: Number) -> Json:
    """The exact prompt of a model call, by the id of its span."""
    if prompt := threads.journal.spans.prompt(threads.prefix + thread, span):
        return Json(prompt_json(prompt))
    raise NotFound(f"The thread {thread!r} has no model call {span}.")


@router.get("/threads/{thread}/events", **EVENT_STREAM_ROUTE)
def stream_events(
    request: Request,
    threads: Threads,
    thread: ThreadName,
    last_event_id: Annotated[str, Header(max_length=200)] = "",
    after: Annotated[str, Query(max_length=200, description="As Last-Event-ID.")] = "",
) -> Response:
    """`message`, `delta` and `status` events. It ends with a status other than running."""
    threads.get(thread)  # An unknown thread is a 404, not an empty stream.

    async def events() -> AsyncIterator[dict[str, str]]:
        checked = None
        async for event in threads.follow(thread, last_event_id or after):
            # One check covers all the messages that were read before it.
            if event.kind == "delta" or event.result is not checked:
                if await find_user(request) != threads.user:
                    return  # Signed out meanwhile.
                checked = event.result
            data = event.data | ({"thread": thread} if event.kind == "status" else {})
            yield {"id": event.id, "event": event.kind, "data": to_json(data)}

    return event_stream(events())
