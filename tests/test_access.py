"""Who may do what over HTTP, and what the server refuses from anybody."""

import fcntl
import getpass
import http.client
import json
import os
import re
import socket
import stat
import subprocess
from contextlib import closing, suppress

import pytest

from api import PASSWORD, Server, User, form_data, path_of, review
from harness import PATIENCE_SECONDS, files_under, wait_until

MIB = 1 << 20


@pytest.fixture
def server(project):
    return Server(project)


def operations(server):
    """Each described method and path, with 1 for all that is to be filled in."""
    for path, methods in server.nobody.get("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            needed = [it for it in operation.get("parameters", []) if it["required"]]
            query = "&".join(f"{it['name']}=1" for it in needed if it["in"] == "query")
            yield method.upper(), re.sub(r"{\w+}", "1", path) + (query and f"?{query}")


def sign_in(server, name, password, status=200):
    return server.nobody.call("POST", "/api/session", {"name": name, "password": password}, status)


def cookie_of(response):
    return response.headers["Set-Cookie"].split(";")[0]


def test_every_endpoint_needs_a_sign_in_and_each_run_a_task_in_it(project, server):
    review(project)
    project.run(code=3)
    stranger = server.user("sam", ["chemist"])
    for method, path in set(operations(server)) - {("POST", "/api/session")}:
        server.nobody.call(method, path, status=401)
        User(server, "levada_wrong").call(method, path, status=401)
        if re.match(
            "/api/(runs/1|tasks/1|workflows|workers|servers|users/1|signals)|/metrics", path
        ):
            body = [] if path.endswith("batches") else {} if method != "GET" else None
            refused = stranger.call(method, path, body, None)
            assert re.search("sam lacks|no task in it|not for you", refused.json["error"]), path
    assert (stranger.get("/api/runs")["runs"], stranger.tasks("all=true&waits=true")) == ([], {})


def test_the_link_that_serve_prints_signs_its_owner_in_once(server):
    server.running.outputs[1].seek(0)
    [link] = re.findall(r"http://127\.0\.0\.1:\S+", server.running.outputs[1].read().decode())
    User(server, link.split("=")[1]).get("/api/session", 401)
    server.nobody.call("HEAD", path_of(link))
    page = server.nobody.call("GET", path_of(link))
    assert "HttpOnly; SameSite=Strict" in page.headers["Set-Cookie"]
    session = server.nobody.call("GET", "/api/session", Cookie=f"a=é; {cookie_of(page)}").json
    assert (session["name"], session["rights"]) == (getpass.getuser(), ["admin"])
    server.nobody.call("GET", path_of(link), status=401)
    server.nobody.call("GET", f"/sign-in?code={server.owner.token}", status=401)


def test_a_cookie_reads_but_changes_nothing(server):
    server.user("ann", rights=["admin"], password=PASSWORD)
    session = sign_in(server, "ann", PASSWORD)
    cookie = cookie_of(session)
    server.nobody.call("GET", "/api/users", Cookie=cookie)
    server.nobody.call("POST", "/api/tokens", {}, 401, Cookie=cookie)
    User(server, cookie.split("=")[1]).post("/api/tokens", {}, 401)
    User(server, session.json["token"]).call("DELETE", "/api/session", status=204)
    server.nobody.call("GET", "/api/users", status=401, Cookie=cookie)


def test_a_reviewer_gets_their_tasks_and_those_runs_alone(project, server):
    review(project)
    project.run(code=3)
    project.write("other.yaml", "steps: {private: {run: echo private}}")
    project.run("other.yaml")
    ann, bob = (server.user(name, ["pathologist"]) for name in ("ann", "bob"))
    assert [run["run"] for run in ann.get("/api/runs")["runs"]] == [1]
    assert ann.get("/api/runs/2", 404)["error"] == ann.get("/api/runs/3", 404)["error"].replace(
        "3", "2"
    )
    assert [run["run"] for run in ann.levada("runs", "--json").json] == [1]
    assert ann.levada("status", "--json").json["run"] == 1
    ann.levada("cat", "private", "--run", 2, code=2).says("no task in it")
    assert "run 2" not in ann.levada("cat", "private", code=2).stderr
    for words in (["why", "mask"], ["export", "trace"], ["gc"], ["publish"], ["start", "review"]):
        ann.levada(*words, code=2).says("which ann lacks")
    ann.levada("signal", "go", code=2), ann.levada("cancel", 1, code=2)
    ann.levada("users", "set", "ann", "--right", "admin", code=2).says("admin")
    ann.post("/api/tokens", {"user": "bob"}, 403), ann.post("/api/users/bob/link", status=403)
    for words in [
        "run",
        "users",
        "tasks",
        "backup x",
        "export trace -o x",
        "export pnml other.yaml",
        "ls \x00",
    ]:
        server.owner.post("/api/commands", {"words": words.split()}, 400)

    a, b = (f"/api/tasks/{task}" for _, task in sorted(ann.tasks().items()))
    ann.post(f"{a}/claim")
    assert (list(bob.tasks()), bob.get(a)["documents"]) == (["b"], [])
    for view in ("", "/preview", "/picture", "/content"):
        assert "for you" in bob.get(f"{a}/documents/0{view}", 404)["error"]
    assert ann.get(f"{a}/documents/0/preview")["text"].startswith("a")
    for action, body in [
        ("answer", {"accept": True}),
        ("claim", None),
        ("assign", {"user": "bob"}),
    ]:
        assert "assigned to ann" in bob.post(f"{a}/{action}", body, 409)["error"]
    server.user("rita", rights=["read"]).post(f"{b}/answer", {"accept": True}, 403)
    ann.post(f"{b}/assign", {"user": "rita"}, 400)
    ann.post(f"{b}/answer", {"accept": True})
    bob.get("/api/runs/1", 404)
    assert bob.get("/api/runs")["runs"] == []
    ann.levada("tasks", "assign", a.rsplit("/")[-1], "bob")
    bob.get("/api/runs/1"), ann.get("/api/runs/1")

    server.manage("users", "set", "bob", "--role")
    bob.post(f"{a}/answer", {"accept": True}, 404)
    assert list(ann.tasks()) == ["a"]


def test_users_and_tokens_from_the_command_line(project, server):
    adding = project.spawn("users", "add", "ann", "--role", "a,b", "--right", "Read", "--password")
    adding.process.communicate(f"{PASSWORD}\r\n".encode())
    adding.wait()
    assert sign_in(server, "ann", PASSWORD).json["roles"] == ["a", "b"]
    for name, why in [("ann", "already"), ("a b", "letters"), ("..", "letters")]:
        project.levada("users", "add", name, code=2).says(why)
    project.levada("users", "set", "nobody", code=2).says("no user `nobody`")
    server.owner.levada("users", "set", "ann", "--right", "start", "--role", "c")
    assert re.search(r"ann +c +start +yes", server.owner.levada("users").stdout)
    server.nobody.call("GET", path_of(server.owner.levada("users", "link", "ann").stdout))

    issued = project.levada("tokens", "add", "ann", "--label", "laptop", "--json").json
    ann = User(server, issued["token"])
    assert ann.get("/api/session")["may"] == ["read", "signal", "start"]
    stored = b"".join(files_under(project.home).values())
    assert [it for it in (PASSWORD, issued["token"][7:]) if it.encode() in stored] == []
    assert b"$argon2id$" in stored
    modes = {stat.S_IMODE(path.stat().st_mode) for path in project.home.glob("journal.db*")}
    assert modes == {0o600}

    [owners] = [
        it
        for it in server.owner.get("/api/tokens")
        if it["kind"] == "token" and it["user"] != "ann"
    ]
    ann.levada("tokens", "revoke", owners["id"], code=2)
    ann.levada("tokens", "revoke", issued["id"])
    ann.levada("runs", code=2).says("revoked")
    server.nobody.levada("runs", code=2).says("LEVADA_TOKEN")
    brief = User(server, project.levada("tokens", "add", "--expires", "1s").stdout.strip())
    wait_until(lambda: brief.call("GET", "/api/session", status=None).status == 401, "it expires")


def test_a_new_password_needs_the_old_and_ends_sessions(server):
    ann = server.user("ann", password=PASSWORD)
    session = User(server, sign_in(server, "ann", PASSWORD).json["token"])
    ann.call("PUT", "/api/session/password", {"new": "another password"}, 403)
    ann.call("PUT", "/api/session/password", {"old": PASSWORD, "new": "short"}, 400)
    ann.call("PUT", "/api/session/password", {"old": PASSWORD, "new": "another password"})
    session.get("/api/session", 401), ann.get("/api/session")
    sign_in(server, "ann", PASSWORD, 401), sign_in(server, "ann", "another password")


def test_a_token_makes_no_other_way_to_sign_in(server):
    ann = server.user("ann")
    page = server.nobody.call("GET", path_of(server.manage("users", "link", "ann").stdout))
    session = User(server, re.search(r"levada_[0-9a-f]+", page.data.decode())[0])
    for method, path, body, status in [
        ("POST", "/api/tokens", {}, 201),
        ("POST", "/api/users/ann/link", None, 201),
        ("PUT", "/api/session/password", {"new": PASSWORD}, 200),
    ]:
        assert "a token may not" in ann.call(method, path, body, 403).json["error"]
        session.call(method, path, body, status)


def test_an_administrators_token_makes_nothing_that_outlasts_it(server):
    server.user("bo", rights=["admin"]), server.user("ann")
    brief = User(server, server.manage("tokens", "add", "bo", "--expires", "1h").stdout.strip())
    for method, path, body in [
        ("POST", "/api/tokens", {}),
        ("POST", "/api/tokens", {"seconds": 7200}),
        ("POST", "/api/tokens", {"user": "ann"}),
        ("POST", "/api/users/bo/link", None),
        ("POST", "/api/users/cy", {"rights": ["admin"], "password": PASSWORD}),
        ("PATCH", "/api/users/ann", {"password": PASSWORD}),
        ("PUT", "/api/session/password", {"new": PASSWORD}),
    ]:
        assert "a token that expires" in brief.call(method, path, body, 403).json["error"]
    brief.call("POST", "/api/tokens", {"user": "ann", "seconds": 60}, 201)
    brief.call("POST", "/api/users/cy", {"roles": ["pathologist"]}, 201)


def test_roles_are_spelt_as_in_workflows_and_an_administrator_stays(server):
    assert server.manage("users", "add", "Carl", "--role", "Path", "--json").json["roles"] == [
        "path"
    ]
    server.manage("users", "set", "Carl", "--role", "lab-head", code=2).says("as in a workflow")
    server.user("ann").levada("runs").says("you have no task in any run")
    server.owner.levada("runs").says("the server has no runs")
    for words in (["remove", getpass.getuser()], ["set", getpass.getuser(), "--right", "read"]):
        server.owner.levada("users", *words, code=2).says("only administrator")
    server.user("bo", rights=["admin"])
    server.owner.levada("users", "remove", getpass.getuser())


def test_starts_that_wait_for_upkeep_hold_up_nothing_else(project, server):
    review(project)
    project.run(code=3)
    server.owner.levada("publish")
    server.user("ann", password=PASSWORD)
    starts = [
        http.client.HTTPConnection("127.0.0.1", server.port, PATIENCE_SECONDS) for _ in range(12)
    ]
    # As `gc` holds it.
    turn = os.open(project.home, os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    try:
        for start in starts:
            token = {"Authorization": f"Bearer {server.owner.token}"}
            start.request("POST", "/api/workflows/review/runs", b"{}", token)
        sign_in(server, "ann", PASSWORD)
        server.owner.post("/api/tasks/1/answer", {"accept": True})
        server.owner.post("/api/signals/go", {})
        assert len(server.owner.get("/api/runs")["runs"]) == 1
    finally:
        os.close(turn)
    for start in starts:
        with closing(start):
            assert start.getresponse().status == 201


def test_wrong_passwords_are_limited_alike_for_any_name(server):
    ann = server.user("ann", password=PASSWORD)
    server.user("bob", password=PASSWORD)
    for name in ("ann", "unknown"):
        refusals = {sign_in(server, name, "wrong", 401).json["error"] for _ in range(5)}
        assert refusals == {"the name or the password is wrong"}
        sign_in(server, name, PASSWORD, 429)
    sign_in(server, "bob", PASSWORD), ann.get("/api/session")
    sign_in(server, getpass.getuser(), "", 401)


def test_other_sites_and_other_names_are_refused(project):
    server = Server(project, "--web-url", "https://levada.example")
    for headers, status in [
        ({"Origin": f"http://127.0.0.1:{server.port}", "Sec_Fetch_Site": "same-origin"}, 200),
        ({"Origin": "https://levada.example"}, 200),
        ({"Host": "Levada.example"}, 200),
        ({"Host": f"localhost:{server.port}"}, 200),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 403),
        ({"Host": f"other.example:{server.port}"}, 421),
        ({"Host": "localhost.other.example"}, 421),
    ]:
        server.owner.call("GET", "/api/session", status=status, **headers)
    link = server.manage("users", "link").stdout
    assert link.startswith("https://levada.example/sign-in?")
    from_mail = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    page = server.nobody.call("GET", path_of(link), **from_mail)
    assert page.headers["Set-Cookie"].endswith("; Secure")
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]


