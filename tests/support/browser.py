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
PLOTTED = """(plot, kind) => [...plot.querySelectorAll(`g.role-mark.mark-${kind} > *`)]
    .map(element => element.__data__)
    .filter(item => item.opacity !== 0)
    .map(item => {
        const scales = item.mark.group.context.scales;
        const read = (name, pixels) => (scales[`child_${name}`] ?? scales[name]).value.invert?.(pixels);
        return {datum: item.datum, x: read("x", item.x), x2: read("x", item.x2 ?? item.x), y: read("y", item.y)};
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


def wait_for_charts(page):
    """All that are not hidden, however far down."""
    page.wait_for_function(ALL_DRAWN)


def plotted(page, chart, kind):
    """The marks of one kind that can be seen: each one's data, and the values that its place stands for."""
    wait_for_charts(page)
    return page.locator(f'[data-chart="{chart}"] .plot').last.evaluate(PLOTTED, kind)


def texts(page, chart):
    wait_for_charts(page)
    return page.locator(f'[data-chart="{chart}"]').last.locator("svg text").all_text_contents()
