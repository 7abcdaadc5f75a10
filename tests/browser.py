"""A server with its web page, and real Chromium to look at it."""

import json
import shutil
import urllib.error
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import PATIENCE_SECONDS, wait_until

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
PASSWORD = "a long enough password"


class Site:
    """The page of a server, by default on the project's own home."""

    def __init__(self, project):
        self.project = project

    def serve(self, *options):
        self.project.spawn("serve", "-j", "0", *options)
        return self.of(self.project.home)

    def of(self, home, *options):
        """`options` tell a command where the server's journal is."""
        wait_until((home / "join").exists, "the server is up")
        self.options = options or ["--home", home]
        self.url = json.loads((home / "web").read_text())["url"].rstrip("/")
        self.token = self.levada("tokens", "add").stdout.strip()
        return self

    def levada(self, *words):
        return self.project.levada(*words, *self.options)

    def add_user(self, name, role):
        adding = self.project.spawn(
            "users", "add", name, "--role", role, "--password", *self.options
        )
        adding.process.stdin.write(f"{PASSWORD}\n".encode())
        adding.process.stdin.close()
        adding.wait()

    def fetch(self, path, status=200, token=None, /, **query):
        """The headers and the body of an answer from the API."""
        address = f"{self.url}/api/{path}?{urllib.parse.urlencode(query)}"
        headers = {"Authorization": f"Bearer {token or self.token}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(urllib.request.Request(address, headers=headers))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            body = response.read()
        assert response.status == status, body
        return response.headers, body

    def get(self, *given, **query):
        return json.loads(self.fetch(*given, **query)[1])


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
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        if name:
            page.goto(site.url)
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.keyboard.press("Enter")
        else:
            page.goto(site.levada("users", "link").stdout.strip())
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
