"""A batch of waiting calls and a program's own calls, on the page and over each protocol."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, fits_every_screen, refresh
from tests.support.serving import Hosted, until
from tests.support.smtp import MailServer
from thinkact.server.security import MAX_BODY_BYTES
from thinkact.testing import call
from thinkact.tools.code.limits import MAX_CALLS
from thinkact.views.batch import Batch

PEOPLE = [f"p{number}@example.com" for number in range(6)]
REMIND = """
for row in run_sql(query="SELECT name, email, owes FROM clients ORDER BY email"):
    send_email(to=row["email"], subject="Reminder", body=f"{row['name']}, you owe {row['owes']}.")
"""


class StallingMailServer(MailServer):
    stalls_at = None
    """How many mails it has when it keeps the sender waiting for its confirmation."""

    async def handle_DATA(self, *arguments):
        self.seconds_to_confirm = 60 if len(self.mails) + 1 == self.stalls_at else 0
        return await super().handle_DATA(*arguments)

    @property
    def recipients(self):
        return [mail["To"] for mail in self.mails]


@pytest.fixture(scope="module")
def hosted(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE clients (name TEXT, email TEXT, owes INTEGER)")
        rows = [(f"<b>{'ABCDEF'[n]}</b>", to, 110 + n) for n, to in enumerate(PEOPLE)]
        database.executemany("INSERT INTO clients VALUES (?, ?, ?)", rows)
    with StallingMailServer() as smtp:
        flags = ["--data", folder / "shop.db", "--workdir", folder / "work", "--smtp", smtp.url]
        with Hosted("serve", *model.flags, *flags, "--code") as server:
            server.smtp, server.work = smtp, folder / "work"
            yield server


@pytest.fixture
def shop(hosted):
    hosted.smtp.mails.clear()
    hosted.smtp.stalls_at = None
    return hosted


def program(model, thread, code=REMIND):
    return model.task(f"Remind them ({thread[:6]}).", call("run_python", code=code), "Done.")


def row(page, text):
    return page.locator(".batch tbody", has_text=text)


def approve_all(server, thread):
    pending = server.at_rest(thread)["pending"]
    decisions = {waiting["call_id"]: {"type": "approve"} for waiting in pending}
    server.post(f"{thread}/decisions", {"decisions": decisions})


def test_a_batch_is_edited_approved_killed_halfway_and_sent_once(page, shop, model, thread):
    shop.ask(thread, program(model, thread))
    page.goto(f"{shop.url}/threads/{thread}")
    expect(page.locator(".program")).to_contain_text("for row in run_sql(")
    expect(page.locator(".batch thead th")).to_have_text(["All", "to", "body"])
    expect(page.locator(".batch .common")).to_contain_text("Reminder")
    expect(row(page, PEOPLE[0])).to_contain_text("<b>A</b>, you owe 110.")
    page.get_by_label("Row 2").uncheck()
    for address, field, text in ((PEOPLE[2], "subject", "Sorry"), (PEOPLE[4], "to", "nobody")):
        button(row(page, address), "Edit").click()
        row(page, address).get_by_role("textbox", name=field).fill(text)
    button(page, "Approve 5 calls").click()
    expect(row(page, PEOPLE[4])).to_contain_text("'nobody' is not a list of email addresses")
    fits_every_screen(page, "batch")
    assert len(shop.get(thread)["pending"]) == 6

    button(row(page, PEOPLE[4]), "Undo").click()
    shop.smtp.stalls_at = 3
    button(page, "Approve 5 calls").dblclick()
    until(lambda: len(shop.smtp.mails) == 3)
    shop.restart()
    expect(page.locator(".unknown_outcome")).to_contain_text(PEOPLE[3])
    expect(page.locator(".inner-calls summary")).to_contain_text("1 begun, 2 done")
    fits_every_screen(page, "batch-unknown")
    button(page, "It did").click()
    expect(page.locator(".prose")).to_have_text("Done.")
    assert shop.smtp.recipients == [PEOPLE[0], *PEOPLE[2:]]
    assert [mail["Subject"] for mail in shop.smtp.mails[:3]] == ["Reminder", "Sorry", "Reminder"]

    page.locator(".inner-calls summary", has_text="1 left out, 5 done").click()
    expect(page.locator(".inner-calls li", has_text=PEOPLE[1])).to_contain_text("left out")
    fits_every_screen(page, "program")
    page.get_by_role("link", name="Trace").click()
    expect(page.locator(".depth3.span-wait", has_text="approval")).to_have_count(6)


def test_parallel_calls_keep_ticks_and_edits_when_the_table_changes(page, shop, model, thread):
    (shop.work / "old.csv").write_text("An older report")
    (shop.work / "terms.txt").write_text("Pay soon.")
    mails = [call("send_email", to=to, subject="Hi", body="Hello.") for to in PEOPLE[:3]]
    calls = [
        call("send_email", to="x@example.com", subject="Hi", body="", attachments=["terms.txt"]),
        *mails,
        call("save_table", query="SELECT name FROM clients", filepath="old.csv"),
    ]
    pending = shop.ask(thread, model.task(f"Greet {', '.join(PEOPLE)}", calls, "Done."))["pending"]
    page.goto(f"{shop.url}/inbox")
    expect(row(page, "x@example.com").locator(".doubtful").first).to_contain_text("x@example.com")
    expect(row(page, "x@example.com").get_by_role("link")).to_have_text("terms.txt")
    expect(row(page, "save_table")).to_contain_text("This overwrites old.csv")
    page.get_by_label("Row 5").uncheck()
    page.get_by_label("Why are rows left out?").fill("Keep the old one")
    page.keyboard.press("Enter")
    button(row(page, PEOPLE[0]), "Edit").click()
    row(page, PEOPLE[0]).get_by_role("textbox", name="body").fill("Good day.")
    fits_every_screen(page, "batch-mixed")

    # Someone else decides on a row, and this page has not heard of it.
    page.route("**/inbox", lambda route: route.abort())
    refresh(page)  # A redraw that was under way is over now.
    shop.post(f"{thread}/decisions", {"decisions": {pending[2]["call_id"]: {"type": "reject"}}})
    shop.at_rest(thread)
    button(page, "Approve 4 calls").click()
    expect(page.locator(".batch .problem")).to_contain_text("this decided nothing")
    page.unroute("**/inbox")
    refresh(page)
    assert not shop.smtp.mails
    button(page, "Approve 3 calls").click()
    expect(page.locator(".batch .outcome")).to_contain_text("Done: 3. Rejected: 1.")
    assert "Keep the old one" in shop.at_rest(thread)["calls"][-1]["result"]
    assert shop.smtp.recipients == ["x@example.com", PEOPLE[0], PEOPLE[2]]
    assert shop.smtp.mails[1].get_content().strip() == "Good day."
    assert (shop.work / "old.csv").read_text() == "An older report"


def test_stop_ends_a_program_and_shows_what_it_sent(page, shop, model, thread):
    # It computes without end once the first mail has really been sent.
    code = f"if 'Sent' in str(send_email('{PEOPLE[0]}', 'Hi', 'One')):\n    while True: pass\n"
    shop.ask(thread, program(model, thread, code + f"send_email('{PEOPLE[1]}', 'Hi', 'Two')"))
    approve_all(shop, thread)
    until(lambda: PEOPLE[0] in shop.smtp.recipients)
    page.goto(f"{shop.url}/threads/{thread}")
    button(page, "Stop").click()
    expect(page.locator(".ended")).to_contain_text("You stopped this run.")
    expect(page.locator(".inner-calls li")).to_contain_text([PEOPLE[0]])
    fits_every_screen(page, "program-stopped")
    sent = shop.get(thread)["calls"][0]["calls"][0]
    assert (sent["arguments"]["to"], sent["status"]) == (PEOPLE[0], "success")
    shop.ask(thread, "Leave it.")
    assert "Its calls" in shop.http.get(f"/threads/{thread}").text
    assert shop.smtp.recipients == PEOPLE[:1]


def test_a_message_rejects_a_whole_batch(page, shop, model, thread):
    shop.ask(thread, program(model, thread))
    page.goto(f"{shop.url}/threads/{thread}")
    waiting = int(page.locator(".count").inner_text())
    page.get_by_label("Your message").fill("Leave it.")
    page.keyboard.press("Enter")
    expect(page.locator(".prose")).to_contain_text("You said: Leave it.")
    expect(page.locator(".count")).to_have_text([str(waiting - 6)] if waiting > 6 else [])
    assert not shop.smtp.mails


def test_what_a_program_saves_can_be_downloaded(shop, model, thread):
    code = "for n in 'ab': save_table(query=f'SELECT \\'{n}\\' AS v', filepath=f'{n}.csv')"
    first, _ = shop.ask(thread, program(model, thread, code))["pending"]
    shop.post(f"{thread}/decisions", {"decisions": {first["call_id"]: {"type": "approve"}}})
    shop.at_rest(thread)
    [early] = shop.get(f"{thread}/downloads")["files"]
    assert shop.http.get(early["url"]).text.split()[-1] == "a"
    assert early["url"].removeprefix("/api") in shop.http.get(f"/threads/{thread}").text
    approve_all(shop, thread)
    shop.at_rest(thread)
    files = shop.get(f"{thread}/downloads")["files"]
    assert [shop.http.get(file["url"]).text.split()[-1] for file in files] == ["a", "b"]
    assert files[1]["url"].removeprefix("/api") in shop.http.get(f"/threads/{thread}").text


def test_an_edit_that_names_a_missing_file_is_refused_at_once(shop, model, thread):
    first, second, *others = shop.ask(thread, program(model, thread))["pending"]
    changes = [(first, {"attachments": ["none.pdf"]}), (second, {"subject": "Sorry"})]
    decisions = {other["call_id"]: {"type": "approve"} for other in others} | {
        waiting["call_id"]: {"type": "edit", "arguments": waiting["arguments"] | change}
        for waiting, change in changes
    }
    refusal = shop.post(f"{thread}/decisions", {"decisions": decisions}, 422)
    assert refusal["call_id"] == first["call_id"]
    assert "no file 'none.pdf'" in refusal["detail"]
    assert (len(shop.get(thread)["pending"]), shop.smtp.mails) == (6, [])


def test_ag_ui_and_chat_completions_pause_for_a_batch(shop, model, thread):
    def run(run_id, **more):
        body = {"threadId": thread, "runId": run_id, "messages": [message], **more}
        last = shop.http.post("/ag-ui", json=body).text.strip().splitlines()[-1]
        return json.loads(last.removeprefix("data: "))["outcome"]

    message = {"id": "m", "role": "user", "content": program(model, thread)}
    first, *others = run("1")["interrupts"]
    answers = [{"interruptId": first["id"], "status": "cancelled"}]
    answers += [
        {"interruptId": other["id"], "status": "resolved", "payload": {"approved": True}}
        for other in others
    ]
    assert run("2", resume=answers) == {"type": "success"}
    assert shop.smtp.recipients == PEOPLE[1:]
    reply = shop.http.post("/v1/chat/completions", json={"messages": [message]}).json()
    assert reply["choices"][0]["message"]["content"].startswith("Paused: send_email (6 calls) ")


def test_the_decisions_on_the_largest_batch_fit_in_one_request(shop, model, thread):
    shop.ask(thread, program(model, thread))
    inbox = shop.http.get("/api/inbox").json()["items"]
    waiting = next(item for item in inbox if item["thread"] == thread)
    one = {waiting["question"]: {"type": "approve"}}
    assert MAX_CALLS * len(json.dumps(one)) < MAX_BODY_BYTES
    twice = {"decisions": one | {waiting["call_id"]: {"type": "reject"}}}
    assert shop.post(f"{thread}/decisions", twice, 422)["call_id"] == waiting["call_id"]


def test_values_that_only_python_takes_for_equal_get_a_column():
    arguments = [{"a": 1, "b": "x", "c": None}, {"a": True, "b": "x"}]
    batch = Batch.of([{"tool": "t", "arguments": given, "sources": []} for given in arguments])
    assert (batch.common, list(batch.columns)) == ({"b": "x"}, ["a", "c"])
