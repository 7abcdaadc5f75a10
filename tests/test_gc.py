"""`levada gc` frees bytes and keeps records."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from harness import files_under, wait_until
from storage import KEYS, KIB, MIB, add_step, assert_intact, filled, gc, size_of, stock

MICROSECONDS_A_DAY = 86_400_000_000
EVERY_STEP = {"small": 3, "large": 3, "folder": 3, "sum": 3}


@pytest.fixture
def done(project):
    return stock(project)


def stored(project):
    return size_of(project.home / "store")


def has(project, step, key, *args):
    return project.levada("cat", step, key, *args, code=None).code == 0


def test_without_a_home_there_is_nothing_to_do(project):
    assert gc(project)["freed_bytes"] == 0
    assert_intact(project)
    assert list(project.root.iterdir()) == []


def test_by_default_only_what_the_latest_run_does_not_use_is_freed(done):
    one_run, first_results = stored(done), done.results()
    assert gc(done)["freed_bytes"] == 0
    done.run("-p", "salt=two")
    report = gc(done)
    assert (report["dropped"], report["freed_bytes"]) == (12, one_run)
    assert report["store_bytes"] == stored(done) == one_run
    assert done.cat("large", "b") == filled("large b two", 1_200_000)
    done.levada("cat", "large", "b", "--run", 1, code=1).says("not kept")
    assert done.run("-p", "salt=two").executed == {}
    assert_intact(done)
    assert done.run().executed == EVERY_STEP
    assert done.results() == first_results


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(done):
    before = files_under(done.home)
    foretold = gc(done, "--step", "small", "--step", "large", "--dry-run")
    done.levada("gc", "--step", "large", "-n").says("would free")
    assert files_under(done.home) == before
    assert foretold["packs_compacted"] == 1
    assert gc(done, "--step", "small", "--step", "large") == {**foretold, "dry_run": False}
    assert foretold["store_bytes"] == stored(done)


@pytest.mark.parametrize("choice", [("--max-size", "0"), ("--older-than", "0s"), ("--run", "1")])
def test_the_newest_results_stay_and_a_rerun_executes_nothing(done, choice):
    results = done.results()
    assert gc(done, *choice)["dropped"] == 9
    assert stored(done) < KIB
    shutil.rmtree(done.root / "results")
    assert (done.run().executed, done.results()) == ({}, results)
    assert gc(done, *choice)["dropped"] == 0
    assert_intact(done)


def test_age_counts_from_the_last_use(done):
    done.run("-p", "salt=two")
    with closing(sqlite3.connect(done.home / "journal.db")) as journal, journal:
        journal.execute("UPDATE runs SET started = started - ?", [10 * MICROSECONDS_A_DAY])
    done.run()
    assert gc(done, "--older-than", "11d")["dropped"] == 0
    assert gc(done, "--older-than", "9d")["dropped"] == 12
    assert [has(done, "large", "a", "--run", run) for run in (1, 2)] == [True, False]


def test_a_run_frees_only_what_no_later_one_used(done):
    done.run()
    assert gc(done, "--run", 1)["freed_bytes"] == 0
    assert gc(done, "--run", 2, "--older-than", "1d")["freed_bytes"] == 0
    assert gc(done, "--run", 2, "--step", "large")["dropped"] == 3


def test_a_size_frees_the_longest_unused_first_and_no_more_than_it_must(done):
    for salt in ("two", "six", "one"):
        done.run("-p", f"salt={salt}")
    assert gc(done, "--max-size", "1G")["freed_bytes"] == 0
    gc(done, "--max-size", "15M")
    assert 13 * MIB < stored(done) <= 15 * MIB
    kept = [sum(has(done, "large", key, "--run", run) for key in KEYS) for run in (2, 3, 4)]
    assert kept == [0, 3, 3]
    done.levada("gc", "--max-size", "1").says("more than --max-size")


@pytest.mark.parametrize("choice", [("--step", "smal"), ("--run", "9")])
def test_an_unknown_step_or_run_frees_nothing(done, choice):
    before = stored(done)
    done.levada("gc", "--max-size", 0, *choice, code=2).says(choice[1])
    assert stored(done) == before


@pytest.mark.parametrize(
    ("step", "rebuilt", "expected"),
    [
        ("{each: {x: small}, when: key == 'b', run: head -1 $x}", {"small": 1}, "small b one\n"),
        ("{each: {x: large}, when: key == 'c', run: head -1 $x}", {"large": 1}, "large c one\n"),
        (
            "{each: {d: folder}, when: key == 'a', run: ls $d; head -1 $d/y}",
            {"small": 1, "large": 1, "folder": 1},
            "empty\nx\ny\nLARGE A ONE\n",
        ),
        ("{each: {x: sum}, when: key == 'a', run: wc -c < $x}", {}, "68\n"),
    ],
    ids=["packed", "large", "directory", "result"],
)
def test_a_new_step_rebuilds_exactly_what_it_needs(done, step, rebuilt, expected):
    gc(done, "--max-size", 0)
    add_step(done, f"new: {step}")
    assert (done.run().executed, done.cat("new")) == ({**rebuilt, "new": 1}, expected)
    assert done.run().executed == {}
    assert_intact(done)


def test_a_new_output_of_a_dropped_step_is_rebuilt(done):
    gc(done, "--max-size", 0)
    done.edit("levada.yaml", "sums: sum", "sums: sum, smalls: small")
    assert done.run().executed == {"small": 3}
    assert done.results("smalls") == {f"{k}.txt": filled(f"small {k} one", 10000) for k in KEYS}


def test_a_pack_is_compacted_again_and_again(project):
    steps = "wxyz"
    project.write("n.txt", "".join(f"{n}\n" for n in range(200)))
    project.write("f.py", "".join(f"def {s}(n: str): return f'{s}{{n}},' * 99\n" for s in steps))
    lines = "".join(f"  {s}: {{each: {{n: ns}}, python: 'f.py:{s}'}}\n" for s in steps)
    project.workflow(f"inputs: {{ns: {{lines: n.txt}}}}\nsteps:\n{lines}")
    project.run()
    for at, gone in enumerate("xzw"):
        before = stored(project)
        assert gc(project, "--step", gone)["packs_compacted"] == 1
        assert stored(project) < before - 80_000
        for step in set(steps) - set("xzw"[: at + 1]):
            assert project.lines(step) == [f"{step}{n}," * 99 for n in range(200)]
        assert project.run().executed == {}
        assert_intact(project)
    assert gc(project)["packs_compacted"] == 0
    add_step(project, "both: {all: {xs: x, ys: y}, run: cat $xs/8.txt $ys/9.txt}")
    assert project.run().executed == {"x": 200, "both": 1}
    assert project.cat("both") == "x7," * 99 + "y8," * 99


def test_a_compaction_that_was_killed_is_finished(done):
    [pack] = (done.home / "store").glob("*.pack")
    whole = pack.read_bytes()
    gc(done, "--step", "folder")
    compacted = stored(done)
    pack.write_bytes(whole)
    pack.with_name("draft-abc").write_bytes(whole[:100])
    assert_intact(done)
    gc(done)
    assert stored(done) == compacted
    assert done.cat("small", "c") == filled("small c one", 10000)


def test_equal_bytes_stay_for_the_step_that_keeps_them(project):
    project.workflow("steps: {one: {run: seq 300000}, twin: {run: seq 1 300000}}")
    project.run()
    assert gc(project, "--step", "one")["freed_bytes"] == 0
    assert project.lines("twin")[-1] == "300000"


def test_what_cannot_be_repeated_stays(project):
    project.workflow("steps: {fetch: {run: seq 1000, cache: false}}")
    project.run()
    gc(project, "--max-size", 0)
    assert len(project.lines("fetch")) == 1000


def test_partial_and_killed_runs_do_not_outdate_the_work_before_them(done):
    done.edit("levada.yaml", "| sha256sum", "| sha256sum; test -e <outside>/mended")
    done.run("-p", "salt=two", code=1)
    done.run("-p", "salt=two", "--until", "small")
    add_step(done, "hold: {run: note held; await_note never}")
    running = done.start("--until", "hold")
    done.await_note("held")
    running.signal(signal.SIGKILL)
    running.wait(-9)
    assert gc(done)["dropped"] == 0
    assert [has(done, "large", "a", "--run", run) for run in (1, 2)] == [True, True]


def test_beside_a_live_run_all_that_it_needs_stays(done):
    done.write("old.yaml", "name: old\nsteps: {numbers: {run: seq 1000}}")
    done.run("old.yaml")
    add_step(done, "fresh: {run: fill fresh 1300000}")
    add_step(done, "gate: {each: {x: fresh}, run: note held; await_note freed; seq 100}")
    late = (
        "late: {each: {x: small, y: large}, with: {g: gate, f: fresh}, run: cat $x $y $f | wc -c}"
    )
    add_step(done, late)
    running = done.start()
    done.await_note("held")
    assert gc(done, "--max-size", 0)["live_run"] == 3
    wait_until(lambda: done.levada("cat", "fresh", code=None).code == 0, "`fresh` is stored")
    gc(done, "--max-size", 0)
    assert_intact(done)
    done.note("freed")
    assert running.wait().executed == {"fresh": 1, "gate": 1, "late": 3}
    assert done.lines("late") == ["2510000"] * 3
    done.levada("cat", "numbers", "--run", 2, code=1).says("not kept")
    assert_intact(done)


READER = """
    name: reader
    inputs: {xs: {dataset: stock/<step>}}
    steps: {first: {each: {x: xs}, run: head -1 $x}}
