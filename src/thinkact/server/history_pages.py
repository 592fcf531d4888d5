"""The screens that look back on a thread: its trace, a position, and its forks compared."""

from typing import Any

from fastapi import APIRouter, Request, Response

from thinkact.incremental import shared_start
from thinkact.runs.traces import model_calls, prompts_of
from thinkact.server.downloads import links_for
from thinkact.server.page_frame import Count, thread_page
from thinkact.server.schemas import Number, ThreadName
from thinkact.server.security import Threads
from thinkact.views.render import transcript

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
    calls = model_calls(threads.trace(state.result), step)
    links, unreported = links_for(request, threads, thread), threads.unreported_calls(state.result)
    return thread_page(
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
        return thread_page(threads, "compare", state, sides=[], shared=[])
    results = [threads.get(other).result, state.result]
    left, right = (transcript(result.messages) for result in results)
    shared = shared_start(left, right, lambda one, two: _without_ids(one) == _without_ids(two))
    sides = [(results[0], left[shared:]), (results[1], right[shared:])]
    return thread_page(threads, "compare", state, sides=sides, shared=left[:shared])


def _without_ids(message: dict[str, Any]) -> Any:
    """Leave out the ids, so that two separate runs are alike for as long as they do the same."""
    calls = [(call["tool"], call["arguments"]) for call in message.get("calls", ())]
    return message["role"], message["text"], calls
