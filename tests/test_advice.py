"""Warnings, hints and refusals for what would otherwise go wrong in silence."""

import json

import pytest

from harness import files_under


@pytest.mark.parametrize(
    "script",
    [
        '#!/bin/sh\nthr=${thr:-1}\necho "$thr"\n',
        '#!/usr/bin/env python3\nimport os\nprint(os.environ.get("thr"))\n',
    ],
)
def test_a_script_that_reads_a_withheld_param_is_pointed_out(project, script):
    project.write("bin/tool", script, executable=True)
    project.workflow("{params: {thr: 5}, steps: {do: {run: tool}}}")
    project.levada("run").says("bin/tool reads `thr`", "env: [thr]")
    project.edit("levada.yaml", "run: tool", "run: tool, env: [thr]")
    assert "`thr`" not in project.levada("run").stderr
    assert project.cat("do") == "5\n"


def test_a_param_that_nothing_uses_is_pointed_out(project):
    project.write("f.py", "def f(x, taken, threshold=1):\n    return threshold\n")
    project.write("inner.yaml", "{params: {handed: 0}, steps: {echo: {run: echo $handed}}}")
    project.workflow(
        """
        params: {treshold: 2, taken: 1, swept: [1], tested: 1, checked: 1, handed: 1}
        inputs: {xs: {values: params.swept}}
        steps:
          f: {each: {x: xs}, python: 'f.py:f', when: params.tested == 1, check: test $checked}
          inner: {workflow: inner.yaml}
        """
    )
    run = project.levada("run").says("nothing uses the param `treshold`; did you mean `threshold`")
    assert run.stderr.count("nothing uses") == 1


@pytest.mark.parametrize(
    ("action", "hint"),
    [
        ("run: echo $treshold", "did you mean `threshold`?"),
        ("run: echo $API_URL", "export `API_URL` and add it to `env:`"),
        ("run: tool", "export `API_URL` and add it to `env:`"),
        ("python: 'f.py:f'", "export `API_URL` and add it to `env:`"),
        ("python: 'f.py:g'", None),
        ("run: cat $table", "files: [table.csv]"),
    ],
)
def test_a_failure_for_lack_of_a_value_has_a_hint(project, action, hint):
    read = "os.environ['API_URL']"
    project.write("f.py", f"import os\ndef f(): return {read}\ndef g(): return {{}}['API_URL']\n")
    project.write("bin/tool", f"#!/usr/bin/env python3\nimport os\n{read}\n", executable=True)
    project.write("table.csv", "a\n")
    project.workflow(f"params: {{threshold: 1, table: table.csv}}\nsteps:\n  do:\n    {action}")
    said = project.run(code=1).stderr
    assert hint in said if hint else "hint:" not in said


def test_by_and_lookup_take_a_column_as_it_is_headed(project):
    project.write("sheet.csv", "ID,Patient ID,Plus\na,p,b\nb,p,a\n")
    project.write("f.py", "import levada\ndef f(x): return levada.emit(1, meta={'Plus': 'own'})\n")
    project.workflow(
        """
        inputs: {rows: {rows: sheet.csv, key: ID}}
        steps:
          grouped: {group: {xs: rows}, by: Patient ID, run: echo $key}
          looked: {each: {x: rows}, lookup: {y: {in: rows, key: Plus}}, run: cat $y}
          tagged: {each: {x: rows}, python: 'f.py:f'}
          regrouped: {group: {xs: tagged}, by: Plus, run: echo $key}
        """
    )
    project.run()
    assert (project.cat("grouped"), project.cat("regrouped")) == ("p\n", "own\n")
    assert json.loads(project.cat("looked", "a"))["id"] == "b"


def test_the_key_is_refused_in_out(project):
    project.workflow("{steps: {do: {run: touch a.o, out: '{key}.o'}}}")
    project.levada("check", code=2).says("not replaced in `out`", "fixed name")


