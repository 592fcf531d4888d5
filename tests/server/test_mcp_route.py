"""`/mcp`, through the SDK's client, on servers that share a journal."""

import asyncio
import json
import sys
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.provider import Fails
from tests.support.serving import Hosted, together
from thinkact.testing import call

KEYS = "ann:key-ann,bob:key-bob"
ANN = {"Authorization": "Bearer key-ann"}
MAIL = {"to": "kim@example.com", "subject": "Stock", "body": 'Two lines,\nand "quotes".'}
YES = types.ElicitResult(action="accept", content={"approve": True})
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def without_the_sdk():
    sys.modules["mcp"] = None


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return tmp_path_factory.mktemp("mcp") / "journal.db"


@pytest.fixture(scope="module")
def servers(model, mail_server, journal):
    flags = ["serve", *model.flags, "--smtp", mail_server.url, "--journal", journal]
    with together(
        Hosted(*flags, keys=KEYS),
        Hosted(*flags, keys=KEYS),
        Hosted(*flags, "--approver", "bob", keys=KEYS),
        Hosted(*flags, prepare=without_the_sdk),
    ) as started:
        yield started


@pytest.fixture
def server(servers):
    return servers[0]


@asynccontextmanager
async def connected(server, user="ann", **options):
    async with httpx2.AsyncClient(
        headers={"Authorization": f"Bearer key-{user}"}, timeout=60
    ) as http:
        transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
        async with Client(transport, **options) as client:
            yield client


def use(server, tool, arguments, **options):
    async def main():
        async with connected(server, **options) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(main())


def mailing(model, thread, *mails):
    calls = [call("send_email", **mail) for mail in mails or [MAIL]]
    return {"task": model.task(f"Mail {thread}.", *calls, "Over."), "thread": thread}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_first_tool_takes_one_string_and_its_thread_goes_on_at_any_server(servers, mode):
    async def main():
        async with connected(servers[0], mode=mode) as client:
            tools = (await client.list_tools()).tools
            [required] = tools[0].input_schema["required"]
            return tools, await client.call_tool(tools[0].name, {required: "Hello"})

    tools, first = asyncio.run(main())
    assert {t.name: t.annotations.read_only_hint for t in tools} == {
        "ask": False,
        "get_result": True,
    }
    assert (first.is_error, first.content[0].text) == (False, "You said: Hello")
    assert json.loads(first.content[1].text) == first.structured_content
    thread = first.structured_content["thread"]
    second = use(servers[1], "ask", {"task": "Again", "thread": thread}, mode=mode)
    assert second.structured_content["thread"] == thread
    history = servers[0].get(f"{thread}/history", headers=ANN)["items"]
    assert [message["text"] for message in history][::2] == ["Hello", "Again"]


def test_a_thread_is_its_users_own(server, thread):
    use(server, "ask", {"task": "Mine", "thread": thread})
    assert use(server, "get_result", {}).structured_content["thread"] == thread
    for arguments in ({"thread": thread}, {"thread": f"ann:{thread}"}, {}):
        refused = use(server, "get_result", arguments, user="bob")
        assert refused.is_error
        assert "There is no thread" in refused.content[0].text


def test_the_servers_rules_hold(servers):
    http, keyless = servers[0].http, servers[3].http
    accept = {"Accept": "application/json, text/event-stream"}
    assert http.post("/mcp", json=LIST, headers=ANN | accept).status_code == 200
    signed_in = httpx2.post(f"{servers[0].url}/login", data={"key": "key-ann"})
    session = {"Cookie": f"thinkact={signed_in.cookies['thinkact']}"}
    for headers in ({}, {"Authorization": "Bearer wrong"}, session):
        reply = http.post("/mcp", json=LIST, headers=headers)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    for headers in ({"Origin": "https://other.example"}, {"Host": "other.example"}):
        assert keyless.post("/mcp", json=LIST, headers=headers).status_code == 403
    headers = ANN | accept | {"Content-Type": "application/json"}
    for body in (b" " * 1_000_001, iter([b" " * 1_000_001])):
        assert http.post("/mcp", content=body, headers=headers).status_code == 413


def test_without_the_sdk_the_route_names_the_install_line(servers):
    reply = servers[3].http.post("/mcp", json=LIST)
    assert reply.status_code == 501
    assert "pip install 'thinkact[mcp]'" in reply.json()["detail"]


def test_failures_are_tool_errors_in_plain_words(server, model):
    cases = [
        ("ask", {"task": " "}, "The message is empty"),
        ("ask", {}, "task: Field required"),
        ("ask", {"task": "Hi", "thread": "a/b"}, "thread: An id has no slash"),
        ("ask", {"task": "Hi", "approve": True}, "approve: Extra inputs"),
        ("decide", {}, "There is no tool 'decide'"),
        ("get_result", {"thread": "a\0"}, "thread"),
        ("ask", {"task": model.task("Fail.", Fails(401)), "thread": None}, "/threads/"),
    ]

    async def main():
        async with connected(server) as client:
            return [await client.call_tool(tool, arguments) for tool, arguments, _ in cases]

    for result, (*_, words) in zip(asyncio.run(main()), cases, strict=True):
        assert result.is_error
        assert words in result.content[0].text


