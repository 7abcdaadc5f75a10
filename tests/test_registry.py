"""`levada publish`, `workflows` and `start`, and a server beside `levada run`."""

import shutil

import pytest

from fleet import kill
from harness import files_under, wait_until

GREET = """
    name: greet
    params: {who: null, times: 1}
    inputs: {words: words/*.txt}
    steps:
      say: {each: {word: words}, python: "code.py:say"}
    outputs: {said: say}
"""
CODE = "def say(word: str, who, times):\n    return f'<mark> {word} {who}' * times\n"


@pytest.fixture
def greet(project):
    project.workflow(GREET)
    project.write("code.py", CODE, mark="v1")
    project.write("words/a.txt", "hello")


def results_of(servers, run, name="a"):
    folder = servers.project.outside / f"results-{run}"
    servers.ask(name, "results", run, folder)
    found = files_under(folder)
    shutil.rmtree(folder)
    return {path: data.decode() for path, data in found.items()}


def test_each_version_keeps_its_code_and_each_run_its_results(project, servers, greet):
    servers.start("a", "-j", "2")
    assert servers.ask("a", "publish").stdout == "greet@1\n"
    assert servers.ask("a", "publish").says("nothing has changed").stdout == "greet@1\n"
    project.write("code.py", CODE, mark="v2")
    assert servers.ask("a", "publish", "--json").json["version"] == 2
    for path in ["code.py", "levada.yaml", "words/a.txt"]:
        (project.root / path).unlink()
    project.write("mine/b.txt", "bye")

    servers.ask("a", "start", "greet@1", "-p", "who=ann", "--wait").says("levada results 1")
    servers.ask("a", "start", "greet", "-p", "who=bo", "-p", "times=9", "--wait")
    servers.ask("a", "start", "greet@2", "-p", "who=cy", "-i", "words=mine/*.txt", "--wait")
    servers.ask("a", "gc")
    assert [results_of(servers, run) for run in (1, 2, 3)] == [
        {"said/a.txt": "v1 hello ann"},
        {"said/a.txt": "v2 hello bo" * 9},
        {"said/b.txt": "v2 bye cy"},
    ]
    assert not (project.root / "results").exists()
    [latest] = servers.ask("a", "workflows", "--json").json
    assert (latest["version"], latest["params"]) == (2, {"times": 1, "who": None})
    assert [it["version"] for it in servers.ask("a", "workflows", "greet", "--json").json] == [2, 1]
    runs = servers.ask("a", "runs", "--json").json
    assert [run["file"] for run in runs] == ["greet@2", "greet@2", "greet@1"]


def test_a_run_stays_on_its_version_across_a_restart_with_no_cache(project, alone):
    project.workflow("{name: w, steps: {s: {run: note in; await_note go; echo one}}}")
    alone.start("a", "-j", "1")
    alone.ask("a", "publish")
    alone.ask("a", "start", "w")
    project.await_note("in")
    project.edit("levada.yaml", "one", "two")
    alone.ask("a", "publish")
    kill(alone.running["a"])
    shutil.rmtree(alone.join("a").parent / "cache")
    project.note("go")
    alone.start("a", "-j", "1")
    assert alone.await_status("a", status="done")["version"] == 1
    assert alone.ask("a", "cat", "s").stdout == "one\n"


def test_mistakes_are_refused_and_start_nothing(project, alone, greet):
    alone.start("a")
    alone.ask("a", "publish")
    for words, why in [
        (["start", "nothing"], "no workflow `nothing`"),
        (["start", "greet@7"], "the latest is 1"),
        (["start", "greet@x"], "a version is a number"),
        (["start", "greet"], "who"),
        (["start", "greet", "-p", "who=a", "-p", "times=often"], "times"),
        (["start", "greet", "-p", "who=a", "-p", "whom=b"], "whom"),
        (["start", "greet", "-p", "who=a", "-i", "words=none/*"], "nothing matches"),
        (["start", "greet", "-p", "who=a", "--each", "times=words/a.txt"], "times"),
        (["publish", "--name", "a@b"], "--name"),
        (["workflows", "nothing"], "no workflow"),
    ]:
        alone.ask("a", *words, code=2).says(why)
    inner = project.write(project.outside / "inner.yaml", "steps: {s: {run: 'true'}}")
    project.workflow("steps: {call: {workflow: <inner>}}", inner=inner)
    alone.ask("a", "publish", code=2).says("relative path")
    assert alone.ask("a", "runs", "--json").json == []


