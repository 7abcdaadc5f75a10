"""`levada import`."""

import gzip
import json
from collections import Counter
from xml.etree import ElementTree

import pytest

from harness import files_under
from traces import KNOTTED, SMALL, export, parents_of, sizes_of, tasks_of, trace


@pytest.fixture
def knotted(project):
    project.write("k.json", trace(KNOTTED))
    project.levada("import", "k.json").says("run 1", "5 tasks in 3 steps")
    return project


def test_an_import_is_a_past_run(knotted):
    [run] = knotted.levada("runs", "--json").json
    assert (run["imported"], run["started"], run["seconds"]) == (True, "2020-04-01T06:05:08Z", 9)
    assert "imported" in knotted.levada("runs").stdout
    assert (
        "imported from k.json (WfFormat 1.5, run by Pegasus 1)" in knotted.levada("status").stdout
    )
    assert knotted.levada("status", "--json").executed == {"merge": 3, "sort": 1, "tidy": 1}
    listed = knotted.levada("ls", "merge", "--json").json
    assert [(file["key"], file["size"], file["digest"]) for file in listed] == [
        ("a/one", 300, None),
        ("b/second", 600, None),
        ("d/last", 400, None),
    ]
    knotted.levada("cat", "merge", code=2).says("imported", "no bytes")
    knotted.levada("reproduce", "merge", "a", code=2).says("imported")
    knotted.levada("export", "ro-crate", "-o", "crate", code=2).says("imported")
    assert sorted(path.name for path in knotted.root.iterdir()) == [".levada", "k.json"]


def test_why_follows_tasks_through_cycles_of_steps(knotted):
    node, chain = knotted.levada("why", "tidy", "e", "--json").json["lineage"], []
    while node["inputs"]:
        [[node]] = [binding["documents"] for binding in node["inputs"]]
        chain.append(node["key"])
    assert chain == ["d", "c//the/third", "b/second", "a/one", "raw"]
    work = knotted.levada("why", "sort", "c", "--json").json["lineage"]["activation"]
    wanted = {"seconds": 1.5, "peak_memory": 2048, "input_size": 600, "machine": "node-7"}
    assert work == work | wanted | {"started": None}
    assert "1.5 s on node-7" in knotted.levada("why", "sort", "c").stdout


def test_graph_draws_a_run(knotted):
    dot = knotted.levada("graph", "--run", 1, "-f", "dot").stdout
    assert dot.count("->") == 5
    assert dot.count("constraint=false") == 2
    assert "3 tasks" in "".join(
        ElementTree.XML(knotted.levada("graph", "--run", 1).data).itertext()
    )
    knotted.workflow(SMALL)
    knotted.run()
    assert knotted.levada("graph", "--run", 2).stdout == knotted.levada("graph").stdout
    knotted.levada("graph", "levada.yaml", "--run", 2, code=2)


def test_nextflow_steps_go_by_name(project):
    project.write("n.json", trace(KNOTTED, system="Nextflow"))
    project.levada("import", "n.json")
    assert set(project.levada("status", "--json").executed) == {
        f"{step}-name" for step in ("merge", "sort", "tidy")
    }


def test_importing_again_changes_nothing(knotted):
    knotted.write("other-name", gzip.compress(trace(KNOTTED).encode()))
    before = files_under(knotted.home)
    reports = knotted.levada("import", "k.json", "other-name", "--json").json
    assert [(report["status"], report["run"]) for report in reports] == [("unchanged", 1)] * 2
    assert files_under(knotted.home) == before


def test_imports_at_once_add_each_trace_once(knotted):
    names = [knotted.write(f"{n}.json", trace(KNOTTED, name=f"w{n}")) for n in range(5)]
    for running in [knotted.spawn("import", *names) for _ in range(3)]:
        running.wait()
    assert len(knotted.levada("runs", "--json").json) == 6


def test_an_import_does_not_disturb_own_runs(project):
    project.workflow(SMALL)
    project.write("k.json", trace(KNOTTED))
    project.run()
    verified = project.levada("verify", "--json").json
    project.levada("import", "k.json")
    assert project.levada("status", "--json").json["run"] == 1
    assert project.lines("merge") == ["1", "2"]
    assert project.levada("verify", "--json").json == verified
    project.levada("gc")
    project.levada("gc", "--run", 2)
    assert project.lines("merge") == ["1", "2"]
    assert project.run().counts("merge") == (0, 2, 0, 0)
    project.write(
        "reader.yaml", "inputs: {d: {dataset: w/merge}}\nsteps: {copy: {each: {d: d}, run: cat $d}}"
    )
    project.write("later.json", trace(KNOTTED) + "\n")
    project.levada("import", "later.json")
    project.run("reader.yaml")
    assert project.lines("copy") == ["1", "2"]


def test_importing_beside_a_live_run(project):
    project.workflow("steps: {slow: {run: 'note started; await_note go; echo done'}}")
    project.write("k.json", trace(KNOTTED))
    running = project.start()
    project.await_note("started")
    project.levada("import", "k.json")
    assert project.levada("status", "--json").json["status"] == "running"
    project.note("go")
    running.wait()
    assert project.lines("slow") == ["done"]