"""


def test_a_dataset_in_use_stays(done):
    done.write("reader.yaml", READER, step="small")
    done.run("reader.yaml")
    gc(done, "--max-size", 0)
    assert stored(done) < MIB
    assert done.run("reader.yaml").executed == {}
    done.edit("reader.yaml", "head -1", "head -n 1")
    done.run("reader.yaml")
    assert done.lines("first") == [f"small {key} one" for key in KEYS]


def test_a_dataset_that_was_freed_says_how_to_bring_it_back(done):
    gc(done, "--step", "large")
    done.write("reader.yaml", READER, step="large")
    done.run("reader.yaml", code=2).says("stock/large", "--force")
    done.run("--force", "large")
    assert done.run("reader.yaml").executed == {"first": 3}


def test_what_a_killed_run_left_in_its_folders_is_freed(project):
    project.workflow("steps: {bulky: {run: seq 900000 > scrap; note held; await_note never}}")
    running = project.start()
    project.await_note("held")
    gc(project)
    running.signal(signal.SIGKILL)
    running.wait(-9)
    project.assert_no_process_is_left()
    assert size_of(project.home) > 5 * MIB
    gc(project)
    assert size_of(project.home) < MIB


def test_projects_of_one_name_that_share_a_home_each_keep_their_results(project):
    for folder in ("a", "b"):
        text = f"steps: {{o: {{run: echo {folder}; head -c 2M /dev/zero}}}}\noutputs: {{o: o}}"
        project.run(project.write(f"{folder}/same/levada.yaml", text))
    assert project.levada("gc", "--json").json["dropped"] == 0
