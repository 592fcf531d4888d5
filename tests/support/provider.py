"""A strict, scripted stand-in for a model provider, on a loopback port.

    with Provider([call("add", a=1, b=2), "It is 3."]) as provider:
        create_agent(provider.model(), [add]).invoke(...)

A reply is an answer, a `call`, a list of a thought and calls, one of the classes below, or a
function from the request's body to any of those.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.support.responses_wire import Responses
from tests.support.wires import Anthropic, GigaChat, Invalid, Ollama, OpenAI

KEY = "sk-stand-in-key"
_WIRES = {
    "/v1/chat/completions": OpenAI,
    "/v1/responses": Responses,
    "/v1/messages": Anthropic,
    "/api/chat": Ollama,
    "/giga/chat/completions": GigaChat,
    "/openai/deployments/mine/chat/completions": OpenAI,
    "/openai/responses": Responses,
}


@dataclass
class RawCall:
    """A call whose arguments are sent as written. An id of None is a fresh one."""

    name: str
    arguments: str
    id: str | None = None


@dataclass
class Says:
    """A reply in full. `finish` is in OpenAI's words; by default it fits the reply."""

    text: str = ""
    calls: list[Any] = field(default_factory=list)
    finish: str | None = None
    thought: str = ""
    refusal: str = ""
    input_tokens: int | None = None
    hidden_tokens: int = 0
    """Counted in the total only."""
    signature: str = "signed"
    fields: dict[str, Any] = field(default_factory=dict)
    call_fields: dict[str, Any] = field(default_factory=dict)
    """More fields for a chat completion's message, and for each of its calls."""


@dataclass
class Fails:
    status: int
    message: str = "Something went wrong"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Breaks:
    """`reply` without its end. If `cleanly`, HTTP itself shows nothing wrong with a stream."""

    reply: Any
    cleanly: bool = False


@dataclass
class Hangs:
    """No reply, until the provider is closed. `reached` is set when the request is in."""

    reached: threading.Event = field(default_factory=threading.Event)


@dataclass
class Pauses:
    """A stream that stops half way through `reply`, until `go_on` is set."""

    reply: Any
    go_on: threading.Event = field(default_factory=threading.Event)


@dataclass
class Verbatim:
    body: str
    status: int = 200
    content_type: str = "application/json"


class Provider:
    """Speaks chat completions at `url`, and the wires of Anthropic, Ollama and GigaChat.

    `replies` is a list, or one function that answers every request. A prompt of more than `window`
    tokens is refused. `props` is what llama.cpp's server says of itself. `rules` are a
    provider's own, from `rules.py`, and what they refuse is noted in `refusals`. Leaving the `with`
    block fails if a request was malformed or had no reply.
    """

    def __init__(self, replies=(), *, window=None, props=None, rules=()):
        self.replies = replies if callable(replies) else list(replies)
        self.window, self.props = window, props
        self.rules, self.refusals, self.paths = rules, [], []
        self.login: Fails | None = None
        self.requests, self.headers, self.rejected, self.token_requests = [], [], [], []
        self._mutex, self.closed = threading.Lock(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._serving = threading.Thread(target=self._serve, daemon=True)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        self._serving.start()
        return self

    def __exit__(self, error_type, *_):
        self.closed.set()
        socket.create_connection(self._server.server_address).close()  # Wakes `_serve`.
        self._serving.join()
        self._server.server_close()
        assert error_type or not self.rejected, self.rejected

    def _serve(self):
        # `serve_forever` polls, which is costly if done often, and slow to stop if not.
        while not self.closed.is_set():
            self._server.handle_request()

    def model(self, client="compatible", name="stand-in", **options):
        """The real client: compatible, openai, anthropic, ollama or gigachat."""
        from thinkact import load_model

        if client == "compatible":
            return load_model(name, base_url=self.url, api_key=KEY, **options)
        if client == "openai":
            from langchain_openai import ChatOpenAI

            return ChatOpenAI(model=name, base_url=self.url, api_key=KEY, **options)
        if client == "gigachat":
            login = {"credentials": "c3RhbmQ6aW4=", "auth_url": f"{self.origin}/oauth"}
            return load_model(f"gigachat:{name}", base_url=f"{self.origin}/giga", **login | options)
        key = {"api_key": KEY} if client == "anthropic" else {}
        return load_model(f"{client}:{name}", base_url=self.origin, **key | options)

    def reply_to(self, wire, body, headers):
        with self._mutex:
            self.requests.append(body)
            self.headers.append(headers)
            number = len(self.requests)
            try:
                wire.check(body)
                if self.window and tokens_in(body) > self.window:
                    return Fails(
                        400, f"This model's maximum context length is {self.window} tokens"
                    )
                if refusal := next(filter(None, (rule(body) for rule in self.rules)), None):
                    self.refusals.append(refusal)
                    return refusal
                if not self.replies:
                    raise Invalid(f"the script has no reply for request {number}")
            except Invalid as error:
                self.rejected.append(str(error))
                return Fails(400, str(error))
            reply = self.replies if callable(self.replies) else self.replies.pop(0)
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Breaks | Pauses):
            return replace(reply, reply=_in_full(reply.reply, body, number))
        is_special = isinstance(reply, Fails | Hangs | Verbatim)
        return reply if is_special else _in_full(reply, body, number)


