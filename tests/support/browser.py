"""Chromium, kept off the network, for tests of the page."""

import os
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import find

# Chromium contacts outside addresses unasked, so it gets these flags and none of Playwright's own.
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-sync",
    "--disable-component-update",
    "--remote-debugging-pipe",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
ALL_DRAWN = """() => [...document.querySelectorAll(".plot")].every(plot => {
    draw(plot);
    return !plot.clientWidth || plot.view?.signal("room") === plot.clientWidth;
})"""


@contextmanager
def chromium(profile):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            profile,
            executable_path=find("chromium"),
            ignore_default_args=True,
            args=[*FLAGS, f"--user-data-dir={profile}", "about:blank"],
            timeout=120_000,
        )
        browser.set_default_timeout(120_000)
        yield browser
        browser.close()
