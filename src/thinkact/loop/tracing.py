"""The span of one step, around those of its model calls."""

import secrets
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage

from thinkact.effects.run import Run
from thinkact.flow import Flow
from thinkact.loop.allowance import allowance
from thinkact.loop.limits import Spent
from thinkact.trace.spans import Span

model_spans: ContextVar[list[Span]] = ContextVar("thinkact_model_spans")


def traced(step: Flow[ModelResponse[Any]], run: Run, spent: Spent) -> Flow[ModelResponse[Any]]:
    span = Span("step", "step", secrets.token_hex(12), details={"run": spent.run})
    if outer := allowance.get():
        span.details["inside"] = outer.call_id
    calls: list[Span] = []
    token = model_spans.set(calls)
    try:
        response = yield from step
        if reply := next((m for m in response.result if isinstance(m, AIMessage)), None):
            span.step = reply.id = reply.id or span.step
            span.end(calls=[call["id"] for call in reply.tool_calls])
            for last in calls[-1:]:
                if last.prompt and (last.prompt.reply or "").strip() == reply.text.strip():
                    last.prompt.reply = None
        span.end(stop_reason=spent.stop_reason)
        return response
    except BaseException as error:
        span.fail(error)
        if calls and "error" in calls[-1].details:
            span.details["error"] = calls[-1].details["error"]  # With any key masked.
        raise
    finally:
        model_spans.reset(token)
        for each in calls:
            each.step = span.step
        run.recorder.add(span, *calls)
        yield from run.recorder.save()
