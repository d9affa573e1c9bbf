"""Chromium, and PostgreSQL if it is installed. PAGE_BROWSER=firefox and PAGE_DATABASE=sqlite change that."""

import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.browsers import find_chromium, running_chromium, running_firefox
from benchmarks.postgres import find_binaries, running_postgres
from benchmarks.serving import GRIDHELM, serving
from gridhelm.registry.store import Registry
from gridhelm.storage.database import open_database, parse_url
from gridhelm.storage.writer import Writer
from tests.api.support import PATIENT_S, bearer
from tests.page.fleet import KEYS, NOW, fill_registry, send_decisions, year_of_rows
from tests.page.visit import PATIENCE_MS, visiting


# Not for the session: while Playwright runs, no other test can start an event loop in this thread.
@pytest.fixture(scope="package")
def browser():
    in_firefox = os.environ.get("PAGE_BROWSER") == "firefox"
    if not in_firefox and find_chromium() is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Chromium is not installed: put chromium on the PATH to test the page")
    expect.set_options(timeout=PATIENCE_MS)
    with running_firefox() if in_firefox else running_chromium() as running:
        yield running


@pytest.fixture(scope="package")
def page_database(tmp_path_factory):
    """A PostgreSQL of its own, as other tests stop the shared one."""
    if find_binaries() is None or os.environ.get("PAGE_DATABASE") == "sqlite":
        yield f"sqlite:///{tmp_path_factory.mktemp('page')}/decisions.db"
        return
    with running_postgres() as postgres:
        yield postgres.new_database()


@pytest.fixture(scope="package")
def server(tmp_path_factory, page_database):
    folder = tmp_path_factory.mktemp("fleet")
    fill_registry(Registry(folder))
    command = [
        *GRIDHELM[:-1],
        f"import time_machine; time_machine.travel({NOW.timestamp()}).start(); {GRIDHELM[-1]}",
    ]
    with serving(
        folder,
        command=command,
        registry=folder,
        database_url=page_database,
        api_keys=KEYS,
        deadline_s=PATIENT_S,
    ) as running:
        with open_database(parse_url(page_database)) as engine:
            Writer(engine).add(list(year_of_rows()))
        running.client.headers.update(bearer("boss"))
        send_decisions(running.client)
        yield running


@pytest.fixture
def emulating(browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright emulates no touch and no dark mode in Firefox")


@pytest.fixture
def new_visit(browser):
    """For a test that needs a tab of its own."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(visiting(browser, url, **options))


@pytest.fixture(scope="package")
def admin_tab(browser, server):
    """Shared, as each new tab takes a second to load the chart library."""
    with visiting(browser, server.url) as shared:
        yield shared.with_key("boss")


@pytest.fixture
def visit(admin_tab):
    yield admin_tab
    admin_tab.page.unroute_all()
    admin_tab.go("sites/between-tests")
    admin_tab.check_and_forget()
