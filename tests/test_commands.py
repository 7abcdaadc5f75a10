"""What a `run:` step is given, and what is collected from it."""

import json
import os
import subprocess

import pytest

from harness import files_under

ONE = """
    inputs: {docs: d/*.txt}
    steps:
      do:
        each: {doc: docs}
        run: |
          <run>
        <more>
    outputs: {o: do}
"""


def run_one(project, run, more="", **options):
    project.write("d/k.txt", "b\na\n")
    project.workflow(ONE, run=run, more=more)
    return project.run(**options)


@pytest.mark.parametrize(
    "run",
    [
        "sort $doc",
        'sort < "$doc"',
        "sort $doc | tr a-z A-Z",
        "echo -e 'a\\tb' \"$key\" '$key' \\$key",
        "printf '%s|' $key* in/*/* {1,2} ~nobody_at_all a#b # comment",
        "echo $((6 * 7)) ${doc%.txt} ${key^^}",
        "cat",
        "wc -c <<< $key",
        "A=1 printenv A",
        "ls absent 2>&1 || true",
        "[[ -f $doc ]] && echo file",
        "sort $doc > copy; cat copy copy",
    ],
)
def test_a_command_means_what_it_does_in_bash(project, run):
    run_one(project, run)
    by_hand = project.write(project.outside / "by_hand/in/doc/k.txt", "b\na\n").parents[2]
    expected = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", run],
        cwd=by_hand,
        env={**project.env, "key": "k", "doc": "in/doc/k.txt"},
        stdin=subprocess.DEVNULL,
        text=True,
    )
    assert project.results() == {"o/k.txt": expected}


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("false; echo on", []),
        ("false | cat", []),
        ("echo $never_set", ["never_set"]),
        ("no_such_program $doc", ["no_such_program"]),
        ("cat < absent.txt", ["absent.txt"]),
        ("echo '[1' > .meta.json", [".meta.json"]),
    ],
)
def test_a_command_fails_at_its_first_error(project, run, words):
    assert run_one(project, run, code=1).says(*words).counts("do") == (0, 0, 0, 1)
    assert project.results() == {}


def test_the_directory_holds_only_the_inputs(project):
    project.files({"d/a.txt": "", "d/b.txt": "", "notes.md": ""})
    project.workflow(ONE, run="find . ! -type d; touch litter", more="")
    project.run("-j", 1)
    assert project.results() == {"o/a.txt": "./in/doc/a.txt\n", "o/b.txt": "./in/doc/b.txt\n"}
    assert not (project.root / "litter").exists()


def test_a_command_is_given_only_what_it_names(project):
    project.write("s.csv", "named,unnamed\n1,2\n")
    project.workflow("""
        params: {used: 3, unused: 4}
        inputs: {rows: {rows: s.csv}}
        steps:
          do: {each: {row: rows}, cpus: 2, run: ": $meta_named $used $MINE $cpus; env"}
    """)
    project.run("-j", 2, env={"MINE": "5", "NOT_MINE": "6", "LANG": "C.UTF-8"})
    given = dict(line.split("=", 1) for line in project.lines("do"))
    expected = {
        **{"meta_named": "1", "used": "3", "MINE": "5", "cpus": "2"},
        **{"meta_unnamed": None, "unused": None, "NOT_MINE": None},
        **{"HOME": os.environ["HOME"], "LANG": "C.UTF-8", "OMP_NUM_THREADS": "2"},
    }
    assert {name: given.get(name) for name in expected} == expected


def test_env_sets_variables_and_passes_them_on(project):
    project.write("bin/show", '#!/bin/sh\necho "$MODE $MINE"\n', executable=True)
    for mine, executed in [("1", {"do": 1}), ("1", {}), ("2", {"do": 1})]:
        run = run_one(project, "show", "env: {MODE: a b, MINE: null}", env={"MINE": mine})
        assert (run.executed, project.results()) == (executed, {"o/k.txt": f"a b {mine}\n"})


def test_a_secret_is_given_but_neither_stored_nor_depended_on(project):
    secret = "correct-horse-battery"
    text = 'echo "using $TOKEN" >&2; printf $TOKEN | wc -c'
    run = run_one(project, text, "secrets: [TOKEN]", env={"TOKEN": secret})
    assert project.results() == {"o/k.txt": "21\n"}
    assert [name for name, data in files_under(project.home).items() if b"horse" in data] == []
    assert secret not in run.stderr + project.levada("logs", "do", "k").stdout
    assert project.run(env={"TOKEN": "another"}).executed == {}


