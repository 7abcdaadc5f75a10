"""What a command depends on outside its project."""

import pytest


def step(project, run, top="", **holes):
    project.workflow(f"{top}\nsteps:\n  do:\n    run: |-\n      {run}\n", **holes)


@pytest.mark.parametrize(
    ("run", "top", "name"),
    [
        ("cat <outside>/ref.txt", "", "ref.txt"),
        ("cat '<outside>/a ref.txt'", "", "a ref.txt"),
        ("dd if=<outside>/ref.txt", "", "ref.txt"),
        ("cat ~/ref.txt", "", "ref.txt"),
        ('cat "$HOME"/ref.txt', "", "ref.txt"),
        ('cat "$ref"', "params: {ref: <outside>/a ref.txt}", "a ref.txt"),
        ("cat ${refs}/ref.txt", "params: {refs: <outside>}", "ref.txt"),
        ("cat $REF", "env: {REF: <outside>/ref.txt}", "ref.txt"),
    ],
)
def test_a_file_named_by_its_absolute_path_counts(project, run, top, name):
    project.env["HOME"] = str(project.outside)
    step(project, run, top)
    for text, executed in [("", {"do": 1}), ("", {}), ("two", {"do": 1}), ("two", {})]:
        project.write(project.outside / name, text)
        assert (project.run().executed, project.cat("do")) == (executed, text)
    (project.outside / name).unlink()
    assert project.run().executed == {}


@pytest.mark.parametrize(
    ("run", "top"),
    [
        ("cat <outside>/my\\ ref/*.fa", ""),
        ("cat '<outside>/my ref'/?.fa", ""),
        ("cat <outside>/*/[^x].{fa,fasta}", ""),
        ("shopt -s globstar; cat <outside>/**/*.fa", ""),
        ('cat "$refs"/*.fa', "params: {refs: <outside>/my ref}"),
        ("cat $refs", "params: {refs: <outside>/*/*.fa}"),
    ],
)
def test_the_matches_of_an_absolute_pattern_count(project, run, top):
    step(project, f"{run} || true", top)
    folder = project.outside / "my ref"
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    for name, text, whole in [("a.fa", "1", "1"), ("b.fa", "2", "12"), ("a.fa", "3", "32")]:
        project.write(folder / name, text)
        assert (project.run().executed, project.cat("do")) == ({"do": 1}, whole)
    project.write(folder / "a.fa", "3")
    project.files({folder / name: "other" for name in ("notes.txt", ".x.fa", "\udcff")})
    assert project.run().executed == {}
    (folder / "a.fa").unlink()
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "2")


def test_a_log_among_the_matches_hides_none_of_the_others(project):
    step(project, "cat <outside>/d/*.txt | wc -l; echo x >> <outside>/d/log.txt")
    for text, executed in [("a", {"do": 1}), ("a", {}), ("b", {"do": 1})]:
        project.write(project.outside / "d/ref.txt", text)
        assert project.run().executed == executed


@pytest.mark.parametrize("path", ["<outside>/late.txt", "<outside>/{late,never}.txt"])
def test_a_named_file_that_appears_later_counts(project, path):
    step(project, f"cat {path} || true")
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.write(project.outside / "late.txt", "here")
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "here")
    assert project.run().executed == {}


def test_a_file_that_the_command_makes_does_not_count(project):
    step(project, "touch <outside>/made")
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]


def test_a_file_that_the_check_names_counts(project):
    step(project, "echo a", "check: grep -qf <outside>/wanted")
    project.write(project.outside / "wanted", "a\n")
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.write(project.outside / "wanted", "b\n")
    project.run(code=1).says("refused")


@pytest.mark.parametrize(
    ("run", "before"),
    [
        ("echo x >> <outside>/log", "old"),
        ('false && echo x >> "$log"; true', "old"),
        ("false && echo x | tee -a $log; true", "old"),
        ("sed -i s/old/new/ $log", "old"),
    ],
)
def test_logs_do_not_count(project, run, before):
    step(project, run, "params: {log: <outside>/log}")
    project.write(project.outside / "log", before)
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.write(project.outside / "log", "edited")
    assert project.run().executed == {}


def test_a_marker_counts_only_once_it_is_filled(project):
    step(project, "test -e <outside>/marker")
    for text, executed in [("", {"do": 1}), ("", {}), ("filled", {"do": 1})]:
        project.write(project.outside / "marker", text)
        assert project.run().executed == executed


@pytest.mark.parametrize(
    ("run", "name", "counts"),
    [("echo $TZ", "TZ", True), ("echo", "TZ", False), ("echo $HOME", "HOME", False)],
)
def test_a_base_variable_counts_where_it_is_named(project, run, name, counts):
    step(project, run)
    project.run(env={name: str(project.outside)})
    assert project.run(env={name: str(project.outside)}).executed == {}
    assert bool(project.run(env={name: str(project.outside / "other")}).executed) == counts


@pytest.mark.parametrize("run", ["python3 -Bc 'import os, first'", "python3 -B -m first", "tool"])
def test_an_imported_module_on_the_python_path_counts(project, run):
    project.env["PYTHONPATH"] = str(project.outside)
    project.write("bin/tool", "#!/usr/bin/env -S python3 -B\nimport first\n", executable=True)
    project.write(project.outside / "first.py", "from second.part import n\nprint(n)\n")
    step(project, run)
    for n in (1, 2):
        project.write(project.outside / "second/part.py", f"n = {n}\n")
        assert (project.run().executed, project.cat("do")) == ({"do": 1}, f"{n}\n")
    project.write(project.outside / "unrelated.py", "n = 3\n")
    assert project.run().executed == {}


