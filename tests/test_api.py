"""The HTTP API, and the command's use of it."""

import random
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from api import Server, User, form_data, review
from fleet import kill
from harness import files_under
from postgres import Postgres


@pytest.fixture
def server(project):
    return Server(project)


def test_a_whole_review_from_another_machine(project):
    review(project)
    server = Server(project, home=project.outside / "server", jobs=1)
    operator, ann = server.user("olga", rights=["start"]), server.user("ann", ["pathologist"])
    assert operator.levada("publish").stdout == "review@1\n"
    assert operator.levada("workflows", "--json").json[0]["by"] == "olga"
    operator.levada("start", "review", "-p", "word=odd", "--wait", code=3)

    assert [task["key"] for task in ann.levada("tasks", "--json").json] in (list("ab"), list("ba"))
    tasks = ann.tasks()
    assert ann.levada("cat", "mask", "a").stdout == "a\n" * 30 + "odd\n"
    assert "made b" in ann.levada("logs", "mask", "b").stdout
    ann.levada("cat", "mask", "c", code=2).says("has no key")
    ann.levada("answer", tasks["a"], "accept=perhaps", code=2).says("`accept` takes")
    ann.levada("answer", tasks["a"], "accept=yes").says("answered by ann")
    ann.levada("answer", tasks["b"], "accept=no")
    operator.await_status(1, "done")

    assert operator.levada("status", "--json").json["status"] == "done"
    assert "answered by ann" in operator.levada("why", "review", "a").stdout
    assert operator.levada("export", "trace").json["traceEvents"]
    operator.levada("results", 1, "fetched").says("1 written")
    assert files_under(project.root / "fetched") == {"kept/a.txt": b"a\n" * 30 + b"odd\n"}

    project.write("words", "x\ny\n")
    assert operator.levada("start", "review", "--each", "word=words").stdout == "2\n3\n"
    operator.await_status(2, "waiting")
    operator.levada("cancel", 2).says("interrupted")
    assert [run["run"] for run in operator.levada("runs", "--json").json] == [3, 2, 1]
    assert operator.levada("servers", "--json").json[0]["is_alive"]
    operator.levada("submit", code=2).says("join file", "publish")
    assert not (project.outside / "elsewhere" / "journal.db").exists()


def test_runs_are_started_by_name_and_listed_in_pages(project, server):
    project.workflow("name: flow\nparams: {n: 1, xs: [1]}\nsteps: {go: {wait: go}}")
    owner = server.owner
    owner.levada("publish")
    started = owner.post("/api/workflows/flow/runs", {"params": {"n": 5, "xs": [2, 3]}}, 201)
    assert owner.get(f"/api/runs/{started['run']}")["params"] == {"n": 5, "xs": [2, 3]}
    assert owner.post("/api/workflows/flow/batches", [{}] * 4, 201) == {"runs": [2, 3, 4, 5]}
    for body, why in [
        ({"params": {"n": "x"}}, "n"),
        ({"version": 9}, "9"),
        ({"parms": 1}, "parms"),
    ]:
        assert why in owner.post("/api/workflows/flow/runs", body, 400)["error"]
    owner.post("/api/workflows", b"no package", 400)

    pages, query = [], ""
    while query is not None:
        page = owner.get(f"/api/runs?limit=2{query}")
        pages.append([run["run"] for run in page["runs"]])
        query = page["next"] and f"&before={page['next']}"
    assert pages == [[5, 4], [3, 2], [1]]
    assert owner.get("/api/runs?workflow=other")["runs"] == []
    for path in ("runs?limit=0", "runs?limit=1001", "runs?befor=1", "runs/x", "runs?workflow=%00"):
        assert owner.get(f"/api/{path}", 400)["error"]
    owner.get("/api/runs/6", 404), owner.post("/api/runs/6/cancel", status=404)


def test_a_signal_with_a_payload_is_handled_once(project, server):
    project.workflow("""
        inputs: {ns: {values: [a&b, c]}}
        steps: {scan: {each: {n: ns}, wait: scan}}
    """)
    project.run(code=3)
    scanner = server.user("scanner", rights=["signal"])
    path = "/api/signals/scan?key=a%26b&id=1"
    assert scanner.post(path, {"dose": [1.5]})["delivered"] == 1
    repeated = {"delivered": 0, "is_repeated": True, "is_late": False}
    assert scanner.post(path, {"dose": 2}) == repeated
    scanner.post("/api/signals/scan", [1], 400), scanner.post("/api/signals/scan?run=9", {}, 404)
    scanner.levada("signal", "scan", "--key", "c", "dose=3").says("answered 1")
    project.run()
    assert project.cat("scan").split() == ['{"dose":[1.5]}', '{"dose":3}']
    assert {
        it["answered_by"] for it in server.owner.get("/api/tasks?all=true&waits=true")["tasks"]
    } == {"scanner"}