def test_a_failure_report_does_not_show_a_secret(project):
    text = 'echo "using $TOKEN" >&2; false'
    run = run_one(project, text, "secrets: [TOKEN]", env={"TOKEN": "correct-horse"}, code=1)
    assert "horse" not in run.says("using").stderr + run.stdout
    assert [name for name, data in files_under(project.home).items() if b"horse" in data] == []


def test_files_are_brought_along_and_depended_on(project):
    for word in ("one", "two"):
        project.write("scripts/say.sh", f"echo {word}")
        run = run_one(project, "sh scripts/say.sh", "files: [scripts/say.sh]")
        assert (run.executed, project.results()) == ({"do": 1}, {"o/k.txt": f"{word}\n"})
    assert project.run().executed == {}


@pytest.mark.parametrize(
    ("run", "more", "expected"),
    [
        ("true", "", {"k.txt": ""}),
        ("echo out; echo log >&2", "", {"k.txt": "out\n"}),
        ("printf 1", "ext: .csv", {"k.csv": "1"}),
        ("printf 1 > small.png; echo log", "out: small.png", {"k.png": "1"}),
        ("printf 1 > a.tar.gz", "out: a.tar.gz", {"k.tar.gz": "1"}),
        (
            "mkdir -p index/sub; printf 1 > index/a; printf 2 > index/sub/b",
            "out: index/",
            {"k/a": "1", "k/sub/b": "2"},
        ),
        (
            "printf 1 > part-1.txt; printf 2 > part-2.txt; touch other.txt",
            'out: "part-*.txt"',
            {"k/part-1.txt": "1", "k/part-2.txt": "2"},
        ),
        ("printf 1 > new.txt", 'out: "**/*.txt"', {"k/new.txt": "1"}),
    ],
)
def test_out_says_what_to_collect(project, run, more, expected):
    run_one(project, run, more)
    assert project.results("o") == expected


def test_out_never_matches_an_input_placed_beside_it(project):
    project.write("d/k.txt", "input")
    project.workflow(ONE, run="printf 1 > new.txt", more='out: "*.txt"')
    project.edit("levada.yaml", "{doc: docs}", "{doc: {in: docs, as: old.txt}}")
    project.run()
    assert project.results("o") == {"k/new.txt": "1"}
    project.edit("levada.yaml", '"*.txt"', "old.txt")
    assert project.run(code=None).says("old.txt").code in (1, 2)


def test_a_missing_output_fails_the_activation(project):
    run = run_one(project, "touch smal.png", "out: small.png", code=1)
    assert run.says("small.png").counts("do") == (0, 0, 0, 1)


@pytest.mark.parametrize(("key", "names"), [("", ["1", "2"]), (", key: plus", ["a", "08"])])
def test_out_rows_gives_a_document_for_each_row(project, key, names):
    run_one(project, "printf 'Plus,n\\na,1\\n08,2\\n' > p.csv", f"out: {{rows: p.csv{key}}}")
    assert {name: json.loads(text) for name, text in project.results("o").items()} == {
        f"k/{names[0]}.json": {"plus": "a", "n": "1"},
        f"k/{names[1]}.json": {"plus": "08", "n": "2"},
    }


def test_named_outputs_are_streams_of_any_form(project):
    project.workflow("""
        steps:
          make:
            run: |
              mkdir tree
              printf 1 | tee a.fits tree/leaf p1.txt > p2.txt
              printf 'id\\nx\\n' > t.csv
            out:
              image: a.fits
              tree: tree/
              parts: "p*.txt"
              table: {rows: t.csv}
              extra: {file: absent.txt, optional: true}
          ids: {each: {row: make.table}, run: printf $meta_id}
        outputs:
          {image: make.image, tree: make.tree, parts: make.parts, ids: ids, extra: make.extra}
    """)
    assert project.run().executed == {"make": 1, "ids": 1}
    ones = dict.fromkeys(["image.fits", "tree/leaf", "parts/p1.txt", "parts/p2.txt"], "1")
    assert project.results() == {**ones, "ids/1.txt": "x"}


def test_a_directory_reaches_the_next_step_whole(project):
    project.workflow("""
        steps:
          make:
            run: mkdir -p t/empty t/sub; echo 'echo ran' > t/sub/tool; chmod +x t/sub/tool
            out: t/
          use: {each: {t: make}, run: cd $t; find . | sort; sub/tool}
    """)
    project.run()
    assert project.lines("use") == [".", "./empty", "./sub", "./sub/tool", "ran"]


def test_a_step_key_at_the_top_is_the_default(project):
    project.workflow("""
        cpus: 2
        steps:
          plain: {run: echo $cpus}
          own: {cpus: 1, run: echo $cpus}
    """)
    project.run("-j", 2)
    assert (project.cat("plain"), project.cat("own")) == ("2\n", "1\n")
