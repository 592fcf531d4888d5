"""On the page nothing typed is lost or sent twice, and what it says is meant for a person."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest
from langchain_core.messages import ToolMessage
from playwright.sync_api import expect

from tests.support.browser import button, fits_every_screen, open_signed_out, refresh
from tests.support.provider import Hangs
from tests.support.serving import Hosted, until
from thinkact.runs.result import Result
from thinkact.testing import call
from thinkact.views.render import render, transcript
from thinkact.views.wording import STOP_REASONS, for_page

LONG_NAME = "a.rather.long.name." * 4 + "@example.com"
KEY = {"Authorization": "Bearer key-1"}


@pytest.fixture(scope="module")
def team(model, tmp_path_factory):
    keys = f"{LONG_NAME}:key-1,other:key-2"
    flags = ["--max-steps", 2, "--memory", "--approver", "other"]
    flags += ["--outbox", tmp_path_factory.mktemp("outbox")]
    with Hosted("serve", *model.flags, *flags, keys=keys) as server:
        server.http.headers.update(KEY)
        yield server


def sign_in(page, key="key-1"):
    page.get_by_label("Your API key").fill(key)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()
    page.wait_for_load_state()


def open_page(page, team, path):
    page.goto(team.url + path)
    sign_in(page)


def said(team, thread):
    team.at_rest(thread)
    return [m["text"] for m in team.get(f"{thread}/history")["items"] if m["role"] == "user"]


def lose_the_response(route):
    route.fetch()
    route.abort()


def test_a_retry_or_a_double_click_makes_one_thread_and_one_fork(page, team, thread):
    def found():
        return team.http.get("/api/threads", params={"q": thread}).json()["items"]

    open_page(page, team, "/")
    page.get_by_label("A new task").fill(thread)
    page.route("**/api/threads", lose_the_response, times=1)
    button(page, "Start").click()
    expect(page.locator(".composer .problem")).to_contain_text("cannot be reached")
    page.reload()
    expect(page.get_by_label("A new task")).to_have_value(thread)
    button(page, "Start").dblclick()
    expect(page.locator(".prose")).to_contain_text(thread)
    [started] = found()
    page.go_back()
    expect(page.get_by_label("A new task")).to_have_value("")

    page.goto(f"{team.url}/threads/{started['thread']}/steps/0")
    page.get_by_label("Your message").fill(f"{thread} again")
    page.reload()
    # The second press comes after the answer to the first, while the next page loads.
    page.evaluate("""navigation.addEventListener("navigate", () => setTimeout(() => {
        document.querySelector("[data-action=fork]").requestSubmit();
    }), { once: true })""")
    button(page, "Fork and run").dblclick()
    expect(page.locator(".prose")).to_contain_text(f"{thread} again")
    assert len(found()) == 2


def test_typed_and_queued_text_is_kept(page, team, model, thread):
    hang = Hangs()
    team.post(f"{thread}/runs", {"message": model.task(f"Wait ({thread}).", hang)})
    assert hang.reached.wait(60)
    open_page(page, team, f"/threads/{thread}")
    box, held = page.get_by_label("Your message"), []
    page.route("**/runs", lambda route: held.append(route), times=1)
    box.fill("First.")
    button(page, "Send").dblclick()
    until(lambda: page.title() and held)
    box.press_sequentially("Second.")
    held[0].continue_()
    expect(box).to_have_value("Second.")
    expect(page.locator("#standing")).to_contain_text("First.")
    assert team.get(thread)["queued"] == ["First."]
    button(page, "Stop").click()
    expect(page.locator(".ended")).to_contain_text("You stopped this run.")
    expect(box).to_have_value("First.\n\nSecond.")

    page.get_by_role("link", name="Threads").click()
    page.wait_for_url(f"{team.url}/")
    expect(page.get_by_label("A new task")).to_have_value("")
    page.go_back()
    open_signed_out(page, page.url)
    sign_in(page)
    expect(box).to_have_value("First.\n\nSecond.")
    assert said(team, thread) == [f"Wait ({thread})."]

    page.goto(team.url)
    page.get_by_label("A new task").fill("Private")
    open_signed_out(page, page.url)
    sign_in(page, "key-2")
    expect(page.get_by_label("A new task")).to_have_value("")
    page.goto(f"{team.url}/login")
    sign_in(page)
    expect(page.get_by_label("A new task")).to_have_value("Private")
    button(page, "Sign out").click()
    expect(page.get_by_label("Your API key")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_seven_visible_tabs_on_a_running_thread_all_work(page, team, model, thread):
    hang = Hangs()
    team.post(f"{thread}/runs", {"message": model.task(f"Wait ({thread}).", hang)})
    open_page(page, team, f"/threads/{thread}")
    for _ in range(6):
        with page.context.expect_event("request", lambda sent: "/events" in sent.url):
            page.evaluate("void open(location.href)")
    refresh(page)
    button(page, "Stop").click()
    for tab in page.context.pages:
        expect(tab.locator(".ended")).to_contain_text("You stopped this run.")


def test_a_link_outlasts_signing_in_and_a_limit_is_named(page, team, model, thread):
    sums = [call("calculate", expression=f"{n} + 1") for n in range(2)]
    name = f"{thread}?é %41"
    team.ask(quote(name), model.task(thread, *sums, "So far: 2."))
    link = f"/threads/{quote(name)}?last=50&note=a%26b"
    open_page(page, team, link)
    assert page.url == team.url + link
    expect(page.locator(".stop-reason")).to_have_text([STOP_REASONS["model_calls"]])
    fits_every_screen(page, "limit")
    page.set_viewport_size({"width": 360, "height": 800})
    expect(page.locator(".bar nav a")).to_contain_text(["Threads", "Inbox", "Memories"])
    for control in page.locator(".bar :is(a, button)").all():
        box = control.bounding_box()
        assert 0 <= box["x"] <= 360 - box["width"]


def test_an_approver_sees_an_outcome_and_no_more(page, team, model, thread):
    mail = call("send_email", to="a@example.com", subject="Hi", body="Hello.")
    team.ask(thread, model.task(thread, [call("calculate", expression="6 * 7"), mail], "Sent."))
    page.goto(f"{team.url}/inbox")
    sign_in(page, "key-2")
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_have_text("Done.")

    ids = [made["call_id"] for made in team.at_rest(thread)["calls"]]
    url, body = f"/threads/{thread}/outcomes", {"calls": ids}
    approver = {"Authorization": "Bearer key-2"}
    seen = team.http.post(url, params={"owner": LONG_NAME}, json=body, headers=approver).json()
    assert [(one["state"], one["text"]) for one in seen.values()] == [("unseen", ""), ("done", "")]
    assert team.http.post(url, params={"owner": "other"}, json=body).status_code == 403


@pytest.mark.parametrize(
    "to",
    [
        "//other.example",
        "/\\other.example",
        "/\t/other.example",
        "https://other.example",
        "/logout",
    ],
)
def test_signing_in_leads_to_no_other_site(team, to):
    reply = team.http.post("/login", params={"to": to}, data={"key": "key-1"})
    assert reply.headers["location"] == "/"


def test_an_error_is_worded_for_its_reader(page, team, thread):
    team.ask(thread, "Hello.")
    body = {"at": 0, "arguments": [1]}
    assert "body.arguments" in team.post(f"{thread}/forks", body, 422)["detail"]
    plain = team.post(f"{thread}/forks", body, 422, headers={"Thinkact-Page": "1"})["detail"]
    assert plain.startswith("The arguments must be a JSON object")
    open_page(page, team, "/")
    page.goto(f"{team.url}/?cursor=cut")
    expect(page.locator("main")).to_contain_text("This address is not valid.")


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("KeyError: 'a' (set THINKACT_DEBUG=1 for the traceback)", "KeyError: 'a'"),
        ("A step takes one edit. Give one of --message and --result.", "A step takes one edit."),
        ("There is no thread 'a'. See: thinkact threads", "There is no thread 'a'."),
        ("It is a guess; if it looks wrong, give --encoding", "It is a guess."),
        ("--call says which call to edit.", "That cannot be done here."),
        ("It costs 5 -- or more. Try again.", "It costs 5 -- or more. Try again."),
    ],
)
def test_advice_for_a_terminal_is_dropped(error, shown):
    assert for_page(error) == shown


def test_a_tools_error_loses_only_advice_on_our_own_settings():
    error = "git: unknown option --frobnicate. Check --smtp and THINKACT_SMTP_PASSWORD."
    assert for_page(error, is_from_tool=True) == "git: unknown option --frobnicate."


def test_a_note_on_the_data_is_shown_once_and_without_flags():
    note = "Note: read as cp1251, a guess; if its letters look wrong, give --encoding."
    artifact = {"kind": "thinkact.table", "columns": ["a"], "rows": [], "notes": [note]}
    result = ToolMessage(f"No rows.\n{note}", tool_call_id="a", name="run_sql", artifact=artifact)
    values = {"runs": [], "prompts": [], "style": "", "style_hash": "", "thread": "t"}
    html = render("export", messages=transcript([result]), result=Result("t", "new"), **values)
    assert (html.count("read as cp1251, a guess."), html.count("encoding")) == (1, 0)


def test_every_documented_stop_reason_has_words():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    table = manual.partition("| `answered` |")[2].partition("\n\n")[0]
    reasons = {
        name for row in table.splitlines()[1:] for name in re.findall(r"`(\w+)`", row.split("|")[1])
    }
    assert reasons == STOP_REASONS.keys() - {"cancelled"}
