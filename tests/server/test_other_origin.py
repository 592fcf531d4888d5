"""A front end on another origin, in a real browser, against an own agent that is killed midway."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.in_process import Served, calling
from tests.server.own_agent import agent
from tests.support.browser import button, fits_every_screen
from tests.support.serving import Hosted
from thinkact import open_journal
from thinkact.errors import SetupError
from thinkact.server.cors import checked_origin

KEY = {"Authorization": "Bearer key-1"}
FETCH = """async ([url, options]) => {
  const reply = await fetch(url, options).catch(() => null);
  return reply && [reply.status, await reply.text()];
}"""


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    """An allowed one, and another."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    sites = [ThreadingHTTPServer(("127.0.0.1", 0), handler) for _ in range(2)]
    for site in sites:
        threading.Thread(target=site.serve_forever, daemon=True).start()
    yield [f"http://127.0.0.1:{site.server_port}" for site in sites]
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture(scope="module")
def own(origins):
    spec = f"{Path(__file__).with_name('own_agent.py')}:agent"
    with Hosted("serve", "--agent", spec, "--allow-origin", origins[0], keys="one:key-1") as hosted:
        yield hosted


def sign_in(page, server):
    page.goto(f"{server.url}/login")
    page.locator("input[type=password]").fill("key-1")
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()


def test_only_an_allowed_origin_reads_the_api_and_only_with_a_key(own, origins, page):
    def fetch(path, **options):
        return page.evaluate(FETCH, [own.url + path, options])

    sign_in(page, own)
    page.goto(origins[0])
    headers = KEY | {"Content-Type": "application/json", "Idempotency-Key": "1", "Mcp-Method": "x"}
    start = {"method": "POST", "headers": headers, "body": '{"message": "Hi."}'}
    assert fetch("/api/threads/far/runs", **start)[0] == 202
    assert "You said" in fetch("/api/threads/far/events", headers=KEY | {"Last-Event-ID": "1"})[1]
    assert fetch("/api/threads/none", method="DELETE", headers=KEY)[0] == 404
    assert fetch("/api/threads")[0] == 401
    assert fetch("/api/threads", credentials="include") is None
    assert fetch("/inbox", headers=KEY) is None
    with page.expect_response(lambda reply: reply.url.endswith("/cancel")) as forged:
        fetch("/api/threads/far/cancel", method="POST", credentials="include", mode="no-cors")
    assert forged.value.status == 401
    page.goto(origins[1])
    assert fetch("/api/threads", headers=KEY) is None


def test_a_server_without_keys(origins, tmp_path):
    with open_journal(tmp_path / "journal.db") as journal:
        server = Served(agent, journal)
        server.app.state.allowed_origins = origins[:1]
        for origin, path, status, is_readable in (
            (origins[0], "/api/threads", 200, True),
            (origins[0], "/", 403, False),
            (origins[1], "/api/threads", 403, False),
        ):
            reply = server.http.get(path, headers={"Origin": origin})
            assert reply.status_code == status
            assert ("access-control-allow-origin" in reply.headers) == is_readable
        refused = server.http.post(
            "/api/x", content=bytes(2_000_000), headers={"Origin": origins[0]}
        )
        assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (
            413,
            origins[0],
        )


def test_an_origin_is_checked():
    assert checked_origin("HTTPS://App.example.com:443/") == "https://app.example.com"
    assert checked_origin("http://[::1]:5173") == "http://[::1]:5173"
    for given in ("*", "null", "example.com", "https://*.example.com", "https://example.com/app"):
        with pytest.raises(SetupError, match="without a path or a wildcard"):
            checked_origin(given)


def test_the_cards_of_interrupts_outlast_a_kill(own, page):
    task = calling(("pay", {"amount": 5}), "wipe", "book")
    own.post("cards/runs", {"message": task, "context": {"shop": "north"}}, headers=KEY)
    own.at_rest("cards", headers=KEY)
    sign_in(page, own)
    page.goto(f"{own.url}/threads/cards")
    wipe = page.locator(".decision", has_text="For good.")
    expect(button(wipe, "Approve")).to_have_count(0)
    fits_every_screen(page, "own-review")
    button(wipe, "Reject").click()
    button(wipe, "Reject this call").click()
    expect(wipe).to_have_count(0)
    own.at_rest("cards", headers=KEY)
    own.restart()

    page.reload()
    button(page, "Answer instead").click()
    page.get_by_label("The tool is not run").fill("Paid in cash.")
    button(page, "Send this result").click()
    expect(page.locator(".decision.interrupt")).to_contain_text("<b>Seats?</b>")
    expect(page.locator("#steps")).to_contain_text("A reviewer answered in place of pay")
    expect(page.locator("main")).to_contain_text("No model call was recorded.")
    page.get_by_label("Your answer").fill("two")
    button(page, "Send as JSON").click()
    expect(page.locator(".interrupt .problem")).to_contain_text("not valid JSON")
    fits_every_screen(page, "own-interrupt")
    page.get_by_label("Your answer").fill("[2]")
    button(page, "Send as JSON").click()
    expect(page.locator("#steps")).to_contain_text("| [2] for one at north")
    assert own.at_rest("cards", headers=KEY)["answer"].startswith("Paid in cash. | User rejected")

    own.ask("cards", calling(("Verdict", {"score": 7})), headers=KEY)
    page.reload()
    expect(page.locator("#standing .arguments")).to_contain_text("score")
    fits_every_screen(page, "own-structured")
