import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.provider import Fails, Pauses, Says
from tests.support.serving import until
from tests.support.team import Team
from thinkact import open_journal
from thinkact.testing import call

MAIL = call("send_email", to="a@example.com", subject="Hello", body="First draft")
LONG = "One, two, three, four, five, six, seven, eight, nine and ten."


@pytest.fixture(scope="module")
def client_folder(tmp_path_factory):
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Node.js is not installed")
    folder = shutil.copytree(
        Path(__file__).parent / "ag_ui_client", tmp_path_factory.mktemp("a") / "c"
    )
    options = ["--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(["npm", "install", *options], cwd=folder, check=True)
    return folder


@pytest.fixture
def talk(client_folder, server, thread):
    def take(*turns):
        command = ["node", "talk.js", f"{server.url}/ag-ui", thread, json.dumps(turns)]
        ran = subprocess.run(command, cwd=client_folder, capture_output=True, text=True)
        assert (ran.returncode, ran.stderr) == (0, "")
        return [json.loads(line) for line in ran.stdout.splitlines()]

    return take


def of_type(turn, kind):
    return [event for event in turn["events"] if event["type"] == kind]


def test_a_chat_with_a_thought_a_call_and_a_streamed_answer(talk, server, model, thread):
    slow = Pauses(LONG)

    def let_it_end():
        until(lambda: server.http.get(f"/api/threads/{thread}").is_success)
        next(event for event in server.events(thread) if LONG[:9] in event["data"].get("text", ""))
        threading.Timer(0.5, slow.go_on.set).start()

    threading.Thread(target=let_it_end, daemon=True).start()
    step = Says(thought="Add them.", calls=[call("calculate", expression="2 + 2")])
    first, second = talk(model.task(thread, step, slow), "Thanks.")
    assert "".join(event["delta"] for event in of_type(first, "TEXT_MESSAGE_CONTENT")) == LONG
    assert [event["content"] for event in of_type(first, "TOOL_CALL_RESULT")] == ["4"]
    assert [(message["role"], message["content"]) for message in second["messages"]] == [
        ("user", thread),
        ("reasoning", "Add them."),
        ("assistant", ""),
        ("tool", "4"),
        ("assistant", LONG),
        ("user", "Thanks."),
        ("assistant", "You said: Thanks."),
    ]


EDITED = {**MAIL["args"], "body": "Second draft"}


@pytest.mark.parametrize(
    ("answer", "sent"),
    [
        ({"status": "resolved", "payload": {"approved": True}}, ["First draft"]),
        (
            {"status": "resolved", "payload": {"type": "edit", "arguments": EDITED}},
            ["Second draft"],
        ),
        ({"status": "cancelled"}, []),
    ],
)
def test_a_waiting_call_is_an_interrupt(answer, sent, talk, model, mails):
    paused, resumed = talk(model.task("Mail.", MAIL, "Sent."), answer)
    (interrupt,) = paused["events"][-1]["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == of_type(paused, "TOOL_CALL_START")[0]["toolCallId"]
    assert resumed["events"][-1]["outcome"] == {"type": "success"}
    assert [mail.get_content().strip() for mail in mails] == sent


def test_a_failure_is_a_run_error(talk, model, thread):
    (turn,) = talk(model.task(thread, Fails(401)))
    assert turn["events"][-1]["type"] == "RUN_ERROR"


def test_the_same_run_sent_again_adds_nothing(server, thread):
    body = {
        "threadId": thread,
        "runId": "r",
        "messages": [{"id": "m", "role": "user", "content": "Hi."}],
    }
    for _ in range(2):
        assert "You said: Hi." in server.http.post("/ag-ui", json=body).text
    assert len(server.get(f"{thread}/history")["items"]) == 2


def test_a_run_whose_id_was_used_is_refused_if_it_brings_anything_new(tmp_path):
    def run(run_id, *texts, status=200, **more):
        messages = [{"id": text, "role": "user", "content": text} for text in texts]
        body = {"threadId": "t", "runId": run_id, "messages": messages, **more}
        return team.send("ann", "POST", "/ag-ui", body, status).text

    with open_journal(tmp_path / "journal.db") as journal:
        team = Team(journal, approvers=())
        team.threads.announce = lambda thread: team.work()
        run("first", "Pay eve")
        [call] = team.inbox("ann")
        assert call["question"] in run("first", "Pay eve")
        answer = {"status": "resolved", "payload": {"approved": True}}
        resume = [{"interruptId": call["question"], **answer}]
        assert "runId" in run("first", "Pay eve", "And then?", status=422)
        assert "runId" in run("first", "Pay eve", resume=resume, status=422)
        for _ in range(2):
            assert "Finished." in run("second", "Pay eve", resume=resume)
        assert team.paid == ["eve"]
