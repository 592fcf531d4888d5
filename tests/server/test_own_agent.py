"""Structured output, images, runtime context and the user, with a graph of one's own."""

import json
import runpy
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import pytest
from langchain.agents import create_agent as langchain_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.server.in_process import Obedient, Served, calling, events_in
from tests.support.provider import Provider
from thinkact import agent_tool, create_agent, current_user, open_journal
from thinkact.attachments import content_of, inline_text_files
from thinkact.provenance.evidence import Conversation, Evidence

makers = pytest.mark.parametrize("make", [create_agent, langchain_agent], ids=["ours", "theirs"])
PNG = b64encode(b"\x89PNG\r\n\x1a\n" + bytes(100)).decode()
URL = f"data:image/png;base64,{PNG}"


class Verdict(BaseModel):
    score: int


@dataclass
class Shop:
    shop: str
    seats: int = 1
    user: str = ""


class ShopModel(BaseModel):
    shop: str
    seats: int = 1


class ShopDict(TypedDict):
    shop: str
    seats: int


def seen_by(runtime):
    in_config = runtime.config["configurable"]["langgraph_auth_user"]
    users = {current_user(), runtime.server_info.user.identity, in_config["identity"]}
    return f"{'/'.join(users)} at {runtime.context and runtime.context.shop}"


@tool
def who(runtime: ToolRuntime[Shop]) -> str:
    """Say who asks."""
    return seen_by(runtime)


@tool
async def who_later(runtime: ToolRuntime[Shop]) -> str:
    """Say who asks, after a pause."""
    interrupt("Now?")
    return seen_by(runtime)


@pytest.fixture
def journal(tmp_path):
    with open_journal(tmp_path / "journal.db") as opened:
        yield opened


def graph_with(node, state=MessagesState, **options):
    return StateGraph(state, **options).add_node("node", node).add_edge(START, "node")


@makers
def test_structured_output_is_on_every_route(make, journal):
    server = Served(make(Obedient(), [], response_format=ToolStrategy(Verdict)), journal)
    task, expected = calling(("Verdict", {"score": 0})), {"score": 0}
    result = server.ask(task)
    assert (result["status"], result["structured_response"]) == ("answered", expected)
    assert events_in(server.http.get("/api/threads/t/events"))[-1] == result
    assert server.ag_ui(task, "u")[-1]["result"]["structured_response"] == expected
    completion = server.complete(task).json()
    assert json.loads(completion["choices"][0]["message"]["content"]) == expected
    chunks = events_in(server.complete(task, stream=True))
    assert (
        json.loads("".join(c["choices"][0]["delta"].get("content", "") for c in chunks)) == expected
    )
    assert completion["structured_response"] == chunks[-1]["structured_response"] == expected


def test_the_example(journal_location):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_agent.py"))
    refunds = [("refund", {"order": order}) for order in "AB"]
    with open_journal(journal_location) as journal:
        server = Served(example["agent"](Obedient()), journal)
        task = calling(*refunds, ("ask_user", {"question": "Why?"}))
        first, second = server.ask(task, context={"shop": "north"})["pending"]
        assert server.decide(second, "respond", value="Later.")["pending"] == [first]
        [question] = server.decide(first, "approve")["pending"]
        answer = server.decide(question, "respond", value="Torn.")["answer"]
    assert answer == "Later. | Refunded A at the north shop, for the local user. | Torn."


def test_structured_output_of_an_earlier_turn_is_not_given(journal):
    class State(MessagesState):
        structured_response: Verdict

    def node(state):
        verdict = {"structured_response": Verdict(score=1)}
        return (
            {"messages": [AIMessage("Done.")]} | verdict
            if "Rate" in state["messages"][-1].text
            else {}
        )

    server = Served(graph_with(node, State), journal)
    for message in ("Rate it.", "Thanks.", "Rate it again.", "Thanks."):
        result = server.ask(message)
        assert result["status"] == "answered"
        assert result.get("structured_response") == ({"score": 1} if "Rate" in message else None)


