"""Params, and the options of `levada run`."""

import tempfile

import pytest

from harness import files_under

PARAMS = """
    params: {count: 1, rate: 0.5, flag: false, label: x}
    steps:
      filter: {python: "f.py:f"}
      command: {run: echo $count $rate $flag $label}
"""


def test_a_param_takes_the_type_of_its_default(project):
    project.write(
        "f.py", "def f(count, rate, flag, label): return repr([count, rate, flag, label])"
    )
    project.workflow(PARAMS)
    project.run()
    assert project.lines("filter") == ["[1, 0.5, False, 'x']"]
    assert project.lines("command") == ["1 0.5 false x"]
    project.run("-p", "count=7", "-p", "rate=2", "-p", "flag=true", "-p", "label=08")
    assert project.lines("filter") == ["[7, 2.0, True, '08']"]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["-p", "count=many"], "many"),
        (["-p", "flag=perhaps"], "perhaps"),
        (["-p", "cuont=1"], "count"),
        (["--until", "comand"], "command"),
        (["--force", "comand"], "command"),
        (["--memory-tier", "lots"], "lots"),
        (["absent.yaml"], "absent.yaml"),
    ],
)
def test_a_bad_option_is_refused(project, options, word):
    project.write("f.py", "def f(): return 1")
    project.workflow(PARAMS)
    assert project.levada("run", *options, code=2).says(word).stdout == ""


@pytest.fixture
def chain(project):
    project.files({"d/alpha.txt": "a", "d/beta.txt": "b"})
    project.workflow("""
        inputs: {docs: d/*.txt}
        steps:
          one: {each: {x: docs}, run: note one; cat $x}
          two: {each: {x: one}, run: cat $x $x}
          three: {all: {xs: two}, run: xargs cat < $xs.list}
          aside: {run: echo aside}
        outputs: {o: three}
    """)
    return project


def test_the_report_has_its_documented_shape(chain):
    first, second = chain.run().json, chain.run().json
    assert (first["status"], type(first["seconds"])) == ("done", float)
    assert first["run"] != second["run"]
    assert sorted(first["steps"]) == ["aside", "one", "three", "two"]
    assert chain.levada("run").stdout == ""


def test_until_runs_a_step_and_what_it_needs(chain):
    assert chain.run("--until", "two").executed == {"one": 2, "two": 2}
    assert chain.run().executed == {"three": 1, "aside": 1}


def test_force_executes_a_step_again_and_reuses_what_follows_from_equal_bytes(chain):
    chain.run()
    assert chain.run("--force", "one").executed == {"one": 2}
    assert chain.ledger() == ["one"] * 4


def test_a_forced_result_is_the_one_that_later_runs_reuse(project):
    project.workflow("""
        steps:
          count: {run: note ran; noted ran}
          copy: {each: {x: count}, run: cat $x}
    """)
    project.run()
    assert project.run("--force", "count").executed == {"count": 1, "copy": 1}
    assert (project.run().executed, project.cat("copy")) == ({}, "2\n")


def snapshot(folder):
    return sorted(folder.rglob("*")), files_under(folder)


def due(project):
    before = snapshot(project.root), project.ledger()
    report = project.run("--dry-run")
    assert (snapshot(project.root), project.ledger()) == before
    steps = report.json["steps"].items()
    return sorted((name, key) for name, step in steps for key in step["due_keys"])


def test_a_dry_run_changes_nothing_and_names_the_work_known_to_be_due(chain):
    assert due(chain) == [("aside", ""), ("one", "alpha"), ("one", "beta")]
    chain.run()
    assert due(chain) == []
    chain.write("d/beta.txt", "new")
    assert due(chain) == [("one", "beta")]
    chain.edit("levada.yaml", "cat $x $x", "cat $x $x $x")
    assert due(chain) == [("one", "beta"), ("two", "alpha")]


def test_the_home_can_be_elsewhere(chain):
    home = chain.outside / "home"
    assert chain.run("--home", home).counts("one") == (2, 0, 0, 0)
    assert chain.run(env={"LEVADA_HOME": str(home)}).executed == {}
    assert (chain.home.exists(), chain.results()) == (False, {"o.txt": "aabb"})


def test_a_folder_with_other_uses_is_refused_as_a_home(project):
    project.files({"mine/work/notes.txt": "precious", "mine/lock": ""})
    project.workflow("steps: {hi: {run: echo hi}}")
    project.run("--home", "mine", code=2).says("other files")
    assert (project.root / "mine/work/notes.txt").read_text() == "precious"


def test_the_store_can_lie_on_another_file_system(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as store:
        project.write("levada.toml", f'store = "{store}"')
        project.workflow("steps: {big: {run: head -c 2M /dev/zero}}\noutputs: {big: big}")
        project.run()
        assert (project.run().executed, project.results()) == ({}, {"big.txt": "\0" * (2 << 20)})
        project.run("--home", "other", code=None).says(store)
