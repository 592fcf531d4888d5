"""The scripted job: a server that asks for one page after another, and the tool that gives them."""

import base64
import json
import random
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, Literal

from pydantic import Field

ANSWER = "Done."
_TASK, _MARK = "Your task: read", "PAGE-"


def task(steps: int) -> str:
    return f"{_TASK} {steps} pages."


def read_page(number: int) -> str:
    """Read a page.

    Args:
        number: Which one.
    """
    return _MARK + base64.b64encode(random.Random(number).randbytes(765)).decode()


def other_tool(number: int) -> Callable[..., str]:
    """A tool that is never called. Its schema is about 700 bytes, as is usual in an MCP server."""

    def search(
        query: Annotated[str, Field(description="Words that the title or the text must hold.")],
        status: Annotated[Literal["open", "closed", "all"], Field(description="Which.")] = "open",
        labels: Annotated[list[str] | None, Field(description="It must have them all.")] = None,
        limit: Annotated[int, Field(description="The most to return.", ge=1, le=100)] = 20,
    ) -> str:
        """Search the records of one project, and return the newest, with their ids and titles."""
        raise NotImplementedError

    search.__name__ = f"search_project_{number}"
    return search


def _message(request: bytes) -> dict[str, Any]:
    """It counts the pages that it is sent, so an agent that drops any never gets to the end."""
    latest = request[request.rfind(_TASK.encode()) :]
    wanted, seen = re.search(rb"(\d+) pages", latest), latest.count(_MARK.encode())
    if not wanted or b'"tools"' not in request:  # Such as a request for a summary.
        return {"role": "assistant", "content": ANSWER}
    if seen < int(wanted[1]):
        return reply_with_call(seen)
    if b"final_answer" in request:
        return _calling(seen, "final_answer", {"answer": ANSWER})
    return {"role": "assistant", "content": ANSWER}


def reply_with_call(number: int) -> dict[str, Any]:
    return _calling(number, "read_page", {"number": number})


def _calling(number: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        message, tokens = _message(request), len(request) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
        reply = {"id": f"reply-{tokens}", "created": 1, "model": "scripted"}
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        if b'"stream":true' in request:  # A worker asks for this.
            parts = [
                {"choices": [{"index": 0, "delta": message}]},
                {"choices": [{**end, "delta": {}}]},
                {"choices": [], "usage": usage},
            ]
            events = [json.dumps({**reply, **part}) for part in parts]
            self._send("text/event-stream", "".join(f"data: {e}\n\n" for e in (*events, "[DONE]")))
        else:
            reply |= {"object": "chat.completion", "choices": [{**end, "message": message}]}
            self._send("application/json", json.dumps({**reply, "usage": usage}))

    def _send(self, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def scripted_server() -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
