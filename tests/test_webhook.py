"""The webhook, against a receiver of the tests' own."""

import hmac
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import wait_until

SECRET = "a secret of some length"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body, headers = self.rfile.read(int(self.headers["Content-Length"])), self.headers
        signed = f"{headers['Levada-Id']}.{headers['Levada-Time']}.".encode() + body
        signature = "sha256=" + hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
        status = self.server.status
        self.server.requests.append(
            {
                **json.loads(body),
                "id": headers["Levada-Id"],
                "is_signed": headers["Levada-Signature"] == signature,
                "path": self.path,
                "answer": status,
            }
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(project):
    """The receiver that servers report to. It answers with its `status`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.requests, server.status = [], 204
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/hook?token=private"
    project.write(project.outside / "levada.toml", f'[server.webhook]\nurl = "{url}"\n')
    project.env |= {"LEVADA_WEBHOOK_SECRET": SECRET, "no_proxy": "*", "NO_PROXY": "*"}
    yield server
    server.shutdown()
    server.server_close()


def test_each_event_is_sent_once_and_signed(project, servers, hook):
    project.workflow("""
        name: w
        inputs: {ns: {values: [1, 2, 3]}}
        steps:
          late: {each: {n: ns}, ask: {role: r, form: {a: number}}, timeout: 1s, default: {a: 1}}
          open: {all: {ns: late}, ask: {role: s}}
    """)
    for name in ["a", "b"] if servers.shared else ["a"]:
        servers.start(name)
    servers.submit("a")

    def count(event, step=None):
        return sum((it["event"], it.get("step")) == (event, step) for it in hook.requests)

    wait_until(lambda: count("task.opened", "open"), "the last task is announced")
    servers.ask("a", "cancel", 1)
    wait_until(lambda: count("run.ended") and count("task.overdue", "late") >= 3, "all have come")
    subjects = Counter((it["event"], it.get("task")) for it in hook.requests)
    assert set(subjects.values()) == {1}
    assert all(it["is_signed"] and (it["run"], it["workflow"]) == (1, "w") for it in hook.requests)
    assert [it["status"] for it in hook.requests if it["event"] == "run.ended"] == ["interrupted"]


def test_a_refused_notice_is_sent_again_after_a_kill(project, servers, hook):
    project.workflow("steps: {rest: {wait: 1ms}}")
    hook.status = 307
    servers.start("a")
    servers.submit("a")
    servers.running["a"].await_message("trying again in 1 s")
    servers.running["a"].signal(9)
    assert "private" not in servers.running["a"].wait(code=None).stderr
    hook.status = 200
    servers.start("b" if servers.shared else "a")
    wait_until(lambda: hook.requests[-1]["answer"] == 200, "it is delivered")
    sent = {(it["id"], it["event"], it["status"], it["path"]) for it in hook.requests}
    assert [it[1:] for it in sent] == [("run.ended", "done", "/hook?token=private")]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ('url = "http://127.0.0.1:1/"', "needs a secret"),
        ('url = "http://127.0.0.1:1/"\nsecret = "short"', "at least 16"),
        (f'url = "example"\nsecret = "{SECRET}"', "http://"),
    ],
)
def test_a_mistake_in_its_settings_stops_the_server(project, settings, why):
    project.write("levada.toml", f"[server.webhook]\n{settings}")
    project.levada("serve", code=2).says(why)
