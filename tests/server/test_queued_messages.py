"""A message that was sent before a call was shown is no decision on that call."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.provider import Fails, Pauses
from tests.support.serving import Hosted, until
from thinkact.testing import call

MAIL = call("send_email", to="a@example.com", subject="Hello", body="First")
SECOND_MAIL = call("send_email", to="b@example.com", subject="Hello", body="Second")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def journal(request, tmp_path_factory):
    if request.param == "sqlite":
        return tmp_path_factory.mktemp("queued") / "journal.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="module")
def server(mail_flags, journal):
    with Hosted("serve", *mail_flags, "--journal", journal) as hosted:
        yield hosted


@pytest.fixture
def paused(server, model, thread, mails):
    """A thread that waits for a mail's approval. "Next." was sent while it still ran."""
    slow = Pauses(MAIL)
    server.post(f"{thread}/runs", {"message": model.task(thread, slow, SECOND_MAIL, "Sent.")})
    server.post(f"{thread}/runs", {"message": "Next."})
    slow.go_on.set()
    return server.at_rest(thread)


def decide(server, result, decision="approve"):
    decisions = {result["pending"][0]["call_id"]: {"type": decision}}
    server.post(f"{result['thread']}/decisions", {"decisions": decisions})
    return server.at_rest(result["thread"])


def said_by_user(server, thread):
    items = server.get(f"{thread}/history")["items"]
    return [item["text"] for item in items if item["role"] == "user"]


def test_it_waits_behind_every_call_of_the_run_also_over_a_kill(server, paused, thread, mails):
    assert (paused["status"], paused.get("queued")) == ("paused", ["Next."])
    server.restart()
    assert list(server.events(thread))[-1]["data"] == paused
    assert thread in server.http.get("/api/inbox").text
    second = decide(server, paused)
    assert (second["pending"][0]["arguments"]["body"], second["queued"]) == ("Second", ["Next."])
    assert decide(server, second, "reject")["answer"] == "You said: Next."
    assert len(mails) == 1


def test_a_message_to_the_paused_thread_rejects_and_keeps_the_order(server, paused, thread, mails):
    assert server.ask(thread, "Leave it.")["answer"] == "You said: Leave it."
    assert said_by_user(server, thread) == [thread, "Next.", "Leave it."]
    assert not mails


def test_a_client_can_say_which_calls_it_has_shown(server, model, thread):
    (waiting,) = server.ask(thread, model.task("Mail.", MAIL))["pending"]
    server.post(f"{thread}/runs", {"message": "Unaware.", "rejects": []})
    assert server.at_rest(thread)["pending"] == [waiting]
    server.post(f"{thread}/runs", {"message": "Aware.", "rejects": [waiting["call_id"]]})
    assert server.at_rest(thread)["answer"] == "You said: Aware."


def test_cancel_drops_it_and_leaves_the_call_waiting(server, paused, thread):
    assert "queued" in server.http.delete(f"/api/threads/{thread}").json()["detail"]
    server.post(f"{thread}/cancel")
    result = server.at_rest(thread)
    assert (result["pending"], result.get("queued")) == (paused["pending"], None)
    assert server.http.delete(f"/api/threads/{thread}").status_code == 204


def test_it_runs_after_a_decision_by_the_command(server, paused, thread, journal, thinkact, model):
    model.task(thread, MAIL, "Not sent.")
    reject = ["--reject", paused["pending"][0]["call_id"]]
    assert thinkact("resume", thread, *reject, "--journal", journal).stdout.strip() == "Not sent."
    assert server.at_rest(thread)["answer"] == "You said: Next."


def test_its_failure_is_reported_though_the_decision_came_later(server, model, thread):
    paused = server.ask(thread, model.task("Mail once.", MAIL, "Sent."))
    server.post(f"{thread}/runs", {"message": model.task(thread, Fails(401)), "rejects": []})
    assert "key" in decide(server, paused)["error"]


def test_on_ag_ui_it_stays_in_the_conversation_and_runs_once(server, model, thread, mails):
    def run(run_id, messages, **more):
        body = {"threadId": thread, "runId": run_id, "messages": messages, **more}
        lines = server.http.post("/ag-ui", json=body).raise_for_status().text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]

    slow = Pauses(MAIL)
    server.post(f"{thread}/runs", {"message": model.task(thread, slow, "Sent.")})
    with ThreadPoolExecutor() as pool:
        queued = pool.submit(run, "1", [{"id": "next", "role": "user", "content": "Next."}])
        until(lambda: "Next." in server.http.get(f"/threads/{thread}").text)
        slow.go_on.set()
    *_, snapshot, finished = queued.result()
    assert snapshot["messages"][-1]["content"] == "Next."
    (interrupt,) = finished["outcome"]["interrupts"]
    answer = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    *_, snapshot, _ = run("2", snapshot["messages"], resume=[answer])
    texts = [message["content"] for message in snapshot["messages"]]
    assert (texts[-3:], len(mails)) == (["Sent.", "Next.", "You said: Next."], 1)
