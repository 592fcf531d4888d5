"""Memories over REST and on the page."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, fits_every_screen
from tests.support.serving import Hosted
from thinkact.testing import call

FACT = "Revenue means net of returns."
ANN, BOB = ({"headers": {"Authorization": f"Bearer {key}"}} for key in ("key-1", "key-2"))


@pytest.fixture(scope="module")
def team(model):
    keys = "ann.lee:key-1,bob:key-2,cy:key-3"
    with Hosted("serve", *model.flags, "--memory", keys=keys) as hosted:
        yield hosted


def test_a_memory_reaches_its_users_later_threads_and_nobody_elses(team, model):
    def prompt(thread, user):
        team.ask(thread, "Well?", **user)
        return model.requests[-1]["messages"][0]["content"]

    task = model.task("Keep this in mind.", call("remember", text=FACT), "Noted.")
    [waiting] = team.ask("first", task, **ANN)["pending"]
    for text, cause in ((" ", "cannot be empty"), ("x" * 501, "at most 500")):
        edit = {waiting["call_id"]: {"type": "edit", "arguments": {"text": text}}}
        assert cause in team.post("first/decisions", {"decisions": edit}, 422, **ANN)["detail"]
    team.post("first/decisions", {"decisions": {waiting["call_id"]: {"type": "approve"}}}, **ANN)
    team.at_rest("first", **ANN)
    assert FACT in prompt("second", ANN)
    assert FACT not in prompt("second", BOB)
    fork = team.post("second/forks", {"at": 0, "message": "And now?"}, **ANN)["thread"]
    team.at_rest(fork, **ANN)
    system, request = model.requests[-1]["messages"]
    assert (FACT in system["content"], request["content"]) == (True, "And now?")

    [memory] = team.http.get("/api/memories", **ANN).json()["items"]
    url, changed = f"/api/memories/{memory['id']}", {"text": "Revenue is in euros."}
    assert team.http.get("/api/memories", **BOB).json()["items"] == []
    assert team.http.get("/api/memories").status_code == 401
    assert team.http.put(url, json=changed, **BOB).status_code == 404
    assert team.http.delete(url, **BOB).status_code == 404
    assert team.http.delete("/api/memories/%00", **ANN).status_code == 404
    assert team.http.put(url, json={"text": " "}, **ANN).status_code == 422
    assert team.http.put(url, json=changed, **ANN).json()["text"] == changed["text"]
    again = team.http.post("/api/memories", json=changed, **ANN)
    assert (again.status_code, again.json()["id"]) == (201, memory["id"])
    assert "euros" in prompt("second", ANN)
    assert team.http.delete(url, **ANN).status_code == 204
    assert "Revenue" not in prompt("second", ANN)


def test_without_memory_the_page_links_to_it_only_for_a_user_who_has_some(server):
    assert 'href="/memories"' not in server.http.get("/").text
    memory = server.http.post("/api/memories", json={"text": FACT}).json()
    assert 'href="/memories"' in server.http.get("/").text
    assert "no tools for memory" in server.http.get("/memories").text
    server.http.delete(f"/api/memories/{memory['id']}").raise_for_status()


def test_the_page_adds_edits_and_deletes(team, page):
    page.set_extra_http_headers({"Authorization": "Bearer key-3"})
    page.goto(team.url)
    page.get_by_role("link", name="Memories").click()
    page.wait_for_url(f"{team.url}/memories")
    new, rows = page.get_by_label("A new memory"), page.locator("#memories form")
    for count, text in enumerate([FACT, "<b>Bold</b> " + "long" * 40, "Old news."], 1):
        new.fill(text)
        button(page, "Add").dblclick()
        expect(rows).to_have_count(count)
    expect(rows.nth(1)).to_contain_text("<b>Bold</b>")

    button(rows.last, "Edit").click()
    rows.last.get_by_role("textbox").fill("x" * 501)
    button(page, "Save").click()
    expect(rows.last.get_by_role("alert")).to_contain_text("at most 500 characters")
    rows.last.get_by_role("textbox").fill("Revenue is in euros.")
    new.fill("Not added yet.")
    page.reload()
    expect(new).to_have_value("Not added yet.")
    fits_every_screen(page, "memories")
    page.once("dialog", lambda dialog: dialog.accept())
    button(rows.first, "Delete").click()
    expect(rows).to_have_count(2)
    button(page, "Save").click()  # The edit has outlasted the reload and the deletion.
    expect(rows.first.locator("span")).to_have_text("Revenue is in euros.")
