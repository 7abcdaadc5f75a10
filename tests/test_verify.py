"""`levada verify`, and runs that meet damage."""

import os
import shutil

import pytest

from harness import files_under
from storage import KEYS, add_step, assert_intact, filled, flip, gc, holder_of, stock


@pytest.fixture
def done(project):
    return stock(project)


def problems(project):
    report = project.levada("verify", "--json", code=1).json
    assert not report["ok"]
    return [(found["step"], found["key"], found["problem"]) for found in report["problems"]]


def delete(path, _):
    path.unlink()


def truncate(path, at):
    path.chmod(0o644)
    os.truncate(path, at + 100)


def assert_mended(project, executed):
    results = project.results()
    assert (project.run().executed, project.results()) == (executed, results)
    assert_intact(project)
    assert project.run().executed == {}
    for step, size in (("small", 10000), ("large", 1_200_000)):
        assert [project.cat(step, k) for k in KEYS] == [
            filled(f"{step} {k} one", size) for k in KEYS
        ]


def test_an_intact_home_is_counted_and_left_as_it_is(done):
    before = files_under(done.home)
    report = done.levada("verify", "--json").json
    assert (report["ok"], report["documents"]) == (True, 12)
    assert report["bytes"] == 3 * (2 * 1_210_000 + 68)
    done.levada("verify").says("12 documents", "intact")
    assert files_under(done.home) == before


@pytest.mark.parametrize(
    ("step", "text", "harm", "problem"),
    [
        ("large", "large b", delete, "missing"),
        ("large", "large b", truncate, "damaged"),
        ("large", "large b", flip, "damaged"),
        ("small", "small b", flip, "damaged"),
        ("folder", "LARGE B", delete, "missing"),
        ("folder", "SMALL B", flip, "damaged"),
    ],
)
def test_one_harmed_document_is_found_and_rebuilt_alone(done, step, text, harm, problem):
    harm(*holder_of(done, text))
    assert problems(done) == [(step, "b", problem)]
    done.levada("verify", code=1).says(f"{step} [b]", "rebuilds")
    assert_mended(done, {step: 1})


@pytest.mark.parametrize("compacted", [False, True], ids=["whole", "compacted"])
@pytest.mark.parametrize("harm", [delete, truncate, flip])
def test_a_harmed_pack_loses_only_what_is_gone_from_it(project, harm, compacted):
    project.workflow("""
        steps:
          s1: {run: seq -f one%g 500}
          s2: {each: {x: s1}, run: sed s/one/two/ $x}
          s3: {each: {x: s2}, run: sed s/two/three/ $x}
          s4: {each: {x: s3}, run: sed s/three/four/ $x}
    """)
    project.run()
    if compacted:
        gc(project, "--step", "s1")
    harm(*holder_of(project, "three1"))
    lost = {delete: ["s1", "s2", "s3", "s4"][compacted:], truncate: ["s3", "s4"], flip: ["s3"]}
    assert [step for step, _, _ in problems(project)] == lost[harm]
    gc(project)
    needed = ["s1"] if harm is delete else []
    assert project.run().executed == dict.fromkeys(lost[harm] + needed, 1)
    assert project.lines("s4") == [f"four{n}" for n in range(1, 501)]
    assert_intact(project)


@pytest.mark.parametrize("at", [0, 7, 8, 15, 16, 23])
def test_damage_to_the_table_of_a_compacted_pack_is_found(done, at):
    gc(done, "--step", "folder")
    [pack] = (done.home / "store").glob("*.compact")
    flip(pack, at)
    # One more byte for a stretch that ends the file harms nothing.
    if done.levada("verify", code=None).code:
        assert problems(done)
    gc(done)
    shutil.rmtree(done.root / "results")
    done.run()
    assert_mended(done, {})


def test_a_damaged_log_is_reported_once_and_reruns_nothing(project):
    project.workflow("steps: {talk: {run: seq -f chatter%g 100 >&2; seq 100}}")
    project.run()
    flip(*holder_of(project, "chatter"))
    project.levada("verify", code=1).says("the log of talk")
    assert project.run().executed == {}
    assert_intact(project)


@pytest.mark.parametrize("step", ["small", "large"])
@pytest.mark.parametrize(
    "action",
    ["run: cat $x $x", 'run: cat < "$x"', "python: 'f.py:data'", "python: 'f.py:path'"],
    ids=["file", "stdin", "bytes", "path"],
)
def test_a_step_is_never_given_damaged_bytes_silently(done, step, action):
    filters = """
        from pathlib import Path
        def data(x: bytes): return x
        def path(x: Path): return x.read_bytes()
    """
    done.write("f.py", filters)
    flip(*holder_of(done, f"{step} b"))
    add_step(done, f"new: {{each: {{x: {step}}}, {action}}}")
    done.run(code=1).says("damaged", "levada verify")
    assert problems(done) == [(step, "b", "damaged")]
    assert done.run().executed[step] == 1
    assert done.cat("new", "b").startswith(f"{step} b one\n")


@pytest.mark.parametrize("step", ["small", "large"])
def test_damaged_bytes_reach_neither_results_nor_a_successful_cat(done, step):
    flip(*holder_of(done, f"{step} b"))
    done.levada("cat", step, "b", code=1).says("damaged")
    done.edit("levada.yaml", "sums: sum", f"sums: sum, more: {step}")
    done.run(code=1).says("damaged", "levada verify")
    assert "more/b.txt" not in done.results()
    assert [path.name for path in (done.root / "results").iterdir()] == ["sums"]
    problems(done)
    assert done.run().executed == {step: 1}
    assert done.results("more")["b.txt"].startswith(f"{step} b one\n")


def test_a_journal_that_is_no_database_is_named(done):
    (done.home / "journal.db").write_bytes(b"not a database" * 1000)
    before = files_under(done.home / "store")
    for command in ("verify", "gc", "run"):
        assert done.levada(command, code=None).says("journal").code in (1, 2)
    assert files_under(done.home / "store") == before
