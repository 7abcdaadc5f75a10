"""A server with its web page, and real Chromium to look at it."""

import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from api import PASSWORD, Server
from harness import PATIENCE_SECONDS

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


class Site:
    """The page of a server, by default on the project's own home."""

    def __init__(self, project):
        self.project = project

    def serve(self, *options, **kind):
        self.server = Server(self.project, *options, **kind)
        return self

    def add_user(self, name, role):
        return self.server.user(name, [role], password=PASSWORD)

    def fetch(self, path, status=200, user=None, /, **query):
        address = f"/api/{path}?{urlencode(query)}"
        return (user or self.server.owner).call("GET", address, status=status)

    def get(self, *given, **query):
        return self.fetch(*given, **query).json


@pytest.fixture
def site(project):
    return Site(project)


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs `chromium` on PATH")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visitor(chromium, site):
    """Opens the page as a user with a password, or else by the owner's link.

    A script's error, a breach of the page's policy or a request to another host fails the test.
    """
    contexts, faults = [], []

    def visit(name=None):
        contexts.append(chromium.new_context(viewport={"width": 1440, "height": 900}))
        page, url = contexts[-1].new_page(), site.server.url
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        if name:
            page.goto(url)
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.keyboard.press("Enter")
        else:
            page.goto(site.server.manage("users", "link").stdout.strip())
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
