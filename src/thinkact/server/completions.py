"""The agent as a model behind OpenAI's chat completions. Each request is a new thread.

A client's retry is no new request: it joins the run that its first try began.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from thinkact.errors import SetupError
from thinkact.runs.progress import Event
from thinkact.runs.result import Result
from thinkact.server.client_wait import ClientWait
from thinkact.server.responses import Json, error_json, event_stream, to_json
from thinkact.server.schemas import NO_USER_MESSAGE, ChatRequest, text_of
from thinkact.server.security import IdempotentThreads, Threads

MODEL = "thinkact"

router = APIRouter(prefix="/v1")


@router.get("/models")
def list_models(_: Threads) -> Json:
    model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "thinkact"}
    return Json({"object": "list", "data": [model]})


@router.post("/chat/completions")
async def complete(threads: IdempotentThreads, body: ChatRequest, request: Request) -> Response:
    messages = [
        {"role": message.role.replace("developer", "system"), "content": text}
        for message in body.messages
        if (text := text_of(message.content))
    ]
    if not messages or messages[-1]["role"] != "user":
        raise SetupError(NO_USER_MESSAGE)
    client = ClientWait(request, threads)
    thread = await client.start_or_join(messages)
    link = f"{request.base_url}threads/{quote(thread)}"
    events = client.follow(thread, after=str(len(messages)))
    common = {"id": f"chatcmpl-{thread}", "created": int(time.time()), "model": MODEL}
    if body.stream:
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream(_chunks(events, common, link, include_usage))
    result = Result(thread, "failed")
    async for event in events:
        result = event.result
    if error := _error(result, link):
        # The client's own retry would start the run again, and with it its effects.
        return error_json(request.url.path, 502, error, {"X-Should-Retry": "false"})
    message = {"role": "assistant", "content": _final_text(result, link)}
    choices = [{"index": 0, "message": message, "finish_reason": _finish_reason(result)}]
    return Json(common | {"object": "chat.completion", "choices": choices, "usage": _usage(result)})


async def _chunks(
    events: AsyncIterator[Event], common: dict[str, Any], link: str, include_usage: bool
) -> AsyncIterator[str]:
    common = common | {"object": "chat.completion.chunk"}

    def chunk(finish_reason: str | None = None, **delta: str) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return to_json(common | {"choices": [choice]})

    yield chunk(role="assistant", content="")
    result, message_id, sent = Result(None, "failed"), None, ""
    async for event in events:
        result = event.result
        if event.kind == "delta" and (text := event.data["text"]):
            is_new = event.data["id"] != message_id
            yield chunk(content=f"\n\n{text}" if is_new and sent else text)
            message_id, sent = event.data["id"], text if is_new else sent + text
    if error := _error(result, link):
        yield to_json({"error": {"message": error, "type": "server_error"}})
        return
    final = _final_text(result, link)
    if final.strip() != sent.strip():
        yield chunk(content=final.removeprefix(sent) if final.startswith(sent) else f"\n\n{final}")
    yield chunk(_finish_reason(result))
    if include_usage:
        yield to_json(common | {"choices": [], "usage": _usage(result)})
    yield "[DONE]"


def _error(result: Result, link: str) -> str | None:
    if result.status == "paused" or result.answer is not None:
        return None
    return f"{result.error or 'The run was stopped.'} See {link}"


def _final_text(result: Result, link: str) -> str:
    if result.status != "paused":
        return result.answer or ""
    counts = Counter(question.value["tool"] for question in result.questions)
    named = (tool if count == 1 else f"{tool} ({count:,} calls)" for tool, count in counts.items())
    tools = ", ".join(named) or "the run"
    is_approval = all(question.value["reason"] == "approval" for question in result.questions)
    return f"Paused: {tools} needs your {'approval' if is_approval else 'decision'} at {link}"


def _finish_reason(result: Result) -> str:
    return "length" if result.status == "stopped" else "stop"


def _usage(result: Result) -> dict[str, int]:
    read, written = result.usage.input_tokens, result.usage.output_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
