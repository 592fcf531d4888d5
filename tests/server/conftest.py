import asyncio
import os
import shutil
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import click_only_armed_buttons
from tests.support.serving import Hosted, Scripts
from tests.support.smtp import MailServer

CLIENTS = Path(__file__).parents[2] / "examples" / "clients.csv"
# The first has no windows of its own, and opens a page in a third of the time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_WITHOUT_GPU = ["--disable-gpu", "--disable-software-rasterizer"]


@pytest.fixture(scope="session")
def model():
    with Scripts() as scripts:
        yield scripts


@pytest.fixture(scope="session")
def mail_server():
    with MailServer() as server:
        yield server


@pytest.fixture
def mails(mail_server):
    mail_server.mails.clear()
    mail_server.drops_link_after_data = False
    return mail_server.mails


@pytest.fixture(scope="session")
def mail_flags(model, mail_server):
    return [*model.flags, "--smtp", mail_server.url]


@pytest.fixture(scope="session")
def agent_flags(mail_flags):
    """With data, whose loading doubles the time that a server takes to start."""
    return [*mail_flags, "--data", CLIENTS]


@pytest.fixture(scope="session")
def server(agent_flags):
    with Hosted("serve", *agent_flags) as hosted:
        yield hosted


@pytest.fixture(scope="session")
def shared_server(mail_flags):
    with Hosted("serve", *mail_flags, "--max-runs", 2, keys="one:key-1,One:key-2") as hosted:
        yield hosted


@pytest.fixture
def thread():
    return uuid.uuid4().hex


@pytest.fixture(scope="session")
def chromium():
    """The browser, and the event loop that Playwright runs in this thread."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_WITHOUT_GPU)
        loop = asyncio.get_running_loop()
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def browser(chromium):
    """Playwright's loop counts as running only meanwhile, or no test could call `asyncio.run`."""
    browser, loop = chromium
    asyncio._set_running_loop(loop)
    yield browser
    asyncio._set_running_loop(None)


@pytest.fixture
def plain_page(browser):
    """Fails on a script's error, a breach of the content policy, or a request that goes afar."""
    faults = []
    # An animation would have the page drawn 60 times a second for as long as a run lasts.
    options = {"viewport": {"width": 1200, "height": 800}, "reduced_motion": "reduce"}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request",
            lambda r: r.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(r),
        )
        yield page
    assert not faults


@pytest.fixture
def page(plain_page):
    return click_only_armed_buttons(plain_page)
