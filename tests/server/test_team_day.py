"""Two users and an approver work in browsers, on two servers and a worker that get killed."""

import json
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, click_only_armed_buttons, fits_every_screen
from tests.support.command import run_command
from tests.support.serving import Hosted, together, until
from tests.support.team import KEYS
from thinkact.testing import call

SALES = Path(__file__).parents[2] / "examples" / "sales.xlsx"
FACT = "Revenue means net of returns."
QUERY = "SELECT Region, round(sum(Sales)) AS Sales FROM sales GROUP BY 1 ORDER BY 2 DESC"
POLICY = b"# Refunds\n\nA refund is paid within 14 days of the return.\n"


@pytest.fixture
def office(browser, model, smtp, postgres_url, tmp_path):
    flags = [*model.flags, "--smtp", smtp.url, "--journal", postgres_url]
    flags += ["--workdir", tmp_path / "{user}", "--memory"]
    serve = ["serve", "--no-worker", "--approver", "boss", *flags]
    processes = Hosted(*serve, keys=KEYS), Hosted(*serve, keys=KEYS), Hosted("worker", *flags)
    faults = []

    def sign_in(user, url):
        context = stack.enter_context(browser.new_context(reduced_motion="reduce"))
        page = click_only_armed_buttons(context.new_page())
        page.on("pageerror", faults.append)
        page.goto(url)
        page.get_by_label("Your API key").fill(f"key-{user}")
        button(page, "Sign in").click()
        page.wait_for_url(url)
        return page

    with together(*processes) as (one, two, worker), ExitStack() as stack:
        yield SimpleNamespace(
            one=one,
            two=two,
            worker=worker,
            ann=sign_in("ann", f"{one.url}/"),
            bob=sign_in("bob", f"{two.url}/"),
            boss=sign_in("boss", f"{two.url}/inbox"),
            model=model,
            smtp=smtp,
            journal=postgres_url,
            folder=tmp_path,
        )
    assert not faults


def mail(to, subject, body, **more):
    return call("send_email", to=to, subject=subject, body=body, **more)


def shown(page, text, selector="main"):
    found = page.locator(selector, has_text=text)

    def is_there():
        with suppress(AssertionError):
            expect(found.first).to_be_attached(timeout=900)
            return True
        # On this event the page redraws sooner than by itself. A script would fail if it left.
        page.locator("html").dispatch_event("visibilitychange")
        return False

    until(is_there)
    return found


def waiting(page, text):
    return shown(page, text, ".decision")


def say(page, text):
    page.locator(".composer textarea").fill(text)
    page.keyboard.press("Enter")
    shown(page, text, "#steps")
    page.wait_for_load_state()


def upload(page, file):
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator(".upload")).to_be_visible()


def thread_of(page):
    return page.url.split("/")[4]


def test_nothing_is_lost_repeated_or_seen_by_the_wrong_person(office):
    report = ann_mails_a_report(office)
    refund = bob_is_rejected_cancels_and_loses_the_worker(office)
    fork = ann_forks_the_report(office, report)
    nobody_reaches_anothers_work(office, report, refund)

    sent = [(mail["To"], mail.get_body().get_content().strip()) for mail in office.smtp.mails]
    assert sent == [("eva@example.com", "See the chart."), ("max@example.com", "In 14 days.")]
    audit = run_command("audit", "--journal", office.journal, "--format", "json").json
    columns = "user", "thread", "tool", "outcome", "approver", "attempts"
    assert [tuple(row[name] for name in columns) for row in audit] == [
        ("ann", report, "remember", "succeeded", "boss", 1),
        ("ann", report, "save_chart", "succeeded", "boss", 1),
        ("ann", report, "send_email", "succeeded", "boss", 1),
        ("bob", refund, "send_email", "rejected", "boss", 0),
        ("bob", refund, "send_email", "withdrawn", None, 0),
        ("bob", refund, "send_email", "succeeded", "boss", 1),
        ("ann", fork, "send_email", "rejected", "boss", 0),
    ]


def ann_mails_a_report(office):
    ann, boss, task = office.ann, office.boss, office.model.task
    upload(ann, SALES)
    fits_every_screen(ann, "day-upload")
    say(ann, task(f"Remember: {FACT}", call("remember", text=FACT), "Noted."))
    button(waiting(boss, FACT), "Approve").click()
    shown(ann, "Noted.")

    request = task(
        "Chart the sales by region, and mail that to eve@example.com.",
        call("run_sql", query=QUERY),
        call("save_chart", query=QUERY, kind="bar", filepath="regions.png"),
        mail("eve@example.com", "Sales", "See the chart.", attachments=["regions.png"]),
        "The report is done.",
    )
    ann.get_by_label("Your message").fill(request)
    office.one.kill()
    button(ann, "Send").click()
    expect(ann.locator(".composer .problem")).to_contain_text("cannot be reached")
    fits_every_screen(ann, "day-offline")
    office.one.restart()
    ann.reload()
    button(ann, "Send").click()
    button(waiting(boss, "save_chart"), "Approve").click()
    assert FACT in json.dumps(office.model.requests[-1]["messages"][0])

    card = waiting(boss, "eve@example.com")
    shown(ann, "send_email", ".decision")
    expect(button(ann, "Approve")).to_have_count(0)
    fits_every_screen(ann, "day-chat-waiting")
    fits_every_screen(boss, "day-inbox")
    with boss.expect_download() as opened:
        card.get_by_role("link", name="regions.png").click()
    chart = Path(opened.value.path()).read_bytes()
    link = office.two.url + card.get_by_role("link").get_attribute("href")
    assert office.bob.request.get(link).status == 403

    button(card, "Edit").click()
    card.get_by_role("textbox", name="to", exact=True).fill("eva@example.com")
    office.two.restart()
    boss.reload()
    expect(card.locator(".sources li:visible", has_text="your edit")).to_have_text("to your edit")
    expect(card.locator(".sources").get_by_text("eve@example.com")).to_be_hidden()
    fits_every_screen(boss, "day-inbox-edit")
    button(card, "Approve with these changes").click()
    shown(boss, "Done, as edited")
    fits_every_screen(boss, "day-inbox-edited")
    shown(ann, "The report is done.")
    expect(ann.locator("#steps .user", has_text=request)).to_have_count(1)
    fits_every_screen(ann, "day-chat-done")
    [attached] = office.smtp.mails[0].iter_attachments()
    assert attached.get_content() == chart
    return thread_of(ann)


