"""The page decides only calls that were in view, and says what became of them."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, centre_of, fits_every_screen, refresh, when_armed
from tests.support.serving import Hosted, until
from tests.support.smtp import MailServer
from thinkact.testing import call


@pytest.fixture(scope="module")
def hosted(model, tmp_path_factory):
    with MailServer() as smtp:
        flags = ["--smtp", smtp.url, "--workdir", tmp_path_factory.mktemp("work")]
        with Hosted("serve", *model.flags, *flags, "--allow-recipient", "@example.com") as server:
            server.smtp = smtp
            yield server


@pytest.fixture
def office(hosted):
    hosted.smtp.mails.clear()
    hosted.smtp.may_confirm.set()
    yield hosted
    for item in hosted.http.get("/api/threads").json()["items"]:
        hosted.at_rest(item["thread"])
        hosted.http.delete(f"/api/threads/{item['thread']}")


def mail(name, **more):
    return call("send_email", to=f"{name}@example.com", subject="Hi", body="Hello.", **more)


def ask(office, model, thread, *steps):
    return office.ask(thread, model.task(f"Write ({thread}).", *steps, "Finished."))["pending"]


def recipients(office):
    return [sent["To"].partition("@")[0] for sent in office.smtp.mails]


def card(page, name):
    return page.locator("form.card", has_text=f"{name}@example.com")


def test_no_click_or_key_in_the_inbox_reaches_the_next_card(plain_page, office, model):
    page = plain_page
    for name in ("d", "c", "b", "a"):
        ask(office, model, name, mail(name))
    page.set_viewport_size({"width": 1200, "height": 1400})
    page.goto(f"{office.url}/inbox")
    button(card(page, "d"), "Edit").click()
    card(page, "d").get_by_label("body").fill("My own words")
    next_place = card(page, "b").bounding_box()

    point = centre_of(when_armed(button(card(page, "a"), "Approve")))
    page.mouse.click(*point)
    expect(card(page, "a").locator(".outcome")).to_have_text("Done: Sent to a@example.com.")
    page.mouse.click(*point)
    ask(office, model, "new", mail("new"))
    refresh(page)
    assert card(page, "b").bounding_box() == next_place
    expect(page.locator(".source a").last).to_have_text("Write (new).")

    when_armed(button(card(page, "b"), "Approve")).focus()
    for _ in range(3):
        page.keyboard.down("Enter")
    expect(card(page, "b").locator(".outcome")).to_contain_text("Done:")
    page.keyboard.up("Enter")
    page.keyboard.press("Enter")
    button(card(page, "c"), "Reject").focus()
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.type("Not")
    [waiting] = office.get("new")["pending"]
    office.post("new/decisions", {"decisions": {waiting["call_id"]: {"type": "reject"}}})
    office.at_rest("new")
    refresh(page)
    page.keyboard.type(" yet")
    expect(card(page, "new").locator(".outcome")).to_have_text("Decided elsewhere. Rejected.")
    fits_every_screen(page, "settled")

    page.reload()
    expect(card(page, "c").get_by_label("Why?")).to_have_value("Not yet")
    expect(card(page, "d").get_by_label("body")).to_have_value("My own words")
    assert recipients(office) == ["a", "b"]
    assert [office.get(name)["status"] for name in "cd"] == ["paused"] * 2


def test_a_button_that_comes_under_the_pointer_is_inert(plain_page, office, model, thread):
    page = plain_page
    ask(office, model, thread, mail("a"), mail("b"))
    page.clock.install()
    page.goto(f"{office.url}/threads/{thread}")
    button(page, "Approve").dblclick()
    expect(page.locator(".decision")).to_contain_text("b@example.com")
    expect(page.locator(".settled")).to_have_count(0)
    approve = when_armed(button(page, "Approve"))
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    x, y = centre_of(approve)
    page.mouse.move(x, y + 40)
    page.locator(".decision").evaluate("(card) => (card.style.translate = '0 40px')")
    page.mouse.click(x, y + 40)
    for _ in range(3):  # Far slower than a double click.
        page.clock.run_for(900)
        page.mouse.click(x, y + 40)
    expect(page.locator("[aria-busy], .settled")).to_have_count(0)
    expect(page.locator("#ignored")).to_contain_text("Nothing was done")
    assert (recipients(office), office.get(thread)["status"]) == (["a"], "paused")
    page.clock.resume()
    approve.click()
    expect(page.locator("#ignored")).to_be_empty()
    expect(page.locator(".prose")).to_have_text("Finished.")
    assert recipients(office) == ["a", "b"]


def test_a_bad_edit_is_refused_and_a_failure_is_shown(page, office, model, thread):
    ask(office, model, thread, mail("a"))
    office.smtp.refused = {"gone@example.com"}
    page.goto(f"{office.url}/inbox")
    button(page, "Edit").click()
    for address, refusal in (("nobody", "not a list of"), ("a@other.example", "may go only to")):
        page.get_by_role("textbox", name="to", exact=True).fill(address)
        button(page, "Approve with these changes").click()
        expect(page.locator(".problem")).to_contain_text(refusal)
    page.get_by_role("textbox", name="to", exact=True).fill("gone@example.com")
    button(page, "Approve with these changes").click()
    expect(page.locator(".outcome")).to_contain_text("Failed, as edited:")
    expect(page.locator(".outcome")).to_contain_text("No such user")
    fits_every_screen(page, "failed")

    for tail in ("/steps/1", ""):
        page.goto(f"{office.url}/threads/{thread}{tail}")
        expect(page.locator(".action .body > .arguments")).to_contain_text("gone@example.com")
        expect(page.locator(".action .badge")).to_have_text("edited")
    expect(page.locator(".trouble .label")).to_have_text("Failed")
    fits_every_screen(page, "edited")
    assert not office.smtp.mails


def test_an_edit_and_its_focus_outlast_the_table(page, office, model, thread):
    first, *_ = ask(office, model, thread, [mail("a"), mail("b")])
    page.goto(f"{office.url}/inbox")
    button(page.locator("tbody").last, "Edit").click()
    page.get_by_role("textbox", name="body").fill("Good")
    office.post(f"{thread}/decisions", {"decisions": {first["call_id"]: {"type": "approve"}}})
    office.at_rest(thread)
    refresh(page)
    expect(page.locator(".batch")).to_have_count(0)
    page.keyboard.type(" day.")
    button(page, "Approve with these changes").click()
    expect(page.locator(".outcome")).to_contain_text("Done, as edited:")
    assert office.smtp.mails[1].get_content().strip() == "Good day."


def test_a_table_says_which_row_failed(page, office, model, thread):
    ask(office, model, thread, [mail("a"), mail("gone"), mail("c")])
    office.smtp.refused = {"gone@example.com"}
    page.goto(f"{office.url}/inbox")
    page.get_by_label("Row 3").uncheck()
    button(page, "Approve 2 calls").click()
    expect(page.locator(".outcome")).to_contain_text("Done: 1. Failed: 1. Rejected: 1. Row 2. Fail")
    fits_every_screen(page, "settled-table")


def test_a_stop_during_a_send_does_not_hide_the_mail(page, office, model, thread):
    ask(office, model, thread, mail("a"))
    page.goto(f"{office.url}/threads/{thread}")
    office.smtp.may_confirm.clear()
    button(page, "Approve").click()
    until(lambda: office.smtp.mails)
    button(page, "Stop").click()
    expect(page.locator(".decision")).to_contain_text("Did send_email take effect?")
    office.smtp.may_confirm.set()
    expect(page.locator(".ended")).to_contain_text("1 call of send_email took effect all the same")
    expect(page.locator(".action .badge")).to_have_text("done")
    expect(page.locator(".decision, .settled")).to_have_count(0)
    assert [made["status"] for made in office.get(thread)["calls"]] == ["success"]
    fits_every_screen(page, "stopped-sent")


def test_a_repeat_that_is_declined_is_not_shown_as_sent_again(page, office, model, thread):
    [waiting] = ask(office, model, thread, mail("a"))
    office.post(f"{thread}/decisions", {"decisions": {waiting["call_id"]: {"type": "approve"}}})
    office.at_rest(thread)
    office.post(f"{thread}/forks", {"at": 0})
    page.goto(f"{office.url}/inbox")
    button(page, "Do not repeat it").click()
    expect(page.locator(".outcome")).to_have_text("Not repeated.")
    assert recipients(office) == ["a"]
