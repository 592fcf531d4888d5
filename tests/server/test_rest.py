from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.provider import Fails, Hangs, Pauses, Says
from tests.support.serving import Hosted, until
from thinkact.testing import call

SUM = call("calculate", expression="2 + 2")
MAIL = call("send_email", to="a@example.com", subject="Hello", body="First draft")
LONG = "One, two, three, four, five, six, seven, eight, nine and ten."


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, mail_flags):
    journal = []
    if request.param == "postgres":
        journal = ["--journal", request.getfixturevalue("postgres").new_database()]
    with Hosted("serve", *mail_flags, *journal) as hosted:
        yield hosted


def decision(result, **fields):
    return {"decisions": {result["pending"][0]["call_id"]: fields}}


def test_a_run_its_history_state_and_trace(server, model, thread):
    result = server.ask(thread, model.task("Add.", SUM, "Four."))
    assert (result["status"], result["answer"], result["calls"][0]["result"]) == (
        "answered",
        "Four.",
        "4",
    )
    first = server.get(f"{thread}/history?limit=3")
    rest = server.get(f"{thread}/history?limit=3&cursor={first['next']}")
    assert [item["text"] for item in first["items"] + rest["items"]] == ["Add.", "", "4", "Four."]
    assert rest["next"] is None
    assert len(server.get(f"{thread}/steps/2")["values"]["messages"]) == 3
    (run,) = server.get(f"{thread}/trace")["items"]
    prompt = server.get(f"{thread}/prompts/{run['children'][1]['children'][0]['id']}")
    assert [message["text"] for message in prompt["messages"][1:]] == ["Add.", "", "4"]


def test_runs_on_one_thread_keep_their_order(server, thread):
    for number in range(4):
        server.post(f"{thread}/runs", {"message": str(number)})
    server.at_rest(thread)
    texts = [item["text"] for item in server.get(f"{thread}/history")["items"]]
    assert texts == [text for n in "0123" for text in (n, f"You said: {n}")]


def test_events_stream_and_go_on_from_the_last_id(server, model, thread):
    slow = Pauses(LONG)
    server.post(f"{thread}/runs", {"message": model.task(thread, SUM, slow)})
    seen = []
    for event in server.events(thread):
        seen.append(event)
        if event["event"] == "delta":
            break  # The client leaves, and the run goes on.
    slow.go_on.set()
    seen += server.events(thread, headers={"Last-Event-ID": seen[-1]["id"]})
    of = {kind: [e["data"] for e in seen if e["event"] == kind] for kind in ("message", "delta")}
    assert [event["text"] for event in of["message"]] == [thread, "", "4", LONG]
    assert LONG.startswith("".join(event["text"] for event in of["delta"]))
    assert seen[-1]["data"] == server.get(thread)


def test_a_call_is_edited_and_approved_once(server, model, thread, mails):
    paused = server.ask(thread, model.task("Mail.", MAIL, "Sent."))
    inbox = server.http.get("/api/inbox").json()["items"]
    assert [item["arguments"] for item in inbox if item["thread"] == thread] == [MAIL["args"]]
    route = f"{thread}/decisions"
    assert "body" in server.post(route, decision(paused, type="edit", arguments={}), 422)["detail"]
    server.post(route, decision(paused, type="done"), 422)
    server.post(route, decision(paused, type="approve", question="another"), 409)
    edit = decision(paused, type="edit", arguments={**MAIL["args"], "body": "Second draft"})
    with ThreadPoolExecutor() as people:
        sent = people.map(lambda _: server.http.post(f"/api/threads/{route}", json=edit), range(4))
    assert sorted(reply.status_code for reply in sent) == [202, 409, 409, 409]
    assert server.at_rest(thread)["answer"] == "Sent."
    assert [mail.get_content().strip() for mail in mails] == ["Second draft"]


def test_an_idempotency_key_makes_a_retry_safe(server, thread):
    def start(message):
        key = {"Idempotency-Key": thread}
        return server.http.post("/api/threads", json={"message": message}, headers=key)

    with ThreadPoolExecutor() as clients:
        (made,) = {reply.json()["thread"] for reply in clients.map(start, ["Hi."] * 4)}
    server.at_rest(made)
    assert start("Hi.").json()["thread"] == made
    assert len(server.get(f"{made}/history")["items"]) == 2
    assert start("Another.").status_code == 422


