"""`levada why`."""

import re

from inspecting import DROPPING, reasons, walk, why


def test_why_traces_to_input_files(words):
    answer = why(words, "compare", "s1", "--members", 3)
    nodes = list(walk(answer["lineage"]))
    assert sorted(node["source"] for node in nodes if node["source"]) == [
        "in/s1.txt",
        "in/s10.txt",
        "in/s2.txt",
    ]
    assert [(node["name"], node["key"]) for node in nodes if node["shown_above"]] == [("tag", "s1")]
    assert (
        nodes[0]["document"]["digest"]
        == words.levada("ls", "compare", "s1", "--json").json[0]["digest"]
    )
    assert "and 1 more" in words.levada("why", "join").stdout


def test_why_names_what_changed(words):
    assert list(reasons(words, "tag", "s1")) == ["first_run"]
    words.run("-p", "suffix=y")
    assert reasons(words, "tag", "s1") == {
        "ingredient": 'since run 1, param suffix changed from "x" to "y"'
    }
    words.files({"in/s1.txt": "new", "in/s3.txt": "d"})
    (words.root / "in/s2.txt").unlink()
    words.run("-p", "suffix=y")
    assert "docs [s1]" in reasons(words, "tag", "s1")["input"]
    assert list(reasons(words, "tag", "s3")) == ["new_key"]
    assert "run 2" in reasons(words, "tag", "s10")["reused"]
    assert "1 changed (s1), 1 added (s3), 1 removed (s2)" in reasons(words, "join")["input"]
    words.edit("levada.yaml", "xargs cat", "xargs cat -u")
    words.run("-p", "suffix=y", "--force", "tag")
    assert list(reasons(words, "tag", "s1")) == ["forced"]
    assert "+ xargs cat -u" in reasons(words, "join")["ingredient"]


def test_why_names_a_file_that_a_filter_opened(project):
    project.files({"table.txt": "1", "levada.yaml": "steps: {read: {python: 'f.py:read'}}"})
    project.write("f.py", "def read():\n    return open('table.txt').read()\n")
    project.run()
    project.write("table.txt", "2")
    project.run()
    assert "table.txt" in reasons(project, "read")["fact"]


def test_why_finds_the_failure_that_blocks(words):
    words.write("in/s2.txt", "bad")
    words.run(code=1)
    assert why(words, "tag")["key"] == "s2"
    assert why(words, "compare", "s1")["state"] == "blocked"
    assert reasons(words, "compare", "s1") == {"failure": "tag [s2] failed: exit status 3"}
    words.levada("reproduce", "join", code=2).says("never started")


def test_why_finds_where_a_skip_began(project):
    project.workflow("""
        inputs: {n: {values: [1, 2]}}
        steps:
          some: {each: {n: n}, when: "key == '1'", run: echo $n}
          more: {each: {x: some}, run: cat $x}
          last: {each: {x: more}, run: cat $x}
    """)
    project.run()
    assert "key == '1'" in reasons(project, "some", "2")["when"]
    assert reasons(project, "last", "2")["skip"].startswith("some [2] was skipped")


def test_a_rebuilt_document_replaces_the_dropped_one(project):
    project.workflow("""
        steps:
          early: {run: seq 100, keep: needed}
          late: {each: {x: early}, run: wc -l < $x}
    """)
    project.run()
    project.edit("levada.yaml", "wc -l", "wc -w")
    assert project.run().executed == {"early": 1, "late": 1}
    states = [node["activation"]["state"] for node in walk(why(project, "late")["lineage"])]
    assert (states, list(reasons(project, "early"))) == (["executed", "rebuilt"], ["rebuilt"])


def test_a_failed_rebuild_is_not_called_reused(project):
    project.workflow(DROPPING + "      last: {each: {x: late}, run: cat $x}", ending="seq 100")
    project.edit("levada.yaml", "params:", "keep: needed\nparams:")
    project.run()
    project.edit("levada.yaml", "cat $x", "tac $x")
    (project.outside / "broken").touch()
    project.run(code=1)
    assert [why(project, step, "a")["state"] for step in ("early", "late")] == ["failed", "blocked"]


def test_why_names_a_meta_field_that_a_variable_respells(project):
    project.write("rows.csv", "id,read-length\na,50\n")
    project.workflow("""
        inputs: {rows: {rows: rows.csv, key: id}}
        steps:
          show: {each: {row: rows}, run: echo $meta_read_length}
    """)
    project.run()
    project.edit("rows.csv", "50", "75")
    project.run()
    assert re.search(
        "read_length changed from .?50.? to .?75", reasons(project, "show", "a")["meta"]
    )