@pytest.mark.parametrize("action", ["run: tool $TOKEN", "python: 'f.py:f'"])
def test_a_secret_in_meta_is_never_recorded(project, action):
    tool = """#!/bin/sh\necho "{\\"url\\": [\\"x?$1\\"]}" > .meta.json\n"""
    project.write("bin/tool", tool, executable=True)
    emit = "levada.emit(1, meta={'a': os.environ['TOKEN']})"
    project.write("f.py", f"import levada, os\ndef f(): return {emit}\n")
    project.workflow(f"secrets: [TOKEN]\nsteps:\n  do:\n    {action}")
    project.run(code=1, env={"TOKEN": "correct-horse"}).says("the secret `TOKEN`")
    assert not any(b"correct-horse" in data for data in files_under(project.home).values())


def test_a_filter_cannot_alter_an_output_through_a_file_that_it_kept_open(project):
    project.write(
        "f.py",
        """
        from pathlib import Path
        kept = []
        def f(x):
            for file in kept:
                file.seek(0)
                file.write(b"altered")
            kept.append(open("large", "wb", buffering=0))
            kept[-1].write(str(x).encode() * (2 << 20))
            return Path("large")
        """,
    )
    project.workflow(
        """
        inputs: {xs: {values: [1, 2]}}
        steps: {do: {each: {x: xs}, python: 'f.py:f', timeout: 1m}}
        """
    )
    project.run("-j", 1)
    assert [set(project.cat("do", key)) for key in "12"] == [{"1"}, {"2"}]


@pytest.mark.parametrize(
    "action",
    [
        "run: echo $word",
        "run: echo $word > 'a b.txt', out: a b.txt",
        "run: echo $word > part-1.txt, out: 'part-{n}.txt'",
        "python: 'f.py:f'",
    ],
)
@pytest.mark.parametrize(
    ("word", "code", "verdict"), [("good", 0, "accepted"), ("bad", 1, "refused")]
)
def test_reproduce_runs_the_check(project, action, word, code, verdict):
    project.env["TMPDIR"] = str(project.outside)
    project.write("f.py", "def f(word): return word\n")
    check = "check: 'grep -q good && grep -q good \"$out\"'"
    project.workflow(f"{{params: {{word: {word}}}, steps: {{do: {{{action}, {check}}}}}}}")
    project.run(code=code)
    project.levada("reproduce", "do", code=code).says(f"`check:` {verdict}")


def test_reproduce_shows_where_the_outputs_of_a_filter_are(project):
    project.env["TMPDIR"] = str(project.outside)
    project.write(
        "f.py", "def small(): return {'n': 7}\ndef large(): yield from (b'x' * 2**21, 'y')\n"
    )
    project.workflow("{steps: {small: {python: 'f.py:small'}, large: {python: 'f.py:large'}}}")
    project.run()
    project.levada("reproduce", "small").says("outputs/1.json\n", '"n"')
    project.levada("reproduce", "large").says("outputs/1 ", "outputs/2.txt")
    assert [path.stat().st_size for path in project.outside.glob("*/outputs/1")] == [2**21]


def test_repeated_keys_are_found_without_holding_the_keys(project):
    project.workflow(
        "{inputs: {rows: {rows: s.csv, key: id}}, steps: {do: {each: {x: rows}, run: 'true'}}}"
    )
    peaks = []
    for count in (1, 40_000):
        rows = "".join(f"{n:01000}\n" for n in [*range(count), 0])
        project.write("s.csv", f"id\n{rows}".encode())
        run, peak = project.run_measured(code=2)
        run.says(f"lines 2 and {count + 2} both have the key")
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 20


@pytest.mark.parametrize(
    ("step", "is_pointed_out"),
    [
        ("run: seq 3 | tac > n.txt", True),
        ("run: seq 3 >n.txt", True),
        ("run: seq 3 > n.txt, out: n.txt", False),
        ("run: seq 3 2> n.txt", False),
        ("run: seq 3; id > n.txt", False),
        ("run: seq 3 > /dev/null", False),
        ("run: echo 'a > n.txt'", False),
    ],
)
def test_a_file_that_no_out_collects_is_pointed_out(project, step, is_pointed_out):
    project.workflow("{steps: {s: {<step>}}, outputs: {s: s}}", step=step)
    assert ("add `out: n.txt`" in project.levada("check").stderr) == is_pointed_out
