"""The scripted job: a server that asks for one page after another, and the tool that gives them."""

import base64
import json
import random
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWER = "Done."
_MARK = "PAGE-"


def task(steps: int) -> str:
    return f"Read {steps} pages."


def read_page(number: int) -> str:
    """Read a page.

    Args:
        number: Which one.
    """
    return _MARK + base64.b64encode(random.Random(number).randbytes(765)).decode()


def _message(request: bytes) -> dict[str, Any]:
    """It counts the pages that it is sent, so an agent that drops any never gets to the end."""
    wanted, seen = re.search(rb"Read (\d+) pages", request), request.count(_MARK.encode())
    assert wanted
    if seen < int(wanted[1]):
        name, arguments = "read_page", {"number": seen}
    elif b"final_answer" in request:
        name, arguments = "final_answer", {"answer": ANSWER}
    else:
        return {"role": "assistant", "content": ANSWER}
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{seen}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        message, tokens = _message(request), len(request) // 4
        ending = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "id": f"reply-{tokens}",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def scripted_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
