"""The `results/` folder."""

import csv
import io
import json
import shutil

import pytest

from harness import files_under

UPPER = """
    inputs: {docs: d/*.txt}
    steps:
      upper: {each: {doc: docs}, run: test -s $doc; tr a-z A-Z < $doc}
      whole: {all: {xs: upper}, run: xargs cat < $xs.list > o.csv, out: o.csv}
    outputs: {each: upper, summary: whole}
"""
RESULTS = {"each/a.txt": "A", "each/b.txt": "B", "summary.csv": "AB"}


@pytest.fixture
def done(project):
    project.files({"d/a.txt": "a", "d/b.txt": "b"})
    project.workflow(UPPER)
    project.run()
    return project


def test_results_are_ordinary_files_that_outlive_the_home(done):
    shutil.rmtree(done.home)
    assert done.results() == RESULTS
    path = done.root / "results/each/a.txt"
    assert (path.is_symlink(), path.stat().st_nlink, path.stat().st_mode & 0o200) == (0, 1, 0o200)
    assert done.run().executed == {"upper": 2, "whole": 1}
    assert done.results() == RESULTS


def test_a_deleted_result_comes_back_without_work(done):
    shutil.rmtree(done.root / "results/each")
    assert (done.run().executed, done.results()) == ({}, RESULTS)


@pytest.mark.parametrize("size", [10, 100_000, 3_000_000])
def test_editing_a_result_leaves_the_store_unharmed(project, size):
    project.workflow(f"steps: {{make: {{run: head -c {size} /dev/zero}}}}\noutputs: {{o: make}}")
    project.run()
    with (project.root / "results/o.txt").open("r+b") as result:
        result.write(b"edited")
    assert project.levada("cat", "make").data.rstrip(b"\n") == bytes(size)


def test_a_result_that_is_no_longer_yielded_is_taken_away(done):
    (done.root / "d/b.txt").unlink()
    done.run().says("b.txt")
    assert done.results() == {"each/a.txt": "A", "summary.csv": "A"}
    done.write("d/b.txt", "b")
    assert (done.run().executed, done.results()) == ({}, RESULTS)


def test_a_result_that_the_user_changed_is_not_taken_away(done):
    done.write("results/each/b.txt", "mine")
    done.write("results/each/notes.txt", "notes")
    (done.root / "d/b.txt").unlink()
    done.run().says("b.txt")
    assert done.results("each") == {"a.txt": "A", "b.txt": "mine", "notes.txt": "notes"}


@pytest.mark.parametrize("name", ["b.txt", "c.txt"], ids=["changed", "not-ours"])
def test_the_users_file_in_a_results_way_is_kept_and_named(done, name):
    done.write(f"results/each/{name}", "mine")
    done.write(f"d/{name}", "new")
    done.run().says(name)
    assert done.results("each")[name] == "NEW"
    assert list(files_under(done.root / "results").values()).count(b"mine") == 1


@pytest.mark.parametrize(("a", "options", "code"), [("", [], 1), ("a", ["--until", "upper"], 0)])
def test_a_failed_or_partial_run_takes_nothing_away(done, a, options, code):
    (done.root / "d/b.txt").unlink()
    done.write("d/a.txt", a)
    done.run(*options, code=code)
    assert done.results() == RESULTS


def test_two_workflows_in_one_folder_leave_each_others_results(done):
    done.run(done.write("other.yaml", "steps: {hi: {run: printf hi}}\noutputs: {hi: hi}"))
    done.run()
    assert done.results() == {**RESULTS, "hi.txt": "hi"}


def test_a_stream_of_json_is_written_as_one_table(project):
    project.write("f.py", """def f(n): return {"n": n, "note": 'a, "b"\\nc'}""")
    project.workflow("""
        inputs: {ns: {values: [10, 2]}}
        steps:
          tone: {each: {n: ns}, python: "f.py:f"}
        outputs: {tones.csv: tone, tones.jsonl: tone}
    """)
    project.run()
    results, note = project.results(), 'a, "b"\nc'
    assert sorted(results) == ["tones.csv", "tones.jsonl"]
    assert list(csv.DictReader(io.StringIO(results["tones.csv"]))) == [
        {"key": n, "n": n, "note": note} for n in ("2", "10")
    ]
    assert list(map(json.loads, results["tones.jsonl"].splitlines())) == [
        {"key": str(n), "n": n, "note": note} for n in (2, 10)
    ]


def test_a_table_of_malformed_json_is_an_error(project):
    project.workflow("steps: {words: {run: echo not json, ext: .json}}\noutputs: {t.csv: words}")
    assert project.run(code=None).says("t.csv").code in (1, 2)
    assert project.results() == {}