@pytest.mark.parametrize("pattern", ["data", "'**/*'"])
def test_files_leaves_out_a_home_in_the_project(project, pattern):
    project.write("data/a.txt", "a")
    step(project, "find data -type f", f"files: [{pattern}]")
    home = ("--home", "data/state")
    assert [project.run(*home).executed for _ in range(2)] == [{"do": 1}, {}]
    assert project.cat("do", *home) == "data/a.txt\n"


@pytest.mark.parametrize(
    "run",
    [
        "cat <outside>/run*/chr[[:digit:]].fa",
        "cat '<outside>/run[1]'/*.fa",
        'ref=\'<outside>\'; fa="$ref/run[1]/chr"; cat "${fa}2.fa"',
        'for c in 1 2; do cat "<outside>/run[1]/chr$c.fa" || true; done',
        "cat '<outside>/run[1]'/chr{2..3}.fa || true",
        'for c in {1..22}; do cat "<outside>/run[1]/chr$c.fa" || true; done',
        "grep -v \\> <outside>/run*/chr2.fa | tr -d '\\n'",
        "cd '<outside>/run[1]' && cat chr2.fa",
        "cd <outside>; cat run*/*.fa",
        'd=/none; if true; then d=<outside>; fi; cat "$d/run[1]/chr2.fa"',
    ],
)
def test_a_path_counts_however_it_is_put_together(project, run):
    step(project, run)
    for text, executed in [("a", {"do": 1}), ("a", {}), ("b", {"do": 1})]:
        project.write(project.outside / "run[1]/chr2.fa", text)
        assert (project.run().executed, project.cat("do")) == (executed, text)


@pytest.mark.parametrize("run", ["tool", "bash <outside>/outer.sh", "by_prefix <outside>/ref"])
def test_a_file_that_a_script_or_a_prefix_leads_to_counts(project, run):
    reference = project.outside / "ref.1.txt"
    project.write("bin/tool", f"#!/bin/sh\ncat {reference}\n", executable=True)
    project.write("bin/by_prefix", '#!/bin/sh\ncat "$1".1.txt\n', executable=True)
    project.write(project.outside / "outer.sh", f". {project.outside}/inner.sh")
    project.write(project.outside / "inner.sh", f"cat {reference}")
    step(project, run)
    for text, executed in [("a", {"do": 1}), ("a", {}), ("b", {"do": 1})]:
        project.write(reference, text)
        assert (project.run().executed, project.cat("do")) == (executed, text)
    reference.unlink()
    assert project.run().executed == {}


@pytest.mark.parametrize(
    "run",
    [
        "tool <outside>/made",
        "cd <outside>; echo $$ > made.log; cat *.log",
        "tool <outside>/b; tidy",
    ],
)
def test_what_a_step_writes_under_an_implied_pattern_does_not_count(project, run):
    project.write("bin/tool", '#!/bin/sh\necho $$ > "$1".log\n', executable=True)
    project.write("bin/tidy", f"#!/bin/sh\ntrue || rm {project.outside}/*.log\n", executable=True)
    project.write(project.outside / "made.log", "old")
    step(project, run)
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]


@pytest.mark.parametrize("use", ["tool <outside>/d/index", "cd <outside>/d; cat index.1"])
def test_an_index_that_an_earlier_step_builds_counts(project, use):
    project.write("bin/tool", '#!/bin/sh\ncat "$1".1\n', executable=True)
    project.workflow(f"""
        steps:
          build: {{run: mkdir <outside>/d; echo one > <outside>/d/index.1}}
          use: {{with: {{x: build}}, run: {use}}}
    """)
    project.run()
    project.write(project.outside / "d/index.1", "two")
    assert (project.run().executed, project.cat("use")) == ({"use": 1}, "two")


def test_a_redirection_in_a_script_hides_nothing_that_the_text_reads(project):
    project.write("bin/tool", f"#!/bin/sh\ntrue || : > {project.outside}/a.fa\n", executable=True)
    step(project, "tool; cat <outside>/*.fa")
    for text in "ab":
        project.write(project.outside / "a.fa", text)
        assert (project.run().executed, project.cat("do")) == ({"do": 1}, text)


def test_a_password_in_a_script_is_not_recorded_as_a_path(project):
    project.write(project.outside / "keys.sh", "A='/Zq8hidden'; B=/services/T0/hidden")
    step(project, ". <outside>/keys.sh")
    project.run()
    assert not any(b"hidden" in file.read_bytes() for file in project.home.glob("journal*"))


@pytest.mark.parametrize(
    "run",
    [
        "export PATH=<outside>/tools:$PATH; say",
        'PATH="$PATH:$HOME/tools" say',
        "PATH+=:<outside>/tools; say",
        'export PYTHONPATH="<outside>/tools${PYTHONPATH:+:$PYTHONPATH}"; python3 -Bm say',
        "export PYTHONPATH=${PYTHONPATH:-}:<outside>/tools; python3 -Bm say",
        "d=<outside>; (PATH=$d/tools:$PATH; say)",
        "PYTHONPATH=~/tools python3 -Bc 'import say'",
        "export PYTHONPATH=<outside>/tools; python3 -B -m say",
    ],
)
def test_what_it_finds_on_a_search_path_of_its_own_counts(project, run):
    project.env["HOME"] = str(project.outside)
    step(project, run)
    for word, executed in [("one", {"do": 1}), ("one", {}), ("two", {"do": 1})]:
        project.write(project.outside / "tools/say", f"#!/bin/sh\necho {word}", executable=True)
        project.write(project.outside / "tools/say.py", f"print('{word}')")
        assert (project.run().executed, project.cat("do").strip()) == (executed, word)