def bob_is_rejected_cancels_and_loses_the_worker(office):
    bob, boss, task = office.bob, office.boss, office.model.task
    boss.reload()
    upload(bob, {"name": "policy.md", "mimeType": "text/markdown", "buffer": POLICY})
    to_all = mail("all@example.com", "Refunds", "Within 30 days.")
    say(bob, task("Announce our terms.", call("search", query="refund"), to_all, "Not announced."))
    card = waiting(boss, "all@example.com")
    button(card, "Reject").click()
    card.get_by_label("Why?").fill("It is 14 days.")
    fits_every_screen(boss, "day-inbox-reject")
    button(card, "Reject this call").click()
    shown(bob, "Not announced.")
    prompt = json.dumps(office.model.requests[-1])
    assert "paid within 14 days" in prompt
    assert "It is 14 days." in prompt
    assert FACT not in prompt
    assert "Region" not in prompt

    say(bob, task("Tell mia@example.com.", mail("mia@example.com", "Refund", "Soon.")))
    waiting(boss, "mia@example.com")
    waiting(bob, "mia@example.com")
    button(bob, "Cancel the run").click()
    shown(bob, "You stopped this run.")
    assert shown(boss, "Withdrawn.", "[data-group]").locator(".request").all_inner_texts() == [
        "Tell mia@example.com."
    ]
    fits_every_screen(bob, "day-chat-cancelled")

    say(
        bob,
        task("Tell max@example.com.", mail("max@example.com", "Refund", "In 14 days."), "Told."),
    )
    office.smtp.seconds_to_confirm = 600
    button(waiting(boss, "max@example.com"), "Approve").click()
    until(lambda: len(office.smtp.mails) == 2)
    office.worker.restart()
    office.smtp.seconds_to_confirm = 0
    card = waiting(boss, "Did send_email take effect?")
    waiting(bob, "Did send_email take effect?")
    fits_every_screen(bob, "day-chat-unknown")
    fits_every_screen(boss, "day-inbox-unknown")
    button(card, "It did").click()
    shown(bob, "Told.")
    fits_every_screen(bob, "day-chat-settled")
    return thread_of(bob)


def ann_forks_the_report(office, report):
    ann, boss = office.ann, office.boss
    boss.reload()
    ann.goto(f"{office.two.url}/threads/{report}/steps/9")
    arguments = ann.get_by_label("The arguments of send_email")
    arguments.fill(arguments.input_value().replace("eve@", "eva@").replace("See", "Here is"))
    fits_every_screen(ann, "day-step")
    button(ann, "Fork and run").dblclick()
    card = waiting(boss, "may repeat an earlier write")
    fits_every_screen(boss, "day-inbox-repeat")
    button(card, "Do not repeat it").click()
    shown(ann, "forked from")
    shown(ann, "The report is done.")
    for tab, text in (("Trace", "Context growth"), ("Compare", "Both begin with the same")):
        ann.get_by_role("link", name=tab, exact=True).click()
        expect(ann.locator("main")).to_contain_text(text)
        fits_every_screen(ann, f"day-{tab.lower()}")
    return thread_of(ann)


def nobody_reaches_anothers_work(office, report, refund):
    ann, bob, boss, url = office.ann, office.bob, office.boss, office.one.url
    for page, words, threads, memories in ((ann, "region", 2, 1), (bob, "refund", 1, 0)):
        page.goto(f"{url}/memories")
        expect(page.locator("#memories form")).to_have_count(memories)
        fits_every_screen(page, f"day-memories-{memories}")
        page.goto(f"{url}/?q={words}")
        expect(page.locator("#list a")).to_have_count(threads)
    fits_every_screen(ann, "day-search")
    bob.goto(f"{url}/?q=region")
    expect(bob.locator("#list")).to_contain_text("No thread matches.")

    files = ann.request.get(f"{url}/api/threads/{report}/downloads").json()
    tails = "", "/trace", "/steps/1", "/files"
    for owner, other, thread in ((ann, bob, report), (bob, ann, refund)):
        paths = [f"{api}/threads/{thread}{tail}" for api in ("", "/api") for tail in tails]
        paths += [files["files"][0]["url"]] if owner is ann else []
        for path in paths:
            statuses = [page.request.get(url + path).status for page in (owner, other, boss)]
            assert statuses == [200, 404, 404], path
    bob.goto(f"{url}/threads/{refund}/compare?other={report}")
    expect(bob.locator("main")).to_contain_text("There is no thread")
    bob.goto(f"{url}/threads/{report}")
    fits_every_screen(bob, "day-not-found")
