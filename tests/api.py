"""A server's HTTP API, as its users meet it."""

import http.client
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

from harness import PATIENCE_SECONDS, wait_until

PASSWORD = "a long enough password"
REVIEW = """
    name: review
    params: {word: plain}
    inputs: {slides: slides/*}
    steps:
      mask: {each: {x: slides}, run: 'cat $x; echo $word; echo made $key >&2'}
      review:
        each: {image: mask}
        ask: {role: <role>, prompt: "Is it good?", form: <form>}
      keep: {each: {image: mask, verdict: review}, when: verdict.meta.accept, run: cat $image}
    outputs: {kept: keep}
"""


def review(project, role="pathologist", form="{accept: boolean}", keys="ab"):
    project.files({f"slides/{key}.txt": f"{key}\n" * 30 for key in keys})
    project.workflow(REVIEW, role=role, form=form)


class User:
    """Somebody who has a token, or nobody."""

    def __init__(self, server, token=None):
        self.server, self.token = server, token

    def call(self, method, path, body=None, status=200, **headers):
        """Sends bytes as they are and anything else as JSON. `_` in a header's name is `-`."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, PATIENCE_SECONDS)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        assert status in (None, response.status), (method, path, response.status, data)
        is_json = response.headers["Content-Type"] == "application/json" and data
        parsed = json.loads(data) if is_json else None
        return SimpleNamespace(
            status=response.status, headers=response.headers, data=data, json=parsed
        )

    def get(self, path, status=200):
        return self.call("GET", path, status=status).json

    def post(self, path, body=None, status=200):
        return self.call("POST", path, body, status).json

    def levada(self, *words, env=None, **options):
        """The command, with a home that has nothing."""
        home = self.server.project.outside / "elsewhere"
        own = {"LEVADA_SERVER": self.server.url, "LEVADA_TOKEN": self.token or ""}
        own |= {"LEVADA_HOME": str(home), **(env or {})}
        return self.server.project.levada(*words, env=own, **options)

    def tasks(self, query=""):
        return {task["key"]: task["id"] for task in self.get(f"/api/tasks?{query}")["tasks"]}

    def await_status(self, run, status):
        path = f"/api/runs/{run}"
        wait_until(lambda: self.get(path)["status"] == status, f"run {run} is {status}")


class Server:
    """`levada serve`, by default on the project's own home."""

    def __init__(self, project, *options, home=None, jobs=0):
        self.project, self.home = project, home or project.home
        self.running = project.spawn("serve", "-j", jobs, "--home", self.home, *options)
        self.running.await_message("its join file is")
        self.url = json.loads((self.home / "web").read_text())["url"]
        self.port = json.loads((self.home / "web").read_text())["port"]
        self.nobody = User(self)
        self.owner = User(self, self.manage("tokens", "add").stdout.strip())

    def manage(self, *words, **options):
        return self.project.levada(*words, "--home", self.home, **options)

    def user(self, name, roles=(), rights=(), **more):
        self.owner.post(f"/api/users/{name}", {"roles": roles, "rights": rights, **more}, 201)
        return User(self, self.owner.post("/api/tokens", {"user": name}, 201)["token"])


def path_of(link):
    return "{0.path}?{0.query}".format(urlsplit(link.strip()))


def form_data(*parts):
    """A body and its type, of (name, file name or None, bytes) for each part."""
    body = b""
    for name, file_name, data in parts:
        named = "" if file_name is None else f'; filename="{file_name}"'
        head = f'--edge\r\nContent-Disposition: form-data; name="{name}"{named}\r\n\r\n'
        body += head.encode() + data + b"\r\n"
    return {"body": body + b"--edge--\r\n", "Content_Type": "multipart/form-data; boundary=edge"}
