"""The machine's own browsers, for tests and benchmarks."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
)
DRAWN = "main[aria-busy=false]"


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def running_chromium() -> Iterator[Browser]:
    path = find_chromium()
    if path is None:
        raise FileNotFoundError("Chromium is not installed: `chromium` was not found on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu"]) as browser,
    ):
        yield browser


@contextmanager
def running_firefox() -> Iterator[Browser]:
    """Through WebDriver BiDi, which needs no build of Playwright's own."""
    path = shutil.which("firefox") or shutil.which("firefox-esr")
    if path is None:
        raise FileNotFoundError("Firefox is not installed: `firefox` was not found on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(channel="moz-firefox", executable_path=path) as browser,
    ):
        yield browser