def test_documents_are_sent_as_data(project, server):
    types = {"html": "text/plain", "js": "text/plain", "svg": "image/svg+xml"}
    types |= dict.fromkeys(["xhtml", "pdf", "wasm"], "application/octet-stream")
    project.files({f'in/"é\r{kind}.{kind}': "<script>1</script>" for kind in types})
    project.workflow("""
        inputs: {files: in/*}
        steps: {look: {each: {x: files}, ask: {role: r, form: {ok: boolean}}}}
    """)
    project.run(code=3)
    tasks = server.owner.tasks()
    assert len(tasks) == len(types)
    for key, task in tasks.items():
        sent = server.owner.call("GET", f"/api/tasks/{task}/documents/0")
        assert (sent.data, sent.headers.get_content_type()) == (
            b"<script>1</script>",
            types[key[3:]],
        )
        assert sent.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none';")
        assert sent.headers["X-Content-Type-Options"] == "nosniff"
        assert re.fullmatch(r"\w+; filename\*=UTF-8''[\w%.]+", sent.headers["Content-Disposition"])


def test_large_requests_are_refused(project, server):
    for path, size in [("session", MIB + 1), ("signals/go", MIB + 1), ("workflows", 513 * MIB)]:
        announced = {"Content_Length": size, "Expect": "100-continue"}
        assert (
            "larger"
            in server.owner.call("POST", f"/api/{path}", None, 413, **announced).json["error"]
        )
    review(project, form="{accept: boolean, note: text}")
    project.run(code=3)
    long = form_data(("note", None, bytes(MIB + 1)))
    server.owner.call("POST", "/api/tasks/1/answer", status=413, **long)
    endless = {**long, "body": b"--edge\r\n" + b"x" * (32 * MIB)}
    for request in (endless, {"Padding": "x" * MIB}):
        # The server may hang up before all is sent.
        with suppress(ConnectionError):
            refused = server.owner.call("POST", "/api/tasks/1/answer", status=None, **request)
            assert refused.status == 431 or "not a form" in refused.json["error"]
    server.owner.get("/api/session")


