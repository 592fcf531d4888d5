"""Search looks at every thread, however old."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import interrupt
from playwright.sync_api import expect

from tests.released.world import World
from tests.support.modes import on, says
from tests.support.serving import Hosted
from thinkact import create_agent, open_journal, tool
from thinkact.journal.requests import NewRequest
from thinkact.runs.progress import read_thread_state
from thinkact.runs.searching import search
from thinkact.testing import ScriptedModel, call


@tool(effect="write")
def send(to: str) -> str:
    return "Sent."


@tool(effect="read")
def confirm() -> str:
    return interrupt("Sure?")


def fill(journal):
    """A thread of each status, behind 520 others."""

    def run(thread, task, *steps):
        model = ScriptedModel(steps)
        agent = create_agent(model, [send, confirm], checkpointer=journal, approve=["send"])
        agent.invoke(says(task), on(thread))
        return agent

    run("answered", "Find the Überweisung.", "It is a needle.")
    run("paused", "Go.", call("send", to="haystack@example.com"))
    run("interrupted", "Go.", call("confirm"))
    with pytest.raises(ValueError, match="broken"):
        run("failed", "A needle again.", ValueError("broken"))
    agent = run("unfinished", "Hello.", "Hello.")
    agent.update_state(on("unfinished"), {"messages": [HumanMessage("And?")]})
    run("cancelled", "Hello.", "Hello.")
    request = journal.requests.add(NewRequest("cancelled", {}))
    latest = journal.get(on("cancelled"))["id"]
    journal.requests.end(request, {"checkpoint": latest, "is_cancelled": True})
    run("newer", "Hello.", "Hello.")
    newer = journal.get(on("newer"))
    for number in range(520):
        journal.put(on(f"newer-{number}"), newer, {}, {})


def test_old_threads_are_found_by_words_and_by_status(journal_location):
    with open_journal(journal_location) as journal:
        fill(journal)

        def find(words="", status=None, limit=30, cursor=None, prefix=""):
            found, cursor = search(journal, prefix, limit, cursor, words, status)
            return [item["thread"] for item in found], cursor

        assert find("NEEDLE überweisung") == (["answered"], None)
        assert find("haystack@") == (["paused"], None)
        assert find("needle", "answered") == (["answered"], None)
        assert find(status="paused") == (["interrupted", "paused"], None)
        assert find(status="failed") == (["unfinished", "failed"], None)
        assert find(status="stopped") == (["cancelled"], None)
        assert find("needle", prefix="other:") == ([], None)
        first, cursor = find("needle", limit=1)
        assert (first, find("needle", limit=1, cursor=cursor)) == (["failed"], (["answered"], None))

        work = {"messages": [{"id": "m", "role": "user", "content": "A queued thimble."}]}
        journal.requests.add(NewRequest("answered", work))
        assert find("thimble", "running") == (["answered"], None)


def test_threads_of_format_1_are_found(unused_location, tmp_path):
    with World(tmp_path, unused_location) as world:
        world.restore()
    with open_journal(unused_location) as journal:
        names = [info.name for info in journal.listing.recent(with_accepted=True)]
        results = {name: read_thread_state(journal, name).result for name in names}
        assert len({result.status for result in results.values()}) > 2
        for name, result in results.items():
            found, _ = search(journal, "", 100, None, result.first_task, result.status)
            assert name in [item["thread"] for item in found]


def test_the_page_and_rest_find_them(page, model, tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        fill(journal)
    with Hosted("serve", *model.flags, "--journal", tmp_path / "journal.db") as server:
        found = server.http.get("/api/threads", params={"q": "überweisung"}).json()
        assert ([item["thread"] for item in found["items"]], found["next"]) == (["answered"], None)
        page.goto(f"{server.url}/?q=needle&status=failed")
        expect(page.locator(".threads .task")).to_have_text(["A needle again."])
        page.goto(f"{server.url}/?q=thimble")
        expect(page.locator(".threads")).to_contain_text("No thread matches")
        expect(page.get_by_role("link", name="Older threads")).to_have_count(0)