def test_an_input_may_be_left_to_each_start(project, alone):
    project.workflow("{name: w, inputs: {x: null}, steps: {s: {each: {x: x}, run: cat $x}}}")
    alone.start("a", "-j", "1")
    alone.ask("a", "publish")
    alone.ask("a", "start", "w", code=2).says("-i x")
    project.write("later.txt", "text")
    alone.ask("a", "start", "w", "-i", "x=later.txt", "--wait")
    assert alone.ask("a", "cat", "s", "later").stdout == "text"


def test_many_small_runs_reuse_one_another(project, servers):
    project.workflow("""
        name: w
        params: {ns: [0]}
        inputs: {n: {values: params.ns}}
        steps: {s: {each: {n: n}, run: note ran $n}}
    """)
    project.write("ns.txt", "\ufeff".encode() + b"".join(b"%d\r\n" % n for n in range(20)))
    servers.start("a", "-j", "2")
    servers.ask("a", "publish")
    runs = servers.ask("a", "start", "w", "--each", "ns=ns.txt", "--json").json["runs"]
    assert runs == list(range(1, 21))

    def listed(*options):
        return servers.ask("a", "runs", "--json", *options).json

    wait_until(lambda: {run["status"] for run in listed()} == {"done"}, "all are done")
    for values, counts in [("3,99", (1, 1)), (",".join(map(str, range(21))), (1, 20))]:
        again = servers.ask("a", "start", "w", "-p", f"ns={values}", "--wait", "--json")
        assert again.counts("s")[:2] == counts
    assert len(project.ledger()) == 22
    assert [run["run"] for run in listed("--limit", 2, "--before", 9)] == [8, 7]
    assert listed("--workflow", "other") == []


def test_a_local_run_and_a_server_share_a_home(project):
    project.workflow("""
        params: {who: local}
        steps: {s: {run: echo $who > mine; note $who; await_note "go $who"; cat mine}}
    """)
    first = project.start()
    project.await_note("local")
    project.spawn("serve", "-j", "1")
    wait_until((project.home / "join").exists, "the server is up")
    project.levada("submit", "-p", "who=served")
    project.await_note("served")

    def statuses():
        return [run["status"] for run in project.levada("runs", "--json").json]

    assert statuses() == ["running", "running"]
    project.note("go local")
    first.wait()
    project.note("go other")
    project.run("-p", "who=other")
    project.levada("gc")
    project.run("--listen", "127.0.0.1", code=2).says("serving")
    project.levada("serve", code=2).says("serving")
    project.note("go served")
    wait_until(lambda: statuses() == ["done"] * 3, "all are done")
    assert project.cat("s", "--run", 2) == "served\n"


def test_a_start_can_force_a_step_and_ask_again(project, alone):
    project.workflow("""
        name: w
        steps:
          make: {run: note make; echo same}
          look: {each: {x: make}, ask: {role: r, form: {ok: boolean}}}
    """)
    alone.start("a", "-j", "1")
    alone.ask("a", "publish").says("published w@1")
    alone.ask("a", "start", "w", "--force", "lok", code=2).says("no step `lok`", "make, look")

    def answer(run, value):
        [task] = alone.ask("a", "tasks", "--json").json
        alone.ask("a", "answer", task["id"], f"ok={value}")
        alone.await_status("a", run, status="done")

    alone.ask("a", "start", "w", "--wait", code=3)
    answer(1, "yes")
    alone.call("a", "start", "w", "--force", "look", "--force", "make", "--wait", code=3)
    alone.ask("a", "cat", "look").says("run 2 is waiting")
    answer(2, "no")
    alone.ask("a", "start", "w", "--wait")
    told = [alone.ask("a", "cat", "look", "--run", run).json["ok"] for run in (1, 2, 3)]
    assert (told, project.ledger()) == ([True, False, False], ["make", "make"])
