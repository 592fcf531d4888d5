"""Which of a thread's accepted requests runs next.

A message to a paused thread rejects the calls that wait. One that was sent before they were
shown must not, so it stays queued, and decisions go ahead of it.
"""

from collections.abc import Collection, Sequence

from thinkact.journal.requests import Request
from thinkact.runs.result import Result


def waiting_for(result: Result | None, call_ids: Collection[str] | None = None) -> list[str]:
    """The ids of the questions that pause the thread, or of those about `call_ids`."""
    if not result or result.status != "paused":
        return []
    if not result.questions:
        return [result.checkpoint or ""]  # A late result, or an interrupt that is not listed.
    wanted = None if call_ids is None else set(call_ids)
    return [q.id for q in result.questions if wanted is None or q.value["call_id"] in wanted]


def next_request(requests: Sequence[Request], result: Result | None) -> Request | None:
    """Choose among the open requests, which are oldest first. None if all must wait."""
    for request in requests:
        if request.attempts or request.is_cancelled or "messages" not in request.work:
            return request
    # A later message that rejects the calls lets the earlier ones go, so that the order is kept.
    rejected = {question for request in requests for question in request.work.get("rejects", ())}
    return requests[0] if requests and rejected.issuperset(waiting_for(result)) else None
