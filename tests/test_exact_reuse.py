"""What a filter uses beyond its arguments makes it run again, and nothing else does."""

import sqlite3
import zipfile
from contextlib import closing

import pytest

from harness import REPOSITORY

STEPS = "steps: {use: {python: 'f.py:use'}, idle: {python: 'f.py:idle'}}"
START = """\
import ctypes, glob, os, sqlite3, subprocess, sys, tempfile
from pathlib import Path
HERE = Path(__file__).parent
def idle(): return 0
def out(*command): return subprocess.check_output(command, text=True)
def read_in_c(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(libc.open(os.fsencode(path), 0), buffer, 8)
    return buffer.value.decode()
"""


def set_up(project, body, params="{}", arguments=""):
    project.workflow(f"params: {params}\n{STEPS}")
    project.write("f.py", f"{START}def use({arguments}):\n    {body}\n")


def assert_only_this_reruns(project, change, old, new, culprit):
    project.run()
    assert project.cat("use").strip() == old
    project.write("notes.md", "unrelated")
    assert project.run().executed == {}
    change()
    assert project.run().executed == {"use": 1}
    assert project.cat("use").strip() == new
    assert culprit in project.levada("why", "use").stdout


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        ("os.path.exists('d/b.txt')", "false", "true"),
        ("(HERE / 'd/b.txt').is_file()", "false", "true"),
        ("os.access('d/b.txt', os.R_OK)", "false", "true"),
        ("os.path.exists('<outside>/d/b.txt')", "false", "true"),
        ("len(glob.glob('d/b.txt'))", "0", "1"),
        ("len(list(Path('d').rglob('*.txt')))", "1", "2"),
        ("len(os.listdir('<outside>/d'))", "1", "2"),
        ("[os.path.exists(f'd/{n}.txt') for n in [*range(300), 'b']][-1]", "false", "true"),
        ("out('sh', '-c', 'cat d/*.txt')", "a", "ab"),
        ("len(out('ls', 'd').split())", "1", "2"),
    ],
)
def test_a_file_that_appears(project, value, old, new):
    def add(name):
        for folder in (project.root, project.outside):
            project.write(folder / f"d/{name}.txt", name)

    add("a")
    set_up(project, f"return {value}")
    assert_only_this_reruns(project, lambda: add("b"), old, new, "d")


@pytest.mark.parametrize(
    "value",
    [
        "'x' * os.path.getsize('d/t.txt')",
        "read_in_c('d/t.txt')",
        "read_in_c(HERE / 'd' / 't.txt')",
        "read_in_c(os.path.join('d', f'{chr(116)}.txt'))",
        "out('cat', 'd/' + chr(116) + '.txt')",
        "os.popen('cat < d/t.txt').read()",
        "out('./tool')",
        "out(sys.executable, 'lib/main.py')",
        "out('grep', '-v', '>', 'd/t.txt')",
        "out('grep', '.*', '-o', 'd/t.txt')",
        "os.popen('grep -v \">\" d/t.txt').read()",
    ],
)
def test_a_project_file_that_python_does_not_open(project, value):
    project.files({"d/t.txt": "x", "lib/main.py": "import part"})
    project.write("lib/part.py", "print(open('d/t.txt').read())")
    project.write("tool", "#!/bin/sh\ncat d/t.txt\n", executable=True)
    set_up(project, f"return {value}")
    assert_only_this_reruns(project, lambda: project.write("d/t.txt", "xx"), "x", "xx", "d/t.txt")


@pytest.mark.parametrize(
    "value", ["open(model).read(3)", "read_in_c(model)[:3]", "out('head', '-c3', model)"]
)
@pytest.mark.parametrize("padding", [0, 5 << 20])
def test_a_file_outside_the_project(project, value, padding):
    def save(text):
        project.write(project.outside / "model", text + " " * padding)

    save("old")
    set_up(project, f"return {value}", "{model: <outside>/model}", "model")
    assert_only_this_reruns(project, lambda: save("new"), "old", "new", "outside/model")


@pytest.mark.parametrize(
    ("seed", "draw"),
    [("random.seed(1)", "random.random()"), ("S = start()", "draw()")],
)
def test_an_earlier_draw_after_a_seed(project, seed, draw):
    code = f"""
        import random
        S = None
        def start(): random.seed(1)
        def draw(): return random.random()
        {seed}
        TRAIN = [{draw} for _ in range(1)]
        TEST = {draw}
        def use(): return round(TEST, 2)
        def idle(): return len(TRAIN) if S else 0
    """
    project.write("f.py", code)
    project.workflow(STEPS)
    project.run()
    project.edit("f.py", "range(1)", "range(2)")
    project.run()
    assert project.cat("use").strip() == "0.76"


