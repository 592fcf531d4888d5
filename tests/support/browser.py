"""Checking the page in Chromium. Set PAGE_SHOTS to a folder to keep a picture of each screen."""

import os
from pathlib import Path


def fits_every_screen(page, name):
    page.evaluate("scrollTo(0, 0)")
    for width, scheme in ((360, "dark"), (1200, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("PAGE_SHOTS"):
            page.screenshot(
                path=Path(folder) / f"{name}-{width}.png", full_page=True, caret="initial"
            )


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
