"""What runs again after a change, and what does not."""

import os
import shutil

import pytest

WORKFLOW = """
    params: {mark: "!", spare: 0}
    inputs:
      docs: d/*.txt
      rows: {rows: s.csv, key: id, files: [file]}
    steps:
      script: {each: {doc: docs}, run: shout $doc}
      marked: {each: {doc: docs}, run: echo "$(cat $doc)$mark"}
      sheet: {each: {row: rows, file: rows.file}, run: echo $meta_site $(cat $file)}
      filter: {each: {doc: docs}, python: "f.py:wrap"}
      other: {each: {doc: docs}, python: "g.py:size"}
      sizes: {all: {xs: other}, run: xargs cat < $xs.list}
    outputs: {script: script, marked: marked, sheet: sheet, filter: filter, sizes: sizes}
"""
EVERYTHING_OF_A = {"script": 1, "marked": 1, "sheet": 1, "filter": 1, "other": 1}


@pytest.fixture
def done(project):
    project.files(
        {
            "d/a.txt": "one",
            "d/b.txt": "three",
            "s.csv": "id,file,site,remark\na,d/a.txt,north,tpyo\nb,d/b.txt,south,fine\n",
            "f.py": "import helper\ndef wrap(doc): return helper.EDGE + doc",
            "g.py": "def size(doc): return len(doc)",
            "helper.py": "EDGE = '['",
        }
    )
    project.write("bin/shout", '#!/bin/sh\ntr a-z A-Z < "$1"\n', executable=True)
    project.write("bin/unused", "#!/bin/sh\necho idle\n", executable=True)
    project.workflow(WORKFLOW)
    project.run()
    return project


def test_a_second_run_executes_nothing_and_touches_no_result(done):
    result = done.root / "results/script/a.txt"
    before = done.results(), result.stat().st_ctime_ns
    run = done.run(env={"UNRELATED": "1"})
    assert (run.executed, run.counts("script")) == ({}, (0, 2, 0, 0))
    assert (done.results(), result.stat().st_ctime_ns) == before


@pytest.mark.parametrize(
    ("name", "old", "new", "executed", "changed"),
    [
        ("bin/shout", "A-Z", "B-ZA", {"script": 2}, {"script/a.txt": "POF"}),
        ("bin/unused", "idle", "busy", {}, {}),
        ("helper.py", "[", "(", {"filter": 2}, {"filter/a.txt": "(one"}),
        ("g.py", "len(doc)", "2 * len(doc)", {"other": 2, "sizes": 1}, {"sizes.txt": "610"}),
        ("g.py", "len(doc)", "1 * len(doc)", {"other": 2}, {}),
        ("levada.yaml", '"!"', '"?"', {"marked": 2}, {"marked/a.txt": "one?\n"}),
        ("levada.yaml", "spare: 0", "spare: 1", {}, {}),
        ("levada.yaml", "steps:", "# A comment.\nsteps:", {}, {}),
        ("levada.yaml", "steps:", "cpus: 2\nmemory: 50MB\nretries: 1\ntimeout: 1h\nsteps:", {}, {}),
        ("s.csv", "tpyo", "typo", {}, {}),
        ("s.csv", "north", "east", {"sheet": 1}, {"sheet/a.txt": "east one\n"}),
        ("d/a.txt", "one", "one", {}, {}),
        ("d/a.txt", "one", "two", EVERYTHING_OF_A, {"script/a.txt": "TWO"}),
    ],
)
def test_an_edit_reruns_exactly_what_depends_on_it(done, name, old, new, executed, changed):
    done.edit(name, old, new)
    assert done.run("-j", 2).executed == executed
    results = done.results()
    assert {name: results[name] for name in changed} == changed


