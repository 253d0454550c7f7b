"""Chromium in front of a real service, without keys and with them."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import corefit
from workbench.service import HANG_TIMEOUT_SECONDS, serving

KEYS = "line:all;of'it,line:looking:read,lab:other"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


class Site:
    def __init__(self, server, browser, key):
        self.server, self.browser, self.key = server, browser, key
        self.url, self.client = server.url, corefit.Client(server.url, key)

    @contextmanager
    def visit(self, path, key=None, width=1280):
        """Open a page, signing in where that is asked. It may load and run only what is its own."""
        context = self.browser.new_context(viewport={"width": width, "height": 800})
        context.set_default_timeout(1000 * HANG_TIMEOUT_SECONDS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request",
            lambda own: own.url.startswith((self.url, "data:", "blob:")) or faults.append(own.url),
        )
        page.goto(self.url + path)
        if self.key and "/sign-in" in page.url:
            expect(page.get_by_label("Key")).to_be_focused()
            page.keyboard.type(key or self.key)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        yield page
        context.close()
        assert not faults


@pytest.fixture(scope="module", params=["with keys", "without keys"])
def site(request, browser):
    has_keys = request.param == "with keys"
    with serving(workers=1, api_keys=KEYS * has_keys) as server:
        yield Site(server, browser, "all;of'it" if has_keys else None)
