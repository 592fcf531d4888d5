"""Checking the page in Chromium. Set SCREENSHOTS to a folder to keep a picture of each screen."""

import os
from pathlib import Path

from playwright.sync_api import expect

# A button can turn inert between Playwright's checks and its click, which the page then ignores.
# With this the click misses the button, and Playwright waits and clicks again.
_MISS_INERT_BUTTONS = """
const sheet = new CSSStyleSheet();
sheet.replaceSync("button[aria-disabled], [aria-busy] button:not(:focus) { pointer-events: none }");
document.adoptedStyleSheets = [sheet];
"""


def click_only_armed_buttons(page):
    page.add_init_script(_MISS_INERT_BUTTONS)
    return page


def open_signed_out(page, url):
    page.goto("about:blank")  # A page that finds its session gone reloads itself.
    page.context.clear_cookies()
    page.goto(url)


def fits_every_screen(page, name):
    page.wait_for_load_state()
    page.evaluate("scrollTo(0, 0)")
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(
                path=Path(folder) / f"{name}-{width}.png", full_page=True, caret="initial"
            )


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def when_armed(control):
    """A button that decides is inert for a moment after it has appeared or moved."""
    expect(control).to_be_enabled()
    return control


def centre_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def refresh(page):
    """Redraws the page and waits for that. It fails on a page that is about to navigate."""
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")