def test_a_database(project):
    def execute(statement):
        with closing(sqlite3.connect(project.root / "t.db")) as database, database:
            database.execute(statement)

    execute("create table t as select 1 as n")
    set_up(project, "return sqlite3.connect('t.db').execute('select n from t').fetchone()[0]")
    assert_only_this_reruns(project, lambda: execute("update t set n = 2"), "1", "2", "t.db")


@pytest.mark.parametrize("value", ["out('say')", "os.popen('say | cat').read()", "out('./tool')"])
def test_a_program_that_a_filter_starts(project, value):
    def install(word):
        project.write(project.outside / "../tools/say", f"#!/bin/sh\necho {word}\n", True)

    install("old")
    project.write("tool", "#!/bin/sh\nsay\n", executable=True)
    set_up(project, f"return {value}")
    assert_only_this_reruns(project, lambda: install("new"), "old", "new", "program say")


@pytest.mark.parametrize(
    "body",
    [
        "p = Path('<outside>/ledger'); p.write_text(p.read_text() + 'x')",
        "p = Path('<outside>/marker'); p.exists() or p.touch()",
        "os.system('echo x >> <outside>/ledger')",
        "sqlite3.connect('<outside>/log.db').execute('create table t (n)')",
        "with tempfile.TemporaryDirectory() as d: out('cp', 'f.py', d); open(d + '/f.py').read()",
        "open('/proc/uptime').read()",
        "os.makedirs('results', exist_ok=True); Path('.').resolve().stat()",
        "os.system('echo x > kept.txt; echo x > d/new.txt')",
    ],
)
def test_what_a_step_writes_itself_is_no_reason_to_run_again(project, body):
    project.files({"kept.txt": "kept", "d/a.txt": "a"})
    set_up(project, f"{body}\n    return 1")
    project.workflow(f"{STEPS}\noutputs: {{use: use}}")
    project.run()
    assert project.run().executed == {}
    assert (project.root / "kept.txt").read_text() == "kept"
    assert not (project.root / "d/new.txt").exists()


def test_inputs_are_not_taken_for_files_that_the_step_opened(project):
    for name in "ab":
        project.write(project.outside / f"{name}.bin", name * (2 << 20))
    project.write("f.py", "def f(x: bytes): return x[0]\ndef g(x): return x.stat().st_size")
    project.workflow("""
        inputs: {xs: <outside>/*.bin}
        steps: {f: {each: {x: xs}, python: "f.py:f"}, g: {each: {x: xs}, python: "f.py:g"}}
    """)
    project.run("-j", 1)
    project.write(project.outside / "a.bin", "c")
    assert project.run().executed == {"f": 1, "g": 1}


def test_a_file_that_is_edited_between_calls_leaves_no_mixed_result(project):
    project.write("t.txt", "old")
    project.write(
        "f.py",
        """
        import os
        def f(x):
            if x == 2: os.system("note started; await_note edited")
            return open("t.txt").read()
        """,
    )
    project.workflow(
        "{inputs: {xs: {values: [1, 2]}}, steps: {f: {each: {x: xs}, python: 'f.py:f'}}}"
    )
    running = project.start("-j", 1)
    project.await_note("started")
    project.write("t.txt", "new")
    project.note("edited")
    running.wait()
    for text in ("new", "old"):
        project.write("t.txt", text)
        project.run()
        assert project.cat("f").replace("\n", "") == text * 2


def install(site, name, version, code, requires=""):
    for old in site.glob(f"{name}-*.dist-info"):
        old.rename(site / f"{name}-{version}.dist-info")
    info = site / f"{name}-{version}.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requires}\n")
    (info / "RECORD").write_text(f"{name}.py,{len(code)}\n")
    (site / f"{name}.py").write_text(code)
    return info


@pytest.mark.parametrize(
    "requires", ["Requires-Dist: Inner (>=1)", "Requires-Dist: inner; extra == 'fast'", ""]
)
def test_a_package_that_a_package_imports(project, requires):
    site = project.outside / "site-packages"
    project.env["PYTHONPATH"] = str(site)
    install(site, "outer", 1, "from inner import N", requires)
    install(site, "inner", 1, "N = 1")
    set_up(project, "import outer; return outer.N")
    project.run()
    install(site, "unrelated", 1, "")
    assert_only_this_reruns(
        project, lambda: install(site, "inner", 2, "N = 22"), "1", "22", "package inner"
    )


def test_a_package_that_is_installed_again_from_its_source(project):
    site = project.outside / "site-packages"
    project.env["PYTHONPATH"] = str(site)
    (install(site, "own", 1, "N = 1") / "direct_url.json").write_text("{}")
    set_up(project, "import own; return own.N")
    assert_only_this_reruns(
        project, lambda: install(site, "own", 1, "N = 22"), "1", "22", "package own"
    )


