"""Open WebUI's background requests, in the shape of its templates."""

import json

import pytest

from tests.server.in_process import Obedient, Served, events_in
from thinkact import create_agent, open_journal

HISTORY = "<chat_history>\nUSER: Mail the\nreport.\nASSISTANT: Sent.\n</chat_history>"


def task(key, ending=""):
    return f'### Task:\nDo it.\n### Output:\nJSON format: {{ "{key}": "..." }}\n{HISTORY}{ending}'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with open_journal(tmp_path_factory.mktemp("webui") / "journal.db") as journal:
        yield Served(create_agent(Obedient(), []), journal)


def text_of(reply):
    return reply.json()["choices"][0]["message"]["content"]


def test_a_background_request_is_answered_without_a_thread(served):
    before = served.http.get("/api/threads").json()
    for key, value, ending in (
        ("title", "Mail the report.", ""),
        ("tags", [], ""),
        ("follow_ups", [], "\n"),
        ("queries", ["Mail the report."], ""),
        ("prompt", "Mail the report.", ""),
        ("text", "", "\n<type>General</type>\n<text>And</text>\n#### Output:\n"),
    ):
        answer = json.loads(text_of(served.complete(task(key, ending))))
        assert answer[key] == value
        assert "the agent did not run" in answer["note"]
    chunks = events_in(served.complete(task("title"), stream=True))
    assert "Mail the report." in chunks[1]["choices"][0]["delta"]["content"]
    reworded = f"### Task:\nWrite a short title for this chat.\n{HISTORY}"
    assert json.loads(text_of(served.complete(reworded)))["title"] == "Mail the report."
    emoji = "Your task is to reflect the speaker's likely facial expression. Message: ```Hi```"
    assert len(text_of(served.complete(emoji))) == 1
    system = {"role": "system", "content": 'Available Tools: []\nReturn {"tool_calls": []}'}
    choosing = served.complete("", messages=[system, {"role": "user", "content": "Query: Hi."}])
    assert json.loads(text_of(choosing))["tool_calls"] == []

    marked = served.complete("Name it.", {"X-OpenWebUI-Task": "title_generation"})
    assert json.loads(text_of(marked))["title"] == "New chat"
    unknown = served.complete("Sum it up.", {"X-OpenWebUI-Task": "context_compaction"})
    assert (unknown.status_code, "Choose a plain model" in unknown.text) == (422, True)
    assert served.http.get("/api/threads").json() == before


def test_a_users_message_runs(served):
    for message in (
        "Generate a concise title for my report.",
        '### Task:\nGive me { "title": "..." } for each order.',
        f"What does this prompt do?\n{task('title')}",
        task("title", "\nWhat does this prompt do?"),
        f'### Task:\nAnswer from this.\n<context>{{"title": "A"}}</context>\n{HISTORY}',
    ):
        assert text_of(served.complete(message)).startswith("You said")
    assert text_of(served.complete(task("title"), {"X-OpenWebUI-Task": ""})).startswith("You said")
    chat = [{"role": role, "content": task("title")} for role in ("user", "assistant", "user")]
    assert text_of(served.complete("", messages=chat)).startswith("You said")
