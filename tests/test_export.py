"""`levada export`."""

import gzip
import itertools
import json
import socket
import zipfile
from collections import Counter, defaultdict

import pytest
from rocrate.rocrate import ROCrate

from api import Server
from harness import files_under, wait_until
from traces import KNOTTED, SMALL, export, parents_of, sizes_of, tasks_of, trace

SECRET = "correct-horse-battery"


@pytest.fixture
def varied(project):
    """Run 2 has reused, failed, blocked and looped activations, and an inner workflow."""
    project.files({"texts/a.txt": "1\n", "texts/b c.txt": "2\n", "unused.txt": ""})
    project.write("helper.py", "ONE = 1")
    project.write("bin/twice", '#!/bin/sh\ncat "$1" "$1"\n', executable=True)
    project.write(
        "f.py",
        """
        import os
        import helper

        def count(item: str):
            return {"lines": len(item.split()) * helper.ONE}

        def picky(item: str):
            if "2" in item:
                raise ValueError(os.environ["TOKEN"])
            return item
        """,
    )
    project.write(
        "parts/inner.yaml",
        """
        inputs: {text: none.txt}
        steps:
          split: {each: {text: text}, run: 'cp "$text" 1.x; cp "$text" 2.x', out: "{n}.x"}
          join: {all: {split: split}, run: 'cat "$split"/*/*'}
        outputs: {join: join}
        """,
    )
    project.workflow(
        """
        name: varied
        params: {depth: 2}
        inputs: {texts: "texts/{name}.txt"}
        steps:
          double: {each: {texts: texts}, run: 'twice "$texts"'}
          count: {each: {item: double}, python: f.py:count}
          picky: {each: {item: texts}, python: f.py:picky, secrets: [TOKEN], allow_failures: 1}
          after: {each: {picky: picky}, run: 'cat "$picky"'}
          grow:
            each: {text: [double, grow]}
            run: 'cat "$text"; echo x; echo "{\\"n\\": $(grep -c x "$text")}" > .meta.json'
            until: meta.n >= 1
          nested: {each: {text: grow}, workflow: parts/inner.yaml}
          bundle: {all: {parts: nested}, run: 'mkdir -p o/empty; cat "$parts"/* > o/all', out: o}
        outputs: {counts.csv: count, nested: nested, bundle: bundle}
        """
    )
    project.env["TOKEN"] = SECRET
    project.run("--until", "double")
    project.run()
    return project


def test_wfformat_has_the_lineage_and_imports_again(varied, wfformat_schema):
    document = export(varied, "wfformat")
    wfformat_schema.validate(document)
    wanted = {"after.a": {"picky.a"}, "bundle": {"nested#2Fjoin.a", "nested#2Fjoin.b#20c"}}
    for key in ("a", "b#20c"):
        chain = [f"double.{key}", f"grow.{key}#r1", f"grow.{key}#r2"]
        chain += [f"nested#2Fsplit.{key}", f"nested#2Fjoin.{key}"]
        wanted |= {child: {parent} for parent, child in itertools.pairwise(chain)}
        wanted |= {chain[0]: set(), f"picky.{key}": set(), f"count.{key}": {chain[0]}}
    assert parents_of(document) == wanted
    for id, task in tasks_of(document).items():
        assert set(task["children"]) == {child for child in wanted if id in wanted[child]}
    executed = tasks_of(document, "execution")
    assert executed["double.a"]["levadaReusedFrom"] == 1
    assert executed["picky.b#20c"]["levadaError"] == "raised an error"
    assert sizes_of(document)["double:a"] == 4
    assert SECRET not in json.dumps(document)

    varied.levada("export", "wfformat", "-o", "out.json.gz")
    assert json.loads(gzip.decompress((varied.root / "out.json.gz").read_bytes())) == document
    varied.levada("import", "out.json.gz")
    again = export(varied, "wfformat", "--run", 3)
    assert (parents_of(again), sizes_of(again)) == (wanted, sizes_of(document))
    status = varied.levada("status", "--run", 3, "--json")
    assert (status.counts("picky"), status.counts("grow")) == ((1, 0, 0, 1), (4, 0, 0, 0))


def lanes_of(timeline):
    """Maps (machine, lane) to slices, and asserts that those do not overlap."""
    names, lanes = {}, defaultdict(list)
    for event in timeline["traceEvents"]:
        if event["ph"] == "M":
            names[event["name"], event["tid"]] = event["args"]["name"]
        else:
            lane = names["process_name", event["pid"]], names["thread_name", event["tid"]]
            lanes[lane].append(event)
    for slices in lanes.values():
        assert all(0 <= a["ts"] <= b["ts"] - a["dur"] for a, b in itertools.pairwise(slices))
    return lanes