def test_two_workflows_in_one_folder_replace_each_others_results(done):
    other = "steps: {hi: {run: printf hi, ext: .csv}}\noutputs: {summary: hi}"
    done.run(done.write("other.yaml", other))
    assert done.results() == {**RESULTS, "summary.csv": "hi"}
    done.run()
    assert done.results() == RESULTS


def test_a_result_can_turn_from_a_file_into_a_folder_and_back(project):
    folder, file = "mkdir x; printf b > x/b", "printf a > x"
    for command, results in [(file, {"o": "a"}), (folder, {"o/b": "b"}), (file, {"o": "a"})]:
        project.workflow(f"steps: {{make: {{run: {command}, out: x}}}}\noutputs: {{o: make}}")
        project.run()
        assert project.results() == results


def test_a_link_in_a_results_way_is_not_written_through(done):
    shutil.rmtree(done.root / "results/each")
    (done.root / "results/each").symlink_to(done.outside)
    done.run().says("each.kept")
    assert not (done.outside / "a.txt").exists()
    assert done.results("each") == {"a.txt": "A", "b.txt": "B"}


def test_text_is_a_number_in_a_table_only_if_it_reads_back_the_same(project):
    project.workflow("""
        inputs: {texts: {values: ["08", "1e5", "42", "=1+1"]}}
        steps:
          say: {each: {text: texts}, run: echo "$text"}
        outputs: {t.jsonl: say, t.csv: say}
    """)
    project.run()
    rows = map(json.loads, project.results()["t.jsonl"].splitlines())
    assert {row["key"]: row["value"] for row in rows} == {
        "08": "08",
        "1e5": "1e5",
        "42": 42,
        "=1+1": "=1+1",
    }
    assert "'=1+1,'=1+1" in project.results()["t.csv"].splitlines()


def test_a_path_with_the_key_puts_streams_side_by_side(done):
    paths = """{"{key}/in{ext}": docs, "{key}/upper.csv": upper, "all-{key}.{ext}": whole}"""
    done.edit("levada.yaml", "{each: upper, summary: whole}", paths)
    expected = {"a/in.txt": "a", "a/upper.csv": "A", "b/in.txt": "b", "b/upper.csv": "B"}
    expected["all-result.csv"] = "AB"
    done.run()
    assert done.results() == expected
    done.levada("export", "ro-crate", "-o", "crate")
    assert files_under(done.root / "crate/outputs") == files_under(done.root / "results")

    (done.root / "d/b.txt").unlink()
    done.run()
    assert sorted(done.results()) == ["a/in.txt", "a/upper.csv", "all-result.csv"]


def test_two_paths_with_the_key_cannot_share_a_file(done):
    paths = """{"{key}.txt": docs, "{key}{ext}": upper}"""
    done.edit("levada.yaml", "{each: upper, summary: whole}", paths)
    done.run(code=1).says(
        "two results need the path results/a.txt: the key `a` of `docs` (output `{key}.txt`), "
        "and the key `a` of `upper` (output `{key}{ext}`)"
    )
    assert done.results() == RESULTS


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (
            "{all: whole, all.csv: upper}",
            "all.csv: the document of `whole` (output `all`), and the table of `upper`",
        ),
        (
            '{"{key}{ext}": docs, "{key}.txt/up": upper}',
            "of `docs` (output `{key}{ext}`), and as a folder the key",
        ),
    ],
)
def test_a_clash_of_results_names_both_and_costs_no_work(done, paths, message):
    done.edit("levada.yaml", "{each: upper, summary: whole}", paths)
    done.run(code=1).says(message)
    done.edit("levada.yaml", paths, "{other: upper}")
    assert done.run().executed == {}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("{sample}.txt", "only `{key}` and `{ext}`"),
        ("all{ext}", "`{ext}` must end a name"),
        ("{key}/{ext}", "`{ext}` must end a name"),
        ("...{ext}/{key}", "`results/`"),
    ],
)
def test_a_path_that_cannot_be_filled_is_refused(project, path, message):
    project.workflow(UPPER.replace("{each: upper,", f'{{"{path}": upper,'))
    project.levada("check", code=2).says(message)


def test_a_caller_knows_a_path_with_the_key_by_its_stream(done):
    done.edit("levada.yaml", "{each: upper,", '{"{key}.up": upper,')
    outer = "steps: {inner: {workflow: levada.yaml}}\noutputs: {got: inner.upper}"
    done.run(done.write("outer.yaml", outer))
    assert done.results("got") == {"a.txt": "A", "b.txt": "B"}


def test_the_key_column_takes_the_place_of_none_of_a_row(project):
    project.write("f.py", "def f(x): return {'key': 'own', 'document_key': 'too'}")
    project.workflow("""
        inputs: {x: {values: [a]}}
        steps: {f: {each: {x: x}, python: "f.py:f"}}
        outputs: {t.csv: f}
    """)
    project.run()
    assert project.results()["t.csv"].split() == [
        "document_document_key,key,document_key",
        "a,own,too",
    ]