def test_beyond_loopback_there_is_tls(project):
    server = Server(project, "--web", "0.0.0.0")
    assert server.url.startswith("https://")
    certificate = project.home / "web.crt"
    assert stat.S_IMODE((project.home / "web.key").stat().st_mode) == 0o600
    server.url = f"https://localhost:{server.port}"
    server.owner.levada("runs", code=1).says("LEVADA_CERTIFICATE")
    server.owner.levada("runs", env={"LEVADA_CERTIFICATE": str(certificate)})
    server.url = f"http://127.0.0.1:{server.port}"
    server.owner.levada("runs", code=1).says("cannot reach")

    made = certificate.read_bytes()
    server.running.close()
    assert (Server(project, "--web", "0.0.0.0").url[:6], certificate.read_bytes()) == (
        "https:",
        made,
    )


def test_a_given_certificate_is_used(project):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out chain -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(
        f"{make} {extensions}".split(), cwd=project.root, check=True, capture_output=True
    )
    project.levada("serve", "--web-certificate", "key", "--web-key", "key", code=2).says(
        "cannot use"
    )
    server = Server(project, "--web-certificate", "chain", "--web-key", "key")
    server.owner.levada("runs", env={"LEVADA_CERTIFICATE": "chain"})


def test_the_command_sends_no_token_in_clear_unless_told_to(server):
    # This too is the server above, but not by a name of loopback.
    server.url = f"http://0.0.0.0:{server.port}"
    server.owner.levada("runs", code=2).says("in clear")
    server.owner.levada("runs", env={"LEVADA_PLAIN_HTTP": "1"})


def test_a_port_that_is_taken_is_an_error_only_if_it_was_asked_for(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        project.levada("serve", "--web", f"127.0.0.1:{port}", code=2).says("cannot listen")
        project.write(project.home / "web", json.dumps({"url": "", "port": port}))
        assert Server(project).port != port
    off = project.outside / "off"
    project.spawn("serve", "-j", 0, "--web", "off", "--home", off).await_message("its join file")
    assert not (off / "web").exists()