def test_of_those_who_answer_at_once_one_wins_and_the_others_are_told(project, server):
    review(project, keys="a")
    project.run(code=3)
    users = [server.user(f"u{n}", ["pathologist"]) for n in range(6)]
    path = f"/api/tasks/{users[0].tasks()['a']}/answer"
    with ThreadPoolExecutor(len(users)) as pool:
        replies = list(pool.map(lambda it: it.call("POST", path, {"accept": True}, None), users))
    [winner] = [reply.json["answered_by"] for reply in replies if reply.status == 200]
    told = [(reply.status, reply.json["error"]) for reply in replies if reply.status != 200]
    assert set(told) == {(409, f"task 1 was already answered by {winner}")}


def test_files_go_both_ways(project, server):
    project.workflow("""
        steps:
          text: {run: seq 100}
          tree: {run: mkdir -p d/empty; echo 1 > d/one; chmod +x d/one, out: d/}
          fix:
            with: {fixed: text, tree: tree}
            ask: {role: editor, form: {fixed: file, n: number}}
          add: {ask: {role: editor, form: {scan: file, note: text}}}
    """)
    project.run(code=3)
    ann = server.user("ann", ["editor"])
    fix, add = (ann.tasks(f"step={step}")[""] for step in ("fix", "add"))
    edit = project.write(
        "edit", '#!/bin/sh\ntest -x "$2/one" -a -d "$2/empty" && echo new >> "$1"', True
    )
    ann.levada("tasks", "open", fix, "n=2", "--with", edit).says("answered by ann")

    path, scan = f"/api/tasks/{add}/answer", random.Random(1).randbytes(9 << 20)
    for parts, why in [
        ([("other", None, b"")], "no field `other`"),
        ([("scan", None, b"/etc/passwd")], "takes a file"),
        ([("scan", "a", b""), ("scan", "b", b"")], "twice"),
        ([("note", None, b"\xff")], "UTF-8"),
    ]:
        assert why in ann.call("POST", path, status=400, **form_data(*parts)).json["error"]
    parts = form_data(("scan", "../é.bin", scan), ("note", None, "né".encode()))
    assert ann.call("POST", path, **parts).json["answer"] == {"scan": "é.bin", "note": "né"}
    ann.levada("answer", add, f"scan={project.write('late', scan)}", code=2).says("already")
    project.run()
    assert project.cat("fix.fixed").endswith("100\nnew\n")
    assert project.levada("cat", "add.scan").data == scan


def test_the_description_fits_what_is_sent(project, server):
    review(project, form="{accept: boolean, grade: [1, 2], area: number}")
    project.run(code=3)
    server.owner.levada("publish")
    description = server.nobody.get("/openapi.json")
    operations = [it for path in description["paths"].values() for it in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    schemas = description["components"]["schemas"]
    for name in ("Task", "FormField", "TaskDocument", "Version"):
        schemas[name]["additionalProperties"] = False
    paths = "runs runs/{run} tasks tasks/count tasks/{id} workflows session users tokens servers"
    for path in paths.split():
        content = description["paths"][f"/api/{path}"]["get"]["responses"]["200"]["content"]
        schema = {**content["application/json"]["schema"], "components": {"schemas": schemas}}
        jsonschema.validate(server.owner.get("/api/" + path.format(run=1, id=1)), schema)
    assert server.owner.get("/api/nothing", 404)["error"]
    assert server.owner.call("PUT", "/api/runs", status=405).json["error"]


def test_metrics_count_what_waits(project, server):
    project.workflow("name: flow\nsteps: {a: {wait: go}, b: {ask: {role: r, form: {x: text}}}}")
    project.run(code=3)
    server.nobody.get("/metrics", 401)
    lines = server.user("scraper", rights=["read"]).call("GET", "/metrics").data.decode()
    samples = dict(line.split() for line in lines.splitlines() if not line.startswith("#"))
    assert {
        'levada_open_tasks{kind="ask"}': "1",
        'levada_open_tasks{kind="wait"}': "1",
        'levada_servers{state="up"}': "1",
        'levada_http_responses_total{code="401"}': "1",
    }.items() <= samples.items()
    assert "# TYPE levada_http_responses_total counter\n" in lines


def test_tokens_and_acknowledged_answers_outlive_a_server_on_postgresql(project, request):
    postgres = Postgres()
    request.addfinalizer(postgres.close)
    shared = ["--journal", postgres.new_database(), "--store", project.outside / "store"]
    first = Server(project, *shared, home=project.outside / "first", jobs=1)
    review(project)
    first.owner.levada("publish")
    first.owner.levada("start", "review", "--wait", code=3)
    ann, bob = first.user("ann", ["pathologist"]), first.user("bob", ["pathologist"])
    assert [run["run"] for run in ann.get("/api/runs")["runs"]] == [1]
    tasks = ann.tasks()
    bob.post(f"/api/tasks/{tasks['b']}/claim")
    first.manage("users", "remove", "bob")
    for task in tasks.values():
        ann.post(f"/api/tasks/{task}/answer", {"accept": True})
    kill(first.running)

    second = Server(project, *shared, home=project.outside / "second", jobs=1)
    User(second, ann.token).await_status(1, "done")
    User(second, bob.token).get("/api/session", 401)
    assert [it["user"] for it in User(second, ann.token).get("/api/tokens")] == ["ann"]
    second.owner.call("GET", "/metrics")