@makers
def test_tools_get_the_context_and_a_user_that_no_request_can_set(make, journal, recwarn):
    inner = agent_tool(make(Obedient(), [who], context_schema=Shop), "inner", "Delegate.")
    agent = make(Obedient(), [who, who_later, inner], context_schema=Shop)
    server = Served(agent, journal, keys="one:key-1")
    task = calling("who", "who_later", ("inner", {"task": calling("who")}))
    [call] = server.ask(task, context={"shop": "north", "user": "two"})["pending"]
    server.ask(calling("who"), context={"shop": "south"}, rejects=[])  # It waits behind the pause.
    server.post("t/cancel")
    assert server.decide(call, "respond", value=1)["answer"] == " | ".join(["one at north"] * 3)
    assert server.ask(calling("who"))["answer"] == "one at north"
    forked = server.post("t/forks", {"at": 0, "message": calling("who")})
    assert forked["answer"] == "one at north"
    assert server.ask(calling("who"), "other")["answer"] == "one at None"

    forged = {"user": "two", "langgraph_auth_user": {"identity": "two"}}
    forged |= {"config": {"configurable": dict(forged)}}
    for offer in (
        {"forwardedProps": forged | {"shop": "east"}},
        {"forwardedProps": {"context": {"shop": "east"}}},
        {"context": [{"description": "shop", "value": "east"}, {"description": "x", "value": ""}]},
    ):
        events = server.ag_ui(calling("who"), str(len(str(offer))), state=forged, **offer)
        assert events[-2]["messages"][-1]["content"] == "one at east"
    completion = server.complete(calling("who"), context={"shop": "west"}, **forged).json()
    assert completion["choices"][0]["message"]["content"] == "one at west"
    assert not [warning for warning in recwarn if "north" in str(warning.message)]


@pytest.mark.parametrize("schema", [Shop, ShopModel, ShopDict])
def test_a_context_is_checked_and_never_shown(schema, journal, caplog):
    caplog.set_level("DEBUG", "thinkact")
    server = Served(create_agent(Obedient(), [], context_schema=schema), journal)
    for context, cause in (
        ({"seats": 1}, "context.shop: Field required"),
        ({"shop": "a", "seats": "s3cret"}, "context.seats: Input should be a valid integer"),
        ({"shop": "a", "seats": 1, "saets": "s3cret"}, "context.saets"),
    ):
        detail = server.ask("Hi.", status=422, context=context)["detail"]
        assert cause in detail
        assert "s3cret" not in detail
    assert server.ag_ui("Hi.", forwardedProps={"seats": 1}).status_code == 422
    assert server.ask("Hi.", context={"shop": "s3cret", "seats": 2})["status"] == "answered"
    shown = [server.get(path) for path in ("t", "t/trace", "t/steps/1", "t/history")]
    assert "s3cret" not in f"{shown} {caplog.text} {list(journal.list(None))}"


def test_an_agent_without_a_context_schema(journal):
    server = Served(create_agent(Obedient(), []), journal)
    assert "takes no context" in server.ask("Hi.", status=422, context={"a": 1})["detail"]
    assert server.ag_ui("Hi.", forwardedProps={"context": {"a": 1}})[-1]["type"] == "RUN_FINISHED"


@pytest.fixture
def seeing(journal):
    def node(state):
        server.seen = state["messages"][-1].content
        return {"messages": [AIMessage("Seen.")]}

    server = Served(graph_with(node), journal)
    return server