def tokens_in(body):
    shown = [body.get(key) for key in ("system", "messages", "tools", "functions")]
    return len(json.dumps(shown, ensure_ascii=False)) // 4


def _in_full(reply, body, number):
    if not isinstance(reply, Says):
        parts = reply if isinstance(reply, list) else [reply]
        text = "".join(part for part in parts if isinstance(part, str))
        reply = Says(text, [part for part in parts if not isinstance(part, str)])
    calls = []
    for position, each in enumerate(reply.calls):
        raw = each if isinstance(each, RawCall) else RawCall(each["name"], json.dumps(each["args"]))
        calls.append(raw if raw.id is not None else replace(raw, id=f"call_{number}_{position}"))
    return replace(
        reply,
        calls=calls,
        finish=reply.finish or ("tool_calls" if calls else "stop"),
        input_tokens=reply.input_tokens or tokens_in(body),
    )


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        props = self.server.provider.props if self.path == "/props" else None
        if isinstance(props, Fails):
            return self._send(props.status, "{}")
        return self._send(200 if props else 404, json.dumps(props or {}))

    def do_POST(self):
        provider, headers = self.server.provider, {k.lower(): v for k, v in self.headers.items()}
        raw = self.rfile.read(int(headers["content-length"]))
        if self.path == "/oauth":
            provider.token_requests.append(headers)
            if provider.login:
                return self._send(provider.login.status, json.dumps(vars(provider.login)))
            token = {"access_token": f"token-{len(provider.token_requests)}", "expires_at": 2**42}
            return self._send(200, json.dumps(token))
        provider.paths.append(self.path)
        wire, body = _WIRES[self.path.partition("?")[0]](), json.loads(raw)
        reply = provider.reply_to(wire, body, headers)
        if isinstance(reply, Hangs):
            reply.reached.set()
            return provider.closed.wait()
        if isinstance(reply, Verbatim):
            return self._send(reply.status, reply.body, {"Content-Type": reply.content_type})
        if isinstance(reply, Fails):
            return self._send(reply.status, json.dumps(wire.error(reply)), reply.headers)
        if isinstance(reply, Pauses):
            return self._send_in_halves(wire, reply)
        broken = reply if isinstance(reply, Breaks) else None
        says = broken.reply if broken else reply
        if not body.get("stream"):
            return self._send(200, json.dumps(wire.whole(says)), missing=bool(broken))
        events, end = wire.stream(says)
        return self._send(
            200,
            "".join(events if broken else events + end),
            {"Content-Type": wire.stream_type},
            missing=bool(broken and not broken.cleanly),
        )

    def _send_in_halves(self, wire, pauses):
        events, end = wire.stream(pauses.reply)
        half = len(events) // 2 + 1
        rest = "".join(events[half:] + end).encode()
        self._send(200, "".join(events[:half]), {"Content-Type": wire.stream_type}, len(rest))
        pauses.go_on.wait(60)
        with suppress(ConnectionError):
            self.wfile.write(rest)

    def _send(self, status, text, headers=(), missing=0):
        data = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data) + missing))
        try:
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # A cancelled client has left.