def test_a_change_that_keeps_size_and_mtime_is_seen(done):
    path = done.root / "d/a.txt"
    os.utime(path, (1_000_000_000, 1_000_000_000))
    assert done.run().executed == {}
    path.write_text("two")
    os.utime(path, (1_000_000_000, 1_000_000_000))
    assert done.run().executed == EVERYTHING_OF_A
    assert done.results()["script/a.txt"] == "TWO"


def test_a_moved_project_runs_nothing(done):
    before = done.results()
    done.root = done.root.rename(done.root.with_name("moved here"))
    shutil.rmtree(done.root / "results")
    assert (done.run().executed, done.results()) == ({}, before)


def test_going_back_to_earlier_params_runs_nothing(done):
    before = done.results()
    assert done.run("-p", "mark=?").executed == {"marked": 2}
    assert (done.run().executed, done.results()) == ({}, before)


def test_a_gather_is_reused_whatever_order_its_parts_end_in(project):
    project.workflow("""
        inputs: {xs: {values: [a, b]}}
        steps:
          part:
            each: {x: xs}
            run: |
              if [ $(noted "last $x") = 1 ]; then await_note "ended"; sleep 0.1; fi
              note ended
              echo $x
          whole: {all: {xs: part}, run: xargs cat < $xs.list}
    """)
    for last, executed in [("a", {"part": 2, "whole": 1}), ("b", {"part": 2})]:
        project.write(project.outside / "ledger", f"last {last}\n")
        assert project.run("-j", 2, "--force", "part").executed == executed
        assert project.lines("whole") == ["a", "b"]


def test_an_uncached_step_always_runs_and_what_follows_only_on_a_change(project):
    project.workflow("""
        steps:
          poll: {cache: false, run: noted news}
          copy: {each: {x: poll}, run: cat $x}
    """)
    assert project.run().executed == {"poll": 1, "copy": 1}
    assert project.run().executed == {"poll": 1}
    project.note("news")
    assert (project.run().executed, project.cat("copy")) == ({"poll": 1, "copy": 1}, "1\n")


def test_a_directory_input_depends_on_every_file_in_it(project):
    project.files({"d/a/deep/x": "1", "d/b/deep/x": "2"})
    project.workflow("inputs: {ds: d/*/}\nsteps: {do: {each: {d: ds}, run: cat $d/deep/*}}")
    project.run()
    project.write("d/a/deep/y", "3")
    assert (project.run().counts("do"), project.lines("do")) == ((1, 1, 0, 0), ["13", "2"])


def test_an_edit_during_a_run_does_not_mix_versions(project):
    project.write("bin/say", "#!/bin/sh\necho old\n", executable=True)
    project.write("f.py", "def f(x): return 'old'")
    project.workflow("""
        steps:
          gate: {run: note started; await_note edited}
          script: {each: {x: gate}, run: say}
          filter: {each: {x: gate}, python: "f.py:f"}
    """)
    running = project.start()
    project.await_note("started")
    project.edit("bin/say", "old", "new")
    project.edit("f.py", "old", "new")
    project.note("edited")
    running.wait()
    assert project.lines("script") == project.lines("filter") == ["old"]
    assert project.run().executed == {"script": 1, "filter": 1}
    assert project.lines("script") == project.lines("filter") == ["new"]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("run: echo $key $(cat $line)", ["1 new", "2 a", "3 b"]),
        ("run: basename $line .txt", ["1", "2", "3"]),
        ("python: 'f.py:by_name'", ["1 new", "2 a", "3 b"]),
        ("python: 'f.py:by_document'", ["1", "2", "3"]),
    ],
)
def test_a_step_that_can_see_its_key_is_not_reused_under_another(project, action, expected):
    filters = """
        import levada
        def by_name(line, key): return f"{key} {line}"
        def by_document(line: levada.Document): return line.key
    """
    project.write("f.py", filters)
    workflow = "inputs: {lines: {lines: r.txt}}\nsteps: {do: {each: {line: lines}, <action>}}"
    project.workflow(workflow, action=action)
    for text in ("a\nb\n", "new\na\nb\n"):
        project.write("r.txt", text)
        project.run()
    assert project.lines("do") == expected