def test_a_timeline_has_what_the_run_executed(varied):
    outcome = varied.levada("export", "trace").says("reused", ": 2")
    lanes = lanes_of(outcome.json)
    assert {machine for machine, _ in lanes} == {"localhost"}
    slices = [event for lane in lanes.values() for event in lane]
    executed = Counter(event["name"] for event in slices if event["cat"] == "executed")
    counted = varied.levada("status", "--json").executed
    assert executed == {step: count for step, count in counted.items() if step != "nested"}
    assert [event["args"]["key"] for event in slices if event["cat"] == "failed"] == ["b c"]


def test_a_timeline_takes_no_more_lanes_than_it_needs(project):
    tasks = {id: ("s", [], [], []) for id in "abc"} | {"d": ("s", ["a"], [], [])}
    text = trace(tasks).replace("node-7", "node-1", 1)
    project.write("t.json", text)
    project.levada("import", "t.json")
    lanes = lanes_of(project.levada("export", "trace").says("no start times").json)
    assert {lane: [event["ts"] for event in slices] for lane, slices in lanes.items()} == {
        ("node-1", "lane 1"): [0],
        ("node-7", "lane 1"): [0, 1_500_000],
        ("node-7", "lane 2"): [0],
    }


def test_a_workers_machine_is_named(project, fleet):
    project.workflow(SMALL)
    project.run()
    assert project.levada("why", "merge", "--json").json["lineage"]["activation"]["machine"] is None
    run, _ = fleet.start("--force", "merge", workers=1, shared=True)
    run.wait()
    host = socket.gethostname()
    assert f" on {host}" in project.levada("why", "merge").stdout
    assert set(lanes_of(export(project, "trace"))) == {(host, "lane 1")}


def test_a_server_exports_to_standard_output_only(project):
    project.workflow(SMALL)
    project.write("k.json", trace(KNOTTED))
    served = project.outside / "served"
    project.levada("import", "k.json", "--home", served)
    project.spawn("serve", "--listen", "127.0.0.1", "--home", served)
    wait_until((served / "join").exists, "the server listens")
    server = ["--server", served / "join"]
    assert set(parents_of(export(project, "wfformat", *server))) == set(KNOTTED)
    assert "3 tasks" in project.levada("graph", "--run", 1, *server).stdout
    project.levada("export", "trace", "-o", "t.json", *server, code=2).says("leave out -o")
    project.levada("import", "k.json", *server, code=2).says("--home")


def test_groups_and_stateful_filters_have_their_members_as_parents(project):
    project.write("rows.csv", "id,kind\na,x\nb,x\nc,y\n")
    project.write(
        "f.py",
        """
        class Count:
            seen = 0

            def __call__(self, item: str):
                self.seen += 1
                return self.seen
        """,
    )
    project.workflow(
        """
        inputs: {rows: {rows: rows.csv, key: id}}
        steps:
          copy: {each: {row: rows}, run: cat "$row"}
          pool: {group: {items: copy}, by: kind, run: ls "$items"}
          count: {each: {item: copy}, python: f.py:Count}
          last: {each: {n: count}, run: cat "$n"}
        """
    )
    project.run()
    parents = parents_of(export(project, "wfformat"))
    assert (parents["pool.x"], parents["pool.y"]) == ({"copy.a", "copy.b"}, {"copy.c"})
    assert (parents["count"], parents["last.b"]) == ({"copy.a", "copy.b", "copy.c"}, {"count"})


def references(value):
    if isinstance(value, dict):
        return {value["@id"]}
    return set().union(*map(references, value)) if isinstance(value, list) else set()


def test_a_crate(varied):
    varied.levada("export", "ro-crate", "-o", "crate")
    varied.levada("export", "ro-crate", "-o", "crate.zip")
    files = files_under(varied.root / "crate")
    assert not any(SECRET.encode() in data for data in files.values())
    entities = json.loads(files.pop("ro-crate-metadata.json"))["@graph"]
    code = ["levada.yaml", "parts/inner.yaml", "f.py", "helper.py", "bin/twice"]
    assert files == (
        {f"workflow/{name}": (varied.root / name).read_bytes() for name in code}
        | {
            f"inputs/texts/{name}": data
            for name, data in files_under(varied.root / "texts").items()
        }
        | {f"outputs/{name}": text.encode() for name, text in varied.results().items()}
    )
    with zipfile.ZipFile(varied.root / "crate.zip") as archive:
        assert {name: archive.read(name) for name in files} == files
        assert "outputs/bundle/empty/" in archive.namelist()
    ids = [entity["@id"] for entity in entities]
    assert len(set(ids)) == len(ids)
    mentioned = references([value for entity in entities for value in entity.values()])
    assert mentioned - set(ids) == {"https://w3id.org/ro/crate/1.1"}

    for name in ("crate", "crate.zip"):
        crate = ROCrate(varied.root / name)
        assert crate.mainEntity.id == "workflow/levada.yaml"
        profiles = [profile.id for profile in crate.root_dataset["conformsTo"]]
        assert "https://w3id.org/ro/wfrun/workflow/0.5" in profiles
        actions = {action["name"]: action for action in crate.get_by_type("CreateAction")}
        run = actions["Run 2 of varied"]
        assert run["instrument"] is crate.mainEntity
        assert {part["exampleOfWork"] for part in run["object"]} == set(crate.mainEntity["input"])
        assert {part["exampleOfWork"] for part in run["result"]} == set(crate.mainEntity["output"])
        assert [(it["name"], it["value"]) for it in run["object"] if "value" in it] == [
            ("depth", "2")
        ]
        assert [part.id for part in actions["double [b c]"]["object"]] == ["inputs/texts/b%20c.txt"]
        assert actions["double [a]"]["description"] == "Reused from run 1."
        assert actions["grow [a] (round 2)"]["object"] == actions["grow [a] (round 1)"]["result"]
        assert actions["picky [b c]"]["actionStatus"].endswith("FailedActionStatus")