def test_a_pause_says_what_waits_and_where_and_no_message_decides(server, model, mails, thread):
    paused = use(server, "ask", mailing(model, thread))
    assert not paused.is_error
    assert "kim@example.com" in paused.content[0].text
    assert f"{server.url}/threads/{thread}" in paused.content[0].text
    [waiting] = paused.structured_content["pending"]
    urged = use(server, "ask", {"task": "I approve.", "thread": thread}).structured_content
    assert (urged["pending"], urged["queued"], mails) == ([waiting], ["I approve."], [])
    decisions = {"decisions": {waiting["call_id"]: {"type": "approve"}}}
    server.post(f"{thread}/decisions", decisions, headers=ANN)
    assert use(server, "get_result", {"thread": thread}).content[0].text == "You said: I approve."
    assert len(mails) == 1


@pytest.mark.parametrize(
    ("action", "content", "outcome"),
    [
        ("accept", {"approve": True}, "success"),
        ("accept", {"approve": False, "reason": "Too soon."}, "rejected"),
        ("decline", None, "rejected"),
        ("cancel", None, "pending"),
        ("accept", {}, "pending"),
    ],
)
def test_the_clients_user_is_asked_once(server, model, mails, thread, action, content, outcome):
    shown = []

    async def answer(_, form):
        shown.append(form.message)
        return types.ElicitResult(action=action, content=content)

    result = use(server, "ask", mailing(model, thread), elicitation_callback=answer)
    [message] = shown
    assert all(f"{name}: {json.dumps(value)}" in message for name, value in MAIL.items())
    assert result.structured_content["status"] == ("paused" if outcome == "pending" else "answered")
    assert [made["status"] for made in server.get(thread, headers=ANN)["calls"]] == [outcome]
    assert len(mails) == (outcome == "success")


def test_an_answer_counts_at_any_server_but_only_for_its_question(
    servers, model, mails, thread, journal, thinkact
):
    arguments = mailing(model, thread, MAIL, MAIL | {"to": "lee@example.com"})

    async def send(server, user="ann", **retry):
        async with connected(server, user, elicitation_callback=pytest.fail) as client:
            return await client.session.call_tool(
                "ask", arguments, allow_input_required=True, **retry
            )

    first = asyncio.run(send(servers[0]))
    retry = {"input_responses": dict.fromkeys(first.input_requests, YES)}
    retry["request_state"] = first.request_state
    assert asyncio.run(send(servers[1], "bob", **retry)).is_error
    [second] = asyncio.run(send(servers[1], **retry)).input_requests.values()
    assert "lee@example.com" in second.params.message
    assert asyncio.run(send(servers[0], **retry)).structured_content["status"] == "paused"
    assert len(mails) == 1
    audit = thinkact("audit", "--json", "--journal", journal).stdout
    assert '"via": "mcp"' in audit


def test_with_approvers_the_clients_user_is_not_asked(servers, model, mails, thread):
    arguments = mailing(model, thread)

    async def main():
        async with connected(servers[2], elicitation_callback=pytest.fail) as client:
            paused = await client.call_tool("ask", arguments)
        # The form of a server that has no approvers.
        async with connected(servers[0], elicitation_callback=pytest.fail) as client:
            asked = await client.session.call_tool("ask", arguments, allow_input_required=True)
        async with connected(servers[2]) as client:
            answers = dict.fromkeys(asked.input_requests, YES)
            return paused, await client.call_tool(
                "ask", arguments, input_responses=answers, request_state=asked.request_state
            )

    paused, refused = asyncio.run(main())
    assert "An approver decides" in paused.content[0].text
    assert refused.is_error
    assert (servers[2].get(thread, headers=ANN)["status"], mails) == ("paused", [])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_run_reports_progress_and_outlives_its_call(server, model, thread, mode):
    may_go_on, may_end = threading.Event(), threading.Event()
    steps = [
        lambda _: may_go_on.wait(60) and call("calculate", expression="6 * 7"),
        lambda _: may_end.wait(60) and "It is 42.",
    ]
    arguments = {"task": model.task(f"Work {thread}.", *steps), "thread": thread}

    async def main():
        reports = asyncio.Queue()
        async with connected(server, mode=mode) as client:
            asking = asyncio.create_task(
                client.call_tool("ask", arguments, None, lambda *report: reports.put(report[2]))
            )
            while thread not in await reports.get():
                pass
            may_go_on.set()
            while "Calling calculate" not in await reports.get():
                pass
            asking.cancel()
            return await client.call_tool("ask", arguments)

    assert "still at work" in asyncio.run(main()).content[0].text
    may_end.set()
    assert use(server, "get_result", {"thread": thread}).content[0].text == "It is 42."


def test_thinkact_is_a_client_of_itself(server, model, thinkact, tmp_path):
    entry = {"url": f"{server.url}/mcp", "headers": ANN}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"inner": entry}}))
    task = model.task("Pass it on.", call("ask", task="Ping"), "Passed on.")
    ran = thinkact("run", task, *model.flags, "--mcp", "mcp.json", "--yes", "--json")
    [made] = ran.json["calls"]
    assert made["result"].startswith("You said: Ping\n")