def test_files_without_declared_parents(project):
    project.write("implied.json", trace({"b": ("s", [], ["x"], []), "a": ("s", [], [], ["x"])}))
    rewritten = {"a": ("s", [], ["x"], []), "b": ("s", ["a"], ["x"], ["x"])}
    project.write("rewritten.json", trace(rewritten))
    project.levada("import", "implied.json", "rewritten.json")
    for run in (1, 2):
        assert parents_of(export(project, "wfformat", "--run", run)) == {"a": set(), "b": {"a"}}


def dax(body):
    return f'<adag version="2.1" name="w">{body}</adag>'


REFUSED = {
    "empty": "",
    "neither": "name: w",
    "UTF-8": b"{\xff",
    "JSON is not valid": trace(KNOTTED)[:-9],
    "no `schemaVersion`": "{}",
    "WfFormat `1.3`": '{"schemaVersion": "1.3"}',
    "missing field `workflow`": '{"schemaVersion": "1.5", "name": "w"}',
    "no tasks": trace({}),
    "parent `z`, which is no task": trace({"a": ("s", ["z"], [], [])}),
    "depends on itself": trace({"a": ("s", ["b"], [], []), "b": ("s", ["a"], [], [])}),
    "run time is negative": trace(KNOTTED).replace("1.5,", "-1,"),
    "over 100 years": trace(KNOTTED).replace("1.5,", "1e300,"),
    "longer than 8 KiB": trace({"a" * 9000: ("s", [], [], [])}),
    "JSON is nested": '{"a":' + "[" * 100_000,
    "200 times its size": gzip.compress(b" " * (9 << 20)),
    "cut short": gzip.compress(trace(KNOTTED).encode())[:-20],
    "DOCTYPE": '<!DOCTYPE adag [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><adag name="&b;"/>',
    "XML is nested": dax("<a>" * 100_000),
    "not DAX": "<html/>",
    "</adag> is missing": '<adag><job id="a" name="s"/>',
    "two tasks are `a`": dax('<job id="a" name="s"/>' * 2),
    "line 2: `soon` is not a number": dax('\n<job id="a" name="s" runtime="soon"/>'),
    "`z`, which is no job": dax('<job id="a" name="s"/><child ref="z"><parent ref="a"/></child>'),
}


def test_bad_files_are_refused_and_stop_no_other(project):
    names = [project.write(f"bad{at}", text).name for at, text in enumerate(REFUSED.values())]
    with (project.root / "huge").open("wb") as sparse:
        sparse.truncate(2 << 30)
    project.levada("import", names[0], code=2).says("cannot import bad0")
    assert not project.home.exists()
    project.write("good", trace(KNOTTED))
    *bad, good = project.levada("import", "--json", *names, "huge", "absent", "good", code=2).json
    for cause, report in zip([*REFUSED, "1 GiB", "No such file"], bad, strict=True):
        assert cause in report["error"]
    assert (good["status"], good["run"]) == ("imported", 1)


def test_every_public_trace(project, shared, wfformat_schema):
    files = sorted((shared / "data/traces/wfformat").glob("*/*.json*"))
    reports = project.levada("import", "--json", *files).json
    assert [(report["status"], report["warnings"]) for report in reports] == [("imported", [])] * 72
    smallest = {}
    for file, report in sorted(zip(files, reports, strict=True), key=lambda it: it[1]["tasks"]):
        smallest.setdefault(file.parent, (file, report["run"]))
    for file, run in smallest.values():
        given = json.loads(file.read_bytes())
        back = export(project, "wfformat", "--run", run)
        wfformat_schema.validate(back)
        assert parents_of(back) == parents_of(given)
        assert sizes_of(back) == sizes_of(given)
        executed, ours = tasks_of(given, "execution"), tasks_of(back, "execution")
        for id, task in executed.items():
            assert ours[id]["runtimeInSeconds"] == pytest.approx(task["runtimeInSeconds"])
            for field in ("memoryInBytes", "machines", "readBytes"):
                assert (ours[id].get(field) or None) == (task.get(field) or None)
        steps = [task["command"]["program"] for task in executed.values()]
        if file.parent.name == "nf-core":
            steps = [task["name"] for task in tasks_of(given).values()]
        assert project.levada("status", "--json", "--run", run).executed == Counter(steps)


def test_every_public_dax(project, shared):
    files = sorted((shared / "data/traces/dax").glob("*.xml"))
    reports = project.levada("import", "--json", *files, code=2).json
    for file, report in zip(files, reports, strict=True):
        if file.name == "Epigenomics_997.xml":
            assert "is negative" in report["error"]
            continue
        root = ElementTree.parse(file).getroot()
        parents = {job.get("id"): set() for job in root.iterfind("{*}job")}
        for child in root.iterfind("{*}child"):
            parents[child.get("ref")] |= {parent.get("ref") for parent in child}
        assert parents_of(export(project, "wfformat", "--run", report["run"])) == parents, file
