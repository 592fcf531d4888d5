"""The agent as a model behind OpenAI's chat completions. Each request is a new thread.

A client's retry is no new request: it joins the run that its first try began.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from thinkact.errors import SetupError
from thinkact.runs.events import Event
from thinkact.runs.message_text import text_in
from thinkact.runs.result import Result
from thinkact.runs.runner import new_thread_id
from thinkact.runs.user_threads import UserThreads
from thinkact.server.client_wait import ClientWait
from thinkact.server.content import read_content
from thinkact.server.open_webui import answer_task, background_task
from thinkact.server.responses import Json, error_json, event_stream, to_json
from thinkact.server.schemas import NO_USER_MESSAGE, ChatRequest
from thinkact.server.security import IdempotentThreads, Threads

MODEL = "thinkact"

router = APIRouter(prefix="/v1")
log = logging.getLogger("thinkact")


@router.get("/models")
def list_models(_: Threads) -> Json:
    model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "thinkact"}
    return Json({"object": "list", "data": [model]})


@router.post("/chat/completions")
async def complete(threads: IdempotentThreads, body: ChatRequest, request: Request) -> Response:
    messages = await asyncio.to_thread(_messages_of, body)
    if task := background_task(messages, request.headers):
        log.info("Took a request for Open WebUI's %s, and started no run.", task)
        answer = answer_task(task, text_in(messages[-1]))
        thread, events = new_thread_id(), _only(Result(None, "answered", answer=answer))
    else:
        client = ClientWait(request, threads)
        context = body.context if threads.agent.context_schema else None
        thread = await client.start_or_join(messages, context)
        events = client.follow(thread, after=str(len(messages)))
    link = f"{request.base_url}threads/{quote(thread)}"
    common = {"id": f"chatcmpl-{thread}", "created": int(time.time()), "model": MODEL}
    if body.stream:
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream(_chunks(events, common, link, include_usage, threads))
    result = Result(thread, "failed")
    async for event in events:
        result = event.result
    if error := _error(result, link):
        # The client's own retry would start the run again, and with it its effects.
        return error_json(request.url.path, 502, error, {"X-Should-Retry": "false"})
    message = {"role": "assistant", "content": _final_text(result, link, threads)}
    choices = [{"index": 0, "message": message, "finish_reason": _finish_reason(result)}]
    completion = {"object": "chat.completion", "choices": choices, "usage": _usage(result)}
    return Json(common | completion | _structured(result))


def _messages_of(body: ChatRequest) -> list[dict[str, Any]]:
    messages = [
        {"role": message.role.replace("developer", "system"), "content": content}
        for message in body.messages
        if (content := read_content(message.content))
    ]
    if not messages or messages[-1]["role"] != "user":
        raise SetupError(NO_USER_MESSAGE)
    return messages


async def _only(result: Result) -> AsyncIterator[Event]:
    yield Event("", "status", result.as_json(), result)


async def _chunks(
    events: AsyncIterator[Event],
    common: dict[str, Any],
    link: str,
    include_usage: bool,
    threads: UserThreads,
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
    final = _final_text(result, link, threads)
    if final.strip() != sent.strip():
        yield chunk(content=final.removeprefix(sent) if final.startswith(sent) else f"\n\n{final}")
    common |= _structured(result)
    yield chunk(_finish_reason(result))
    if include_usage:
        yield to_json(common | {"choices": [], "usage": _usage(result)})
    yield "[DONE]"


def _error(result: Result, link: str) -> str | None:
    if result.status == "paused" or result.answer is not None:
        return None
    return f"{result.error or 'The run was stopped.'} See {link}"


def _final_text(result: Result, link: str, threads: UserThreads) -> str:
    if result.status != "paused":
        has_text = result.answer and result.messages and result.messages[-1].type == "ai"
        if result.structured_response is None or has_text:
            return result.answer or ""
        return to_json(result.structured_response)
    asked = [question.value for question in result.questions]
    counts = Counter(question["tool"] for question in asked if question["tool"])
    named = (tool if count == 1 else f"{tool} ({count:,} calls)" for tool, count in counts.items())
    tools = ", ".join(named) or "the run"
    needed = "approval" if all(q["reason"] == "approval" for q in asked) else "decision"
    whose = "an approver's" if threads.approvers else "your"
    return f"Paused: {tools} needs {whose} {needed} at {link}"


def _structured(result: Result) -> dict[str, Any]:
    structured = result.structured_response
    return {} if structured is None else {"structured_response": structured}


def _finish_reason(result: Result) -> str:
    return "length" if result.status == "stopped" else "stop"


def _usage(result: Result) -> dict[str, int]:
    read, written = result.usage.input_tokens, result.usage.output_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
