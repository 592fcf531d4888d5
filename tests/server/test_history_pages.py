"""The screens that look back on a thread and its forks, in headless Chromium."""

import sqlite3
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, fits_every_screen, refresh
from tests.support.provider import Fails, Pauses, Says
from tests.support.serving import Hosted
from thinkact.testing import call

SUM = call("calculate", expression="2 + 2")


def mail(body):
    return call("send_email", to="finance@example.com", subject="Totals", body=body)


@pytest.fixture(scope="module")
def journal_path(tmp_path_factory):
    return tmp_path_factory.mktemp("history") / "journal.db"


@pytest.fixture(scope="module")
def server(model, mail_server, journal_path):
    flags = ("--smtp", mail_server.url, "--yes", "--journal", journal_path)
    with Hosted("serve", *model.flags, *flags) as hosted:
        yield hosted


def fork(server, source, name, **fields):
    server.post(f"{source}/forks", {"thread": name, **fields})
    return server.at_rest(name)


def test_the_state_after_a_step_is_the_edited_one(page, server, model, thread):
    both = [SUM, call("calculate", expression="3 + 3")]
    first = server.ask(thread, model.task(thread, both, "Done."))["calls"][0]["call_id"]

    def state(name, step):
        return str(server.get(f"{name}/steps/{step}")["values"]["messages"])

    fork(server, thread, f"{thread}-0", at=0, message="Reworded.")
    assert "Reworded." in state(f"{thread}-0", 0)
    fork(server, thread, f"{thread}-1", at=1, arguments={"expression": "7 * 7"}, call_id=first)
    assert "7 * 7" in state(f"{thread}-1", 1)
    assert "'tool', 'text'" not in state(f"{thread}-1", 1)
    fork(server, thread, f"{thread}-2", at=2, result="Five", call_id=first)
    fork(server, f"{thread}-2", f"{thread}-3", at=2, result="Nine", call_id=first)
    assert ["Five" in state(f"{thread}{end}", 2) for end in ("", "-2", "-3")] == [
        False,
        True,
        False,
    ]

    page.goto(f"{server.url}/threads/{thread}-3/steps/2")
    card = page.locator("section", has_text="State after this step")
    card.locator("summary", has_text="messages").click()
    expect(card).to_contain_text('"text": "Nine"')
    fits_every_screen(page, "forks-state")


def test_under_yes_a_fork_asks_and_the_mail_is_listed_once(page, server, model, mails, thread):
    server.ask(thread, model.task(thread, mail("First"), "Sent."))
    page.goto(f"{server.url}/threads/{thread}/steps/0")
    page.get_by_label("Your message").fill(model.task(f"{thread}!", mail("Second"), "Not again."))
    fits_every_screen(page, "forks-form")
    button(page, "Fork and run").click()
    expect(page.locator(".decision")).to_contain_text("a write to finance@example.com")
    fits_every_screen(page, "forks-question")
    button(page, "Do not repeat it").click()
    expect(page.locator(".prose")).to_have_text("Not again.")

    fork(server, thread, f"{thread}-same", at=1)
    page.goto(f"{server.url}/threads/{thread}-same")
    button(page, "Do not repeat it").click()
    expect(page.locator(".prose")).to_have_text("Sent.")
    page.goto(f"{page.url}/steps/0")
    expect(page.locator(".effects li")).to_have_count(1)
    [effect] = server.post(f"{thread}/forks", {})["effects"]
    assert (effect["arguments"]["body"], len(mails)) == ("First", 1)


def test_compare_adds_up_all_turns_follows_a_fork_and_lists_the_others(page, server, model, thread):
    task = model.task(f"Add up {thread}.", SUM, "Four.")
    server.ask(thread, task)
    server.ask(thread, "Thanks.")
    page.goto(f"{server.url}/threads/{thread}/compare")
    expect(page.locator("main")).to_contain_text("This thread has no forks.")

    slow = Pauses(Says(calls=[SUM]))
    model.task(task, slow, "It is four.")
    server.post(f"{thread}/forks", {"thread": f"{thread}-a", "at": 0})
    refresh(page)
    expect(page.locator("#shared-steps summary")).to_contain_text("the same 1 message")
    expect(page.locator(".sides section").first).to_contain_text("Working…")
    slow.go_on.set()
    server.at_rest(f"{thread}-a")
    refresh(page)
    expect(page.locator("#shared-steps summary")).to_contain_text("the same 3 messages")
    expect(page.locator(".totals")).to_contain_text(
        ["all: 2 model calls", "below: 1 model call", "all: 3 model calls", "below: 2 model calls"]
    )
    fork(server, thread, f"{thread}-b", at=2, result="5")
    page.goto(f"{server.url}/threads/{thread}-b/compare")
    fits_every_screen(page, "forks-compare")
    page.get_by_label("Related threads").get_by_role("link", name=f"{thread}-a").click()
    expect(page.locator(".sides h2 a")).to_have_text([f"{thread}-a", f"{thread}-b"])
    page.get_by_label("The thread to compare with").fill("mistyped")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("There is no thread “mistyped”.")


def test_the_trace_of_a_fork_leaves_out_the_idle_time(page, server, journal_path, model, thread):
    server.ask(thread, model.task(thread, SUM, "Four."))
    forked_at = time.time()
    fork(server, thread, f"{thread}-a", at=1)
    with closing(sqlite3.connect(journal_path, timeout=60)) as database, database:
        a_day_earlier = "UPDATE thinkact_spans SET ended = ended - 86400 WHERE ended < ?"
        database.execute(a_day_earlier, [forked_at])
    [run] = server.get(f"{thread}-a/trace")["items"]
    assert run["seconds"] < 3600 < run["idle_seconds"]
    page.goto(f"{server.url}/threads/{thread}-a/trace")
    expect(page.locator(".span-step")).to_have_count(2)
    expect(page.locator(".time", has_text=" h")).to_have_count(0)


def test_the_prompt_of_a_failed_call_opens(page, server, model, thread):
    task = model.task(f"Add up {thread}.", SUM, Fails(400, "Out of order."))
    assert server.ask(thread, task)["status"] == "failed"
    page.goto(f"{server.url}/threads/{thread}/trace")
    expect(page.locator(".span-step .name")).to_have_text(["step 1", "step 3 (no reply)"])
    fits_every_screen(page, "forks-trace")
    page.locator(".span-model.trouble a").click()
    expect(page.locator(".prompt")).to_contain_text(task)
    expect(page.locator("main")).to_contain_text("Out of order.")
    fits_every_screen(page, "forks-failed-prompt")

    server.ask(thread, "Never mind.")
    page.goto(f"{server.url}/threads/{thread}/steps/3")
    expect(page.locator(".prompt")).to_have_count(0)
    assert server.http.get(f"/threads/{thread}/prompts/0").status_code == 404


def test_a_thread_that_has_only_a_file(server, thread):
    upload = {"file": (f"{thread}.csv", b"a,b\n1,2\n")}
    server.http.post("/api/threads/files-only/files", files=upload).raise_for_status()
    for screen, status in (("trace", 200), ("compare", 200), ("steps/0", 404)):
        assert server.http.get(f"/threads/files-only/{screen}").status_code == status
    [found] = server.http.get("/api/threads", params={"q": f"{thread}.csv"}).json()["items"]
    assert (found["thread"], found["task"]) == ("files-only", f"{thread}.csv")