LINES = """
    inputs: {records: {lines: r.txt}}
    steps:
      parse: {each: {line: records}, python: "f.py:parse"}
      square: {each: {n: parse}, <square>}
      total: {all: {ns: square}, python: "f.py:total"}
"""
LINE_FILTERS = """
    from collections.abc import Iterable
    def parse(line: str): return int(line)
    def square(n: int): return n * n
    def total(ns: Iterable[int]): return sum(ns)
"""


@pytest.mark.parametrize(
    ("count", "square"),
    [
        (50, "run: 'awk ''{ print $1 * $1 }'' < $n'"),
        (5000, "python: 'f.py:square'"),
        pytest.param(1_000_000, "python: 'f.py:square'", marks=pytest.mark.slow),
    ],
)
def test_a_line_inserted_at_the_top_reruns_one_activation_of_each_step(project, count, square):
    project.write("f.py", LINE_FILTERS)
    project.workflow(LINES, square=square)
    for first, executed in [(2, count), (1, 1)]:
        numbers = range(first, count + 2)
        with (project.root / "r.txt").open("w") as records:
            records.writelines(f"{n}\n" for n in numbers)
        run, peak_mib = project.run_measured(timeout=1800)
        assert run.executed == {"parse": executed, "square": executed, "total": 1}
        assert run.counts("square")[1] == len(numbers) - executed
        assert int(project.cat("total")) == sum(n * n for n in numbers)
        assert int(project.cat("square", 2)) == numbers[1] ** 2
        assert peak_mib < 512


def test_a_gather_of_equal_bytes_under_other_keys_runs_again(project):
    project.files({"d/a.txt": "same", "d/b.txt": "same"})
    project.workflow("inputs: {docs: d/*.txt}\nsteps: {names: {all: {xs: docs}, run: ls $xs}}")
    project.run()
    (project.root / "d/b.txt").rename(project.root / "d/c.txt")
    assert (project.run().executed, project.lines("names")) == ({"names": 1}, ["a.txt", "c.txt"])


def test_a_reused_output_takes_its_inherited_meta_from_this_run(project):
    project.write("f.py", "def copy(x: bytes): return x")
    project.write("data.txt", "same")
    project.workflow("""
        inputs: {rows: {rows: s.csv, key: id, files: [file]}}
        steps:
          copy: {each: {x: rows.file}, python: "f.py:copy"}
          show: {each: {x: copy}, run: echo $meta_site}
    """)
    for site, executed in [("north", {"copy": 1, "show": 1}), ("south", {"show": 1})]:
        project.write("s.csv", f"id,file,site\nk,data.txt,{site}\n")
        assert (project.run().executed, project.lines("show")) == (executed, [site])


def test_an_input_that_changes_during_a_run_leaves_no_wrong_record(project):
    project.write("d/k.txt", "old" * 1000)
    project.workflow("""
        inputs: {docs: d/*.txt}
        steps:
          gate: {run: note started; await_note edited}
          read: {each: {x: docs}, with: {gate: gate}, run: head -c 3 $x}
    """)
    running = project.start()
    project.await_note("started")
    project.write("d/k.txt", "new" * 1000)
    project.note("edited")
    running.wait(None)
    for word in ("old", "new"):
        project.write("d/k.txt", word * 1000)
        project.run()
        assert project.cat("read", "k") == word


def test_a_record_that_force_replaced_is_not_revived_when_the_new_one_is_lost(project):
    project.workflow("steps: {draw: {run: head -c 2M /dev/urandom}}")
    project.run()
    older = set((project.home / "store").glob("*/*"))
    project.run("--force", "draw")
    (newer,) = set((project.home / "store").glob("*/*")) - older
    newer.unlink()
    assert project.run().executed == {"draw": 1}