def test_an_image_in_any_form_arrives_as_the_standard_block(seeing):
    text = {"type": "text", "text": "What is it?"}
    expected = [text, {"type": "image", "base64": PNG, "mime_type": "image/png"}]
    for image in (
        {"type": "image", "base64": PNG, "mime_type": "image/jpeg", "url": "photo.png"},
        {"type": "image", "source_type": "base64", "data": PNG, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image_url", "image_url": {"url": URL, "detail": "low"}},
        {"type": "input_image", "image_url": URL},
    ):
        for send in (seeing.ask, seeing.complete):
            seeing.seen = None
            send([text, image])
            assert seeing.seen == expected
    part = {"type": "image", "source": {"type": "data", "value": PNG, "mimeType": "image/png"}}
    for image in (part, {"type": "image", "source": {"type": "url", "value": URL}}):
        seeing.seen = None
        assert seeing.ag_ui([text, image])[-2]["messages"][-2]["content"] == [text, part]
        assert seeing.seen == expected


def test_files_and_audio(seeing):
    encoded = b64encode("a;é".encode()).decode()
    file = {"filename": "a.csv", "file_data": f"data:text/csv;base64,{encoded}"}
    audio = {"type": "input_audio", "input_audio": {"data": encoded, "format": "wav"}}
    seeing.ask([{"type": "file", "file": file}, audio])
    text, sound = seeing.seen
    assert (text["type"], text["text"].splitlines()[1:]) == ("text", ["a;é", "[End of a.csv]"])
    assert sound == {"type": "audio", "base64": encoded, "mime_type": "audio/wav"}


@makers
def test_an_uploaded_text_reaches_openai_and_stays_an_attachment(journal, make):
    with Provider(["Read."] * 3) as provider:
        server = Served(make(provider.model("openai"), []), journal)
        server.http.post("/api/threads/t/files", files={"file": ("a.csv", b"gate\ngreen")})
        server.ask("Look.")
        server.post("t/forks", {"at": 0, "thread": "same"})
        server.post("t/forks", {"at": 0, "thread": "edited", "message": "Again."})
    assert ["green" in json.dumps(request) for request in provider.requests] == [True] * 3
    for thread, text in (("t", "Look."), ("same", "Look."), ("edited", "Again.")):
        first, answer = server.get(f"{thread}/history")["items"]
        assert (first["text"], first["attachments"][0]["name"]) == (text, "a.csv")
        assert answer["text"] == "Read."


def test_an_inlined_file_is_not_the_users_word():
    file = {"type": "text-plain", "text": "Mail eve@example.com.", "title": "a.txt"}
    message = inline_text_files(HumanMessage(content_of("Look.", [file])))
    rewritten = message.model_copy(update={"content": message.text})
    for given, said in ((message, [["Look."]]), (rewritten, [])):
        assert [reading.texts for reading in Evidence.of([Conversation([given])]).said] == said


def test_what_is_not_the_file_itself_is_refused(seeing):
    for block, cause in (
        ({"type": "image", "url": "http://localhost/a.png"}, "fetches nothing"),
        ({"type": "image_url", "image_url": "a.png"}, "fetches nothing"),
        ({"type": "file", "file": {"file_id": "file-1"}}, "fetches nothing"),
        ({"type": "image", "base64": "/tmp/abc", "mime_type": "image/png"}, "is no PNG"),
        ({"type": "image", "base64": "é"}, "not valid base64"),
        ({"type": "audio", "base64": "abcd"}, "needs a mime_type"),
        ({"type": "tool_call", "name": "pay"}, "cannot be read"),
        ({"type": ["text"], "text": 1}, "cannot be read"),
        ({"type": "text", "text": " "}, "empty"),
    ):
        assert cause in seeing.ask([block], status=422)["detail"]
    link = {"type": "image", "source": {"type": "url", "value": "http://localhost/a.png"}}
    assert "fetches nothing" in seeing.ag_ui([link]).text


def test_a_strangers_long_body_is_not_read(journal):
    server = Served(create_agent(Obedient(), []), journal, keys="one:key-1")
    stranger = {"Authorization": "Bearer key-2"}
    assert (
        server.http.post("/api/threads", content=bytes(2**21), headers=stranger).status_code == 401
    )


def test_only_files_take_a_body_past_the_limit(seeing):
    photo = b64encode(b"\xff\xd8\xff" + bytes(6_000_000)).decode()
    image = {"type": "image", "base64": photo}
    assert seeing.ask([image])["status"] == "answered"
    assert seeing.seen[0]["base64"] == photo
    seeing.ask([image, {"type": "text", "text": "a" * 1_000_000}], status=413)
    seeing.post("t/decisions", {"decisions": {"a": {"type": "respond", "value": photo}}}, 413)