@pytest.mark.parametrize("folder", ["a", "b"])
def test_a_module_on_the_python_path(project, folder):
    def provide(folder, number):
        install(project.outside / folder, "own", 1, f"N = {number}")
        project.env["PYTHONPATH"] = str(project.outside / folder)

    provide("a", 1)
    set_up(project, "import own; return own.N")
    assert_only_this_reruns(project, lambda: provide(folder, 22), "1", "22", "own")


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [("os.environ['TZ']", "A0", "B-2"), ("time.localtime(0).tm_hour", "0", "2")],
)
def test_a_variable_that_every_step_is_given(project, value, old, new):
    project.env["TZ"] = "A0" if "environ" in value else "AAA0"
    changed = {"TZ": "B-2" if "environ" in value else "BBB-2"}
    set_up(project, f"import time; return {value}")
    assert_only_this_reruns(project, lambda: project.env.update(changed), old, new, "variable TZ")


@pytest.mark.parametrize("change", ["STATE['n'] = 2", "global STATE; STATE = {'n': 2}"])
def test_a_step_does_not_see_what_another_left_in_a_module(project, change):
    code = f"STATE = {{'n': 1}}\ndef a():\n    {change}; return 0\ndef b(x): return STATE['n']"
    project.write("f.py", code)
    project.workflow("steps: {a: {python: 'f.py:a'}, b: {each: {x: a}, python: 'f.py:b'}}")
    project.run("-j", 1)
    assert project.lines("b") == ["1"]


def test_why_names_the_function(project):
    set_up(project, "return helper()\ndef helper(): return 'old'")
    assert_only_this_reruns(
        project, lambda: project.edit("f.py", "'old'", "'new'"), "old", "new", "f.py:helper changed"
    )


def test_two_workflows_that_share_a_home_share_equal_work(project):
    project.write("t.txt", "one")
    set_up(project, "return open('t.txt').read()")
    home = ("--home", project.outside / "home")
    project.run(*home)
    code = (project.root / "f.py").read_text()
    project.root = project.outside / "other"
    project.files({"f.py": code, "t.txt": "one"})
    project.workflow("steps: {renamed: {python: 'f.py:use'}}")
    assert project.run(*home).executed == {}
    project.write("t.txt", "two")
    assert project.run(*home).executed == {"renamed": 1}


def test_a_command_depends_on_its_requirements_and_not_on_the_projects_place(project):
    for number in (1, 2):
        with zipfile.ZipFile(project.root / f"own-{number}-py3-none-any.whl", "w") as wheel:
            info = f"own-{number}.dist-info"
            wheel.writestr("own.py", f"N = {number}")
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: own\nVersion: {number}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    project.files(
        {"r.txt": "./own-1-py3-none-any.whl", "f.py": "import own\ndef f(): return own.N"}
    )
    project.workflow("""
        pip: [--no-index, -r r.txt]
        steps: {f: {python: "f.py:f"}, c: {run: python3 -c "import own; print(own.N)"}}
    """)
    project.run()
    project.root = project.root.rename(project.root.with_name("moved"))
    assert project.run().executed == {}
    project.edit("r.txt", "own-1", "own-2")
    project.run()
    assert project.lines("f") == project.lines("c") == ["2"]


@pytest.mark.parametrize("command", ["./lib/main.py", "python3 lib/main.py"])
def test_a_filter_program_depends_on_the_siblings_that_it_imports(project, command):
    manual = (REPOSITORY / "docs/filters.md").read_text()
    code = manual.split("```python\n")[1].split("```")[0].replace("payload.upper()", "say(payload)")
    project.write("lib/main.py", f"#!/usr/bin/env python3\nfrom words import say\n{code}", True)
    project.files({"lib/words.py": "say = bytes.upper", "lib/other.py": "N = 1", "a.txt": "hi"})
    project.workflow(f"inputs: {{a: a.txt}}\nsteps: {{use: {{each: {{x: a}}, filter: {command}}}}}")
    project.run()
    project.edit("lib/other.py", "1", "2")
    assert_only_this_reruns(
        project, lambda: project.edit("lib/words.py", "upper", "title"), "HI", "Hi", "lib/words.py"
    )


@pytest.mark.parametrize("text", ["depth > @LIMIT", "y ~ I(x > LIMIT)"])
def test_a_global_that_a_string_names_for_a_library_counts(project, text):
    project.write("f.py", f"LIMIT = 1\nOTHER = 2\ndef do():\n  'Not @OTHER.'\n  return {text!r}")
    project.workflow("steps: {do: {python: 'f.py:do'}}")
    project.run()
    project.edit("f.py", "OTHER = 2", "OTHER = 3")
    assert project.run().executed == {}
    project.edit("f.py", "LIMIT = 1", "LIMIT = 4")
    assert project.run().executed == {"do": 1}
