"""The screens that look back on a thread: its trace, a position, and its forks compared."""

from fastapi import APIRouter, Request, Response

from thinkact.runs import comparing
from thinkact.runs.errors import NotFound
from thinkact.runs.history import positions_of
from thinkact.runs.traces import call_names, model_calls, prompts_of
from thinkact.server.downloads import links_for
from thinkact.server.page_frame import Count, thread_page
from thinkact.server.schemas import Number, ThreadName
from thinkact.server.security import Threads
from thinkact.views.render import transcript

_MESSAGES_SHOWN = 200
_RUNS_SHOWN = 20

router = APIRouter(include_in_schema=False)


@router.get("/threads/{thread}/trace")
def trace(threads: Threads, thread: ThreadName, last: Count = _RUNS_SHOWN) -> Response:
    state = threads.get(thread)
    runs = threads.trace(state.result)
    earlier = last + _RUNS_SHOWN if len(runs) > last else None
    return thread_page(threads, "trace", state, runs=runs, last=last, earlier=earlier)


@router.get("/threads/{thread}/steps/{step}")
def position(request: Request, threads: Threads, thread: ThreadName, step: Number) -> Response:
    state = threads.get(thread)
    graph_state = threads.state_at(state.result, step)
    # A new message can take the position of a reply that failed.
    is_reply = positions_of(state.result.messages)[step][0].type == "ai"
    calls = model_calls(threads.trace(state.result), step) if is_reply else []
    links, unreported = links_for(request, threads, thread), threads.unreported_calls(state.result)
    return thread_page(
        threads,
        "position",
        state,
        position=step,
        graph_state=graph_state,
        messages=transcript(state.result.messages, links, unreported),
        prompts=prompts_of(threads.journal, threads.prefix + thread, calls),
        effects=threads.effects(thread),
    )


@router.get("/threads/{thread}/prompts/{span_id}")
def model_call(threads: Threads, thread: ThreadName, span_id: Number) -> Response:
    """One call's prompt. A call that failed has no position at which to show it."""
    state = threads.get(thread)
    runs = threads.trace(state.result)
    calls = [span for span in model_calls(runs) if span.id == span_id]
    for span, prompt in prompts_of(threads.journal, threads.prefix + thread, calls):
        name = call_names(runs)[span_id]
        return thread_page(threads, "model_call", state, name=name, span=span, request=prompt)
    raise NotFound(f"The thread {thread!r} has no model call {span_id}.")


@router.get("/threads/{thread}/compare")
def compare(threads: Threads, thread: ThreadName, other: str = "") -> Response:
    state = threads.get(thread)
    other = other.strip() or next(iter(threads.relatives(thread)), "")
    shared, sides = [], []
    if other not in ("", thread) and (other_state := threads.find(other)):
        count, both = comparing.compare(other_state.result, state.result)
        left, right = (transcript(side.result.messages) for side in both)
        shared, sides = right[:count], [(both[0], left[count:]), (both[1], right[count:])]
    return thread_page(
        threads, "compare", state, other=other, shared=shared, sides=sides, shown=_MESSAGES_SHOWN
    )