def test_a_crate_says_who_answered(project):
    project.workflow("""
        inputs: {cases: {values: [a, b]}}
        steps: {look: {each: {x: cases}, ask: {role: r, form: {ok: boolean}}}}
    """)
    project.run(code=3)
    server = Server(project)
    for key, name in [("a", "ann"), ("b", "bo@lab")]:
        user = server.user(name, ["r"])
        user.post(f"/api/tasks/{user.tasks()[key]}/answer", {"ok": True})
    for folder in ("taken", "reused"):
        project.run()
        project.levada("export", "ro-crate", "-o", folder)
        actions = ROCrate(project.root / folder).get_by_type("CreateAction")
        agents = {it["name"]: it["agent"]["name"] for it in actions if "agent" in it}
        assert agents == {"look [a]": "ann", "look [b]": "bo@lab"}


def test_a_crate_says_what_it_lacks(varied):
    varied.write("texts/a.txt", "changed")
    varied.write("helper.py", f"ONE = 1  # {SECRET}")
    varied.edit("f.py", "lines", "rows")
    outcome = varied.levada("export", "ro-crate", "-o", "crate")
    outcome.says("helper.py holds the value of a secret", "f.py was modified", "only described: 1")
    assert not {"workflow/helper.py", "inputs/texts/a.txt"} & set(
        files_under(varied.root / "crate")
    )
    varied.levada("export", "ro-crate", "-o", "bare", "--no-data")
    assert {path.name for path in (varied.root / "bare").iterdir()} == {
        "workflow",
        "ro-crate-metadata.json",
    }
    assert len(ROCrate(varied.root / "bare").get("#run")["result"]) == 5


def test_a_crate_of_a_moved_project_with_awkward_paths(project):
    project.files({"ids.csv": "id\na\n", "flow/.env": "hidden"})
    project.write("lib/inner.yaml", "steps: {one: {run: echo 1}}\noutputs: {one: one}")
    project.write(
        "flow/levada.yaml",
        """
        params: {word: plain}
        inputs: {ids: {rows: ../ids.csv, key: id}}
        steps:
          lib: {workflow: ../lib/inner.yaml}
          say: {each: {row: ids}, run: echo $word, files: [.env], secrets: [TOKEN]}
        outputs: {one: lib}
        """,
    )
    project.env["TOKEN"] = SECRET
    project.run("flow", "-p", f"word=is {SECRET}")
    moved = project.root.rename(project.outside / "moved")
    project.levada("export", "ro-crate", "-o", "crate", cwd=moved).says(".env may hold credentials")
    files = files_under(moved / "crate")
    assert SECRET.encode() not in files.pop("ro-crate-metadata.json")
    code = {"workflow/flow/levada.yaml", "workflow/lib/inner.yaml"}
    assert set(files) == code | {"inputs/ids/ids.csv", "outputs/one.txt"}


def test_nothing_is_overwritten_unasked(project):
    project.workflow(SMALL)
    project.run()
    project.files({"kept.json": "mine", "kept.zip": "mine", "folder/file": "mine"})
    before = files_under(project.root)
    project.levada("export", "trace", "-o", "kept.json", code=2).says("exists", "--force")
    project.levada("export", "ro-crate", "-o", "kept.zip", code=2).says("exists")
    project.levada("export", "ro-crate", "-o", "folder", "--force", code=2).says("new or empty")
    project.levada("export", "wfformat", "-o", "folder", "--force", code=2).says("not a plain file")
    project.levada("export", "wfformat", "-o", "no/such", code=2).says("no folder")
    project.levada("export", "ro-crate", code=2).says("--output")
    assert files_under(project.root) == before
    project.levada("export", "trace", "-o", "kept.json", "--force")
    assert lanes_of(json.loads((project.root / "kept.json").read_text()))
