"""A real Chromium, in which a script's error or a request to another host fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.server import PATIENCE_S, serving
from tests.needs import missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        missing("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_S * 60)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        # Never sent: whatever is not on this machine is noted and dropped.
        is_foreign = lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:")  # noqa: E731
        context.route(is_foreign, lambda route: (faults.append(route.request.url), route.abort()))
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as server:
        yield server