def test_cancel_stops_the_run_and_those_behind_it(server, model, thread):
    hang = Hangs()
    server.post(f"{thread}/runs", {"message": model.task(thread, hang)})
    server.post(f"{thread}/runs", {"message": "Never."})
    assert hang.reached.wait(60)
    assert server.http.delete(f"/api/threads/{thread}").status_code == 409
    server.post(f"{thread}/cancel")
    result = server.at_rest(thread)
    assert (result["status"], result["stop_reason"]) == ("stopped", "cancelled")
    assert server.ask(thread, "Next.")["answer"] == "You said: Next."
    assert "Never." not in str(server.get(f"{thread}/history"))


def test_a_failed_run_says_why_and_can_be_resumed(server, model, thread):
    result = server.ask(thread, model.task(thread, Fails(401)))
    assert result["status"] == "failed"
    assert "key" in result["error"]
    model.task(thread, "Back.")
    server.post(f"{thread}/resume")
    assert server.at_rest(thread)["answer"] == "Back."
    server.post(f"{thread}/resume", status=409)


def test_a_fork_runs_on_from_an_edit(server, model, thread):
    server.ask(thread, model.task("Echo.", SUM, lambda body: body["messages"][-1]["content"]))
    asked = {"json": {"at": 2, "result": "5"}, "headers": {"Idempotency-Key": thread}}
    (fork,) = {
        server.http.post(f"/api/threads/{thread}/forks", **asked).json()["thread"] for _ in "12"
    }
    assert (server.at_rest(fork)["answer"], server.get(thread)["answer"]) == ("5", "4")
    (run,) = server.get(f"{fork}/trace")["items"]
    assert [span["step"] for span in run["children"]] == [1, 3]
    server.post(f"{thread}/forks", {"at": 9}, 422)
    server.post(f"{thread}/forks", {"thread": fork}, 409)


def test_threads_are_listed_searched_and_deleted(server, thread):
    names = [f"{thread}-{number}" for number in range(3)]
    for name in names:
        server.ask(name, f"About Ёлки {name}")
    first = server.http.get("/api/threads", params={"q": f"ёлки {thread}", "limit": 2}).json()
    rest = server.http.get("/api/threads", params={"q": thread, "cursor": first["next"]}).json()
    assert [item["thread"] for item in first["items"] + rest["items"]] == names[::-1]
    assert server.http.delete(f"/api/threads/{names[0]}").status_code == 204
    assert server.http.get(f"/api/threads/{names[0]}").status_code == 404


def test_nul_is_carried_and_half_a_character_refused(server, thread):
    assert server.ask(thread, "a\0b")["answer"] == "You said: a\ufffdb"
    half = {"content": r'{"message": "\ud800"}', "headers": {"Content-Type": "application/json"}}
    assert "unicode" in server.post(f"{thread}/runs", status=422, **half)["detail"]


def test_a_run_is_picked_up_after_a_kill(server, model, thread):
    hang = Hangs()
    server.post(f"{thread}/runs", {"message": model.task(thread, Says(calls=[SUM]), hang)})
    server.post(f"{thread}/runs", {"message": "Queued."})
    assert hang.reached.wait(60)
    model.task(thread, SUM, "Four.")
    server.restart()
    server.at_rest(thread)
    texts = [item["text"] for item in server.get(f"{thread}/history")["items"]]
    assert texts == [thread, "", "4", "Four.", "Queued.", "You said: Queued."]


def test_sigterm_lets_a_run_end(server, model, thread):
    slow = Pauses(LONG)
    server.post(f"{thread}/runs", {"message": model.task(thread, slow)})
    events = server.events(thread)
    next(event for event in events if event["event"] == "delta")
    with ThreadPoolExecutor() as pool:
        code = pool.submit(server.stop)
        until(lambda: server.http.get("/readyz").status_code == 503)
        slow.go_on.set()
    assert code.result() == 0
    asked = len(model.requests)
    server.restart()
    assert (server.get(thread)["answer"], len(model.requests)) == (LONG, asked)
