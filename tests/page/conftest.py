import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from app.registry.store import Registry
from app.storage.database import open_database, sqlite_url
from app.storage.writer import Writer
from tests.api.support import PATIENT_S
from tests.page.chromium import find_chromium, running_chromium
from tests.page.fleet import KEYS, fill_registry, send_decisions, year_of_rows
from tests.page.visit import PATIENCE_MS, Visit
from tests.serving import serving


# Not for the session: while Playwright runs, no other test can start an event loop in this thread.
@pytest.fixture(scope="package")
def browser():
    if find_chromium() is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Chromium is not installed: put chromium on the PATH to test the page")
    expect.set_options(timeout=PATIENCE_MS)
    with running_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    fill_registry(Registry(folder))
    with serving(folder, registry=folder, api_keys=KEYS, deadline_s=PATIENT_S) as running:
        with open_database(sqlite_url(folder / "decisions.db")) as engine:
            Writer(engine).add(list(year_of_rows()))
        running.client.headers["Authorization"] = "Bearer boss"
        send_decisions(running.client)
        yield running


@pytest.fixture
def new_visit(browser):
    """Every visit also checks that no script failed, and that nothing was asked of another host."""
    visits = []

    def begin(url, **options):
        context = contexts.enter_context(browser.new_context(timezone_id="Pacific/Auckland", **options))
        visits.append(Visit(context.new_page(), url))
        return visits[-1]

    with ExitStack() as contexts:
        yield begin
    for each in visits:
        assert each.faults == []
        assert [url for url in each.requested if not url.startswith(f"{each.url}/")] == []


@pytest.fixture
def visit(new_visit, server):
    """With an admin key, in a browser whose time zone is no site's."""
    return new_visit(server.url).with_key("boss")
