"""One browser tab on the page."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page

from benchmarks.browsers import DRAWN
from tests.api.support import api_key

PATIENCE_MS = 60_000
RED_MARKER = ".point[style*='fill: rgb(224, 48, 43)']"
SITES = re.compile(r"/sites(\?.*)?$")
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


class Visit:
    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url, self.main = page, url, page.locator("main")
        self.requested, self.faults = [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: self.requested.append(request.url))
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("console", self._note)

    def with_key(self, key: str) -> "Visit":
        self.page.add_init_script(
            f"location.host && sessionStorage.setItem('gridhelm-key', '{api_key(key)}')"
        )
        return self

    def go(self, address: str = "") -> None:
        """Returns once that view is drawn."""
        self.page.evaluate("document.querySelector('main')?.removeAttribute('aria-busy')")
        if self.page.url.startswith(self.url):
            self.page.evaluate("address => (location.hash = address)", f"/{address}")
        else:
            self.page.goto(f"{self.url}/#/{address}")
        self.settle()

    def settle(self) -> None:
        self.page.wait_for_selector(DRAWN)

    def link(self, name: str):
        return self.page.get_by_role("link", name=name)

    def button(self, name: str):
        return self.page.get_by_role("button", name=name)

    def tab_to(self, control) -> None:
        control.wait_for()
        for _ in range(60):
            if control.evaluate("control => control === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the Tab key does not reach {control}")

    def solve(self) -> None:
        self.button("Solve").click()
        self.page.wait_for_selector(".result[aria-busy=false]")

    def check_and_forget(self) -> None:
        """No script failed, and nothing was asked of another host."""
        faults, requested, self.faults, self.requested = self.faults, self.requested, [], []
        assert not faults, faults
        assert all(url.startswith(f"{self.url}/") for url in requested), requested

    def _note(self, message) -> None:
        """A refused call is logged too, and is the page's to explain."""
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)


@contextmanager
def visiting(browser: Browser, url: str, **options) -> Iterator[Visit]:
    """In a browser whose time zone is no site's."""
    with browser.new_page(timezone_id="Pacific/Auckland", **options) as page:
        visit = Visit(page, url)
        yield visit
        visit.check_and_forget()
