"""Our client for OpenAI-compatible servers, and reasoning that must go back as it came."""

import asyncio
import json

import pytest
from langgraph.types import Command

from tests.support.modes import astream, stream
from tests.support.provider import Provider, Says, Verbatim
from thinkact import open_journal
from thinkact.testing import call

SIGNED = {"google": {"thought_signature": "c2lnbmVk"}}


def events(*deltas):
    choices = [
        *({"delta": delta} for delta in deltas),
        {"delta": {}, "finish_reason": "tool_calls"},
    ]
    lines = (f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Verbatim("".join(lines), content_type="text/event-stream")


def part(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "parts",
    [
        [part('{"q": "a"}', "query"), part('{"q": "b"}', "query")],
        [part('{"q": "a"}', "query", index=0, id="1"), part({"q": "b"}, "query", index=0, id="2")],
        [part('{"q":', "query"), part('"a"}'), part('{"q":', "query"), part('"b"}')],
        [
            *(part('{"q":', "query", index=n, id=str(n)) for n in range(2)),
            *(part(f'"{q}"}}', index=n) for n, q in enumerate("ab")),
        ],
        [part(text, "query", index=0, id="1") for text in ('{"q":', '"a"}', "", '{"q": "b"}')],
    ],
    ids=["no_index", "one_index", "no_index_in_pieces", "interleaved", "name_in_every_piece"],
)
def test_streamed_calls_are_told_apart_however_they_are_numbered(rig, parts):
    agent = rig([events(*parts), "Done."], mode=stream)
    agent.say()
    assert agent.results == ["rows for a", "rows for b"]


@pytest.mark.parametrize("mode", [stream, astream])
def test_a_server_that_cannot_stream_is_understood(rig, mode):
    whole = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}
    agent = rig([Verbatim(json.dumps(whole))], mode=mode)
    agent.say()
    assert agent.ending == ("answered", "Done.")


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("compatible", '"reasoning_content": "Think it through."'),
        ("anthropic", '"signature": "signed"'),
        ("ollama", '"thinking": "Think it through."'),
    ],
)
def test_reasoning_goes_back_with_its_call(rig, client, expected, mode):
    step = Says("", [call("query", q="x")], thought="Think it through.")
    agent = rig([step, "Done."], client, mode)
    agent.say()
    assert expected in json.dumps(agent.requests[1]["messages"][-2])
    assert "Think it through." in json.dumps(agent.requests[1]["messages"][-2])
    assert not agent.requests[0].get("think")


def test_signatures_and_details_go_back_whole_after_a_pause_in_the_journal(rig, tmp_path):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "encrypted", "data": "e30="}
    pieces = [
        {**text, "text": "One "},
        {**text, "text": "two."},
        {**text, "signature": "s"},
        sealed,
    ]
    step = events(
        *({"reasoning_details": [piece]} for piece in pieces),
        part('{"q": "a"}', "query", index=0, id="1", extra_content=SIGNED),
    )
    with open_journal(tmp_path / "runs.db") as journal:
        agent = rig([step, "Done."], mode=stream, checkpointer=journal, approve=["query"])
        [question] = agent.say()["__interrupt__"]
        agent.send(Command(resume={question.id: {"type": "approve"}}))
    sent = agent.requests[1]["messages"][-2]
    assert sent["reasoning_details"] == [{**text, "text": "One two.", "signature": "s"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == SIGNED


def test_options_go_into_every_request_and_the_key_into_none(rig):
    agent = rig(["Done."], model={"temperature": 0.3, "top_k": 5})
    agent.say()
    assert {"temperature": 0.3, "top_k": 5}.items() <= agent.requests[0].items()
    assert agent.provider.headers[0]["authorization"] == "Bearer sk-stand-in-key"
    assert "sk-stand-in-key" not in f"{agent.model!r}{agent.state}{agent.requests}"


@pytest.mark.parametrize("content_type", ["text/event-stream", "text/plain"])
def test_a_stream_ends_at_done(content_type):
    event = '{"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}'
    body = f"data: {event}\n\ndata: [DONE]\n\ndata: rubbish\n\n"
    with Provider([Verbatim(body, content_type=content_type)]) as provider:
        assert "".join(chunk.text for chunk in provider.model().stream("Hello.")) == "Hi."


def test_async_streams_share_a_connection(monkeypatch):
    clients = set()

    def note_client(handler, *_):
        clients.add(handler.client_address)

    monkeypatch.setattr("tests.support.provider._Handler.protocol_version", "HTTP/1.1")
    monkeypatch.setattr("tests.support.provider._Handler.log_message", note_client)
    monkeypatch.setattr("thinkact.models.completions._END_SECONDS", 60)

    async def ask_twice(model):
        return ["".join([chunk.text async for chunk in model.astream("Hi.")]) for _ in range(2)]

    with Provider(["One.", "Two."]) as provider:
        assert asyncio.run(ask_twice(provider.model())) == ["One.", "Two."]
    assert len(clients) == 1
