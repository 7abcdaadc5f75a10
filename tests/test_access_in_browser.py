"""What real Chromium lets documents and other sites do to a user who is signed in."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from api import Server

SCRIPT = "<script>document.documentElement.setAttribute('ran', 'yes')</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{SCRIPT}</svg>'
LOADS = """source => new Promise(tell => Object.assign(new Image(), {
    onload: () => tell(true), onerror: () => tell(false), src: source}))"""


@pytest.fixture
def neighbour(project):
    """Another user's site, on another port of this host. It has the project's files."""
    handler = partial(SimpleHTTPRequestHandler, directory=project.root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_documents_do_not_run_and_other_sites_get_nothing(project, chromium, neighbour):
    project.files({"in/drawing.svg": SVG, "in/page.html": SCRIPT})
    project.workflow("""
        inputs: {files: in/*}
        steps: {look: {each: {x: files}, ask: {role: r, form: {note: text}}}}
    """)
    project.run(code=3)
    server = Server(project)
    tasks = {key: f"{server.url}/api/tasks/{task}" for key, task in server.owner.tasks().items()}
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(server.manage("users", "link").stdout.strip(), wait_until="commit")
        page.wait_for_url(f"{server.url}/")
        assert page.evaluate(LOADS, f"{tasks['drawing']}/documents/0")

        def runs(address):
            assert page.goto(address).status == 200
            return page.evaluate("document.documentElement.hasAttribute('ran')")

        assert [runs(f"{task}/documents/0") for task in tasks.values()] == [False, False]
        assert [runs(f"{neighbour}/in/{it}") for it in ("drawing.svg", "page.html")] == [True, True]

        assert not page.evaluate(LOADS, f"{tasks['drawing']}/documents/0")
        assert page.evaluate("localStorage.length") == 0
        page.set_content(f"<form method=post action={tasks['page']}/answer><button>go</button>")
        with page.expect_response("**/answer") as posted:
            page.click("button")
        assert posted.value.status == 403
    assert len(server.owner.tasks()) == 2
