"""A Python step sees the project's folders as they are, and cannot change them by accident."""

import pytest

from harness import files_under

IMPORTS = """import os, pathlib, shutil, subprocess, tarfile, tempfile
sh, NAMES = os.system, ['a.txt', 'deep/b.txt']
"""


def step(project, *lines):
    project.files({"data/a.txt": "old", "data/deep/b.txt": "b"})
    project.write("f.py", IMPORTS + "def do():\n" + "".join(f"    {line}\n" for line in lines))
    project.workflow("steps: {do: {python: 'f.py:do'}}\noutputs: {o: do}")


@pytest.mark.parametrize(
    "make",
    [
        "sh('cp -r data out')",
        "sh('if true; then cp -a ./data out; fi')",
        "sh('mkdir all && cp -R d* all && mv all/data out')",
        "subprocess.run(['mv', 'data', 'out'])",
        "sh('tar cf t.tar data && mkdir x && tar xf t.tar -C x && mv x/data out')",
        "sh('mkdir out; mv data/* out/')",
        "os.rename('data', 'out')",
        "shutil.move('data', 'out')",
        "shutil.copytree('data', 'out', symlinks=True)",
        "os.symlink('data', 'out')",
        "sh('ln -s data out')",
        "os.makedirs('out/deep'); [os.link(f'data/{n}', f'out/{n}') for n in NAMES]",
    ],
)
def test_a_copy_is_private_and_its_source_counts(project, make):
    lines = ["open('out/a.txt', 'a').write('!')", "os.remove('out/deep/b.txt')"]
    step(project, make, *lines, "return open('out/a.txt').read()")
    for text in ("old", "new"):
        project.write("data/a.txt", text)
        assert (project.run().executed, project.cat("do")) == ({"do": 1}, text + "!")
        assert files_under(project.root / "data") == {"a.txt": text.encode(), "deep/b.txt": b"b"}
    assert project.run().executed == {}


@pytest.mark.parametrize(
    "names",
    [
        "[str(it) for it in pathlib.Path().rglob('*.txt') if not it.is_symlink()]",
        "[f'{at}/{n}'[2:] for at, _, names in os.walk('.') for n in names if n.endswith('txt')]",
        "[f'{at}/{n}' for at, _, names, _ in os.fwalk('data') for n in names]",
        "[m.name for m in tarfile.open(shutil.make_archive('t', 'tar', '.', 'data')) if m.size]",
        "os.popen('find data -type f').read().split()",
        "os.popen('find data/ -type f').read().split()",
    ],
)
@pytest.mark.parametrize("first", ["pass", "open('data/own.log', 'w').close()"])
def test_a_walk_enters_the_projects_folders(project, first, names):
    step(project, first, f"return ' '.join(sorted(n for n in {names} if 'own' not in n))")
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "data/a.txt data/deep/b.txt")
    assert project.run().executed == {}
    project.write("data/deep/c.txt", "c")
    project.run()
    assert project.cat("do") == "data/a.txt data/deep/b.txt data/deep/c.txt"


def test_a_search_of_a_large_folder_is_told_how_to_enter_it(project):
    step(project, "return os.popen('find data -type f').read()")
    with open(project.root / "data/large", "wb") as file:
        file.truncate(1 << 30)
    assert project.run(code=1).says("find -L data")


def test_a_folder_called_results_is_the_steps_own(project):
    step(project, "os.mkdir('results')", "open('results/x', 'w')", "return pathlib.Path('results')")
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.edit("f.py", "results/x", "results/y")
    project.run()
    assert list(project.results()) == ["o/y"]


@pytest.mark.parametrize("name", ["'job.sh'", "tempfile.mkdtemp() + '/job.sh'"])
def test_what_a_script_of_the_steps_making_reads_counts(project, name):
    text = "'cat data/' + 'a' + '.' + 'txt'"
    run = "return subprocess.check_output(['sh', name])"
    step(project, f"name = {name}", f"pathlib.Path(name).write_text({text})", run)
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.write("data/a.txt", "new")
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "new")


@pytest.mark.parametrize(
    "change",
    [
        "[subprocess.check_call(['gzip', it]) for it in list(pathlib.Path().rglob('*.txt'))]",
        "sh('rm -r data/deep; sed -i s/o/x/ data/a.txt')",
        "sh('rm -rf data/')",
        "subprocess.run(['rm', '-rf', 'data/deep/'])",
        "sh('cd data && rm -r *')",
        "sh('(cd data/deep; gzip b.txt); echo x > data/a.txt')",
        "sh('cd data; echo x >a.txt')",
        "sh('echo x > t && mv t data/a.txt')",
        "sh('echo x > a.txt; cp a.txt data; cp a.txt table.csv 2>&1')",
        "sh('mkdir -p o/deep; echo x > o/deep/b.txt; cp -r o/. data/')",
        "sh('echo x | tee data/a.txt; touch data/new; mkdir data/more; ls > data/more/list')",
        "sh('sed -i \"s|o|x|;s/d/y/\" data/a.txt')",
        "subprocess.run(['sed', '-Ei', 's/o/x/', 'data/a.txt'])",
        "sh('LC_ALL=C perl -pi -e s/o/x/ data/a.txt')",
        "sh('bash -c \"true; rm data/a.txt\"')",
        "sh('sort --output=data/a.txt table.csv; dd if=table.csv of=data/deep/b.txt')",
        "subprocess.run(['awk', '{print > \"data/a.txt\"}', 'table.csv'], check=True)",
        "os.symlink(shutil.which('env'), 'time'); sh('./time gzip data/a.txt')",
        "sh('tee < table.csv data/a.txt')",
        "subprocess.run(['sh', '-c', 'sort table.csv ${0#*=}', '--options=-o data/a.txt'])",
        "subprocess.run(['sh', '-c', 'a=${0#*=}; : > ${a%,*}', '--output=data/a.txt,data/new'])",
        "sh('find data/deep -type f -delete')",
        "sh('find data/ -type f -exec gzip {} +')",
        "os.chdir('data'); open('a.txt', 'w').write('x'); os.remove('deep/b.txt')",
        "os.chdir('data/deep'); os.chdir('../..'); open('table.csv', 'w').write('x')",
        "sh('cp -r d* out; echo x > out/a.txt')",
        "sh('mkdir out; cp -r *.csv out/; echo x >> out/table.csv')",
        "[os.unlink(n, dir_fd=fd) for _, _, names, fd in os.fwalk('data/deep') for n in names]",
    ],
)
def test_a_change_in_place_stays_private(project, change):
    step(project, change, "return 0")
    project.write("table.csv", "t")
    project.run()
    assert files_under(project.root / "data") == {"a.txt": b"old", "deep/b.txt": b"b"}
    assert (project.root / "table.csv").read_text() == "t"


@pytest.mark.parametrize(
    "first", ["sh('sh job.sh')", "os.chmod('data/a.txt', 0o600)", "os.utime('data/a.txt')"]
)
def test_a_file_counts_though_it_is_read_from_a_private_copy(project, first):
    step(project, first, "return open('data/' + 'a.txt'[:5]).read()")
    project.write("job.sh", "# a summary of data/a.txt\nif false; then : > data/a.txt; fi")
    project.run()
    project.write("data/a.txt", "new")
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "new")


def test_a_copy_keeps_the_projects_own_links(project):
    step(project, "return ' '.join(sorted(os.popen('find data -type f').read().split()))")
    project.write(project.outside / "far.txt")
    (project.root / "data/deep/up").symlink_to("..")
    (project.root / "data/raw").symlink_to(project.outside)
    project.run()
    assert project.cat("do") == "data/a.txt data/deep/b.txt"


@pytest.mark.parametrize("first", ["cp -r data out", "find data; find data"])
def test_a_write_through_the_projects_own_link_stays_private(project, first):
    writes = [f"open('data/{name}', 'w').write('x')" for name in ("raw/far.txt", "latest")]
    step(project, f"sh('{first}')", *writes, "return 0")
    project.write(project.outside / "far.txt", "far")
    (project.root / "data/raw").symlink_to(project.outside)
    (project.root / "data/latest").symlink_to(project.root / "data/a.txt")
    project.run()
    assert (project.outside / "far.txt").read_text() == "far"
    assert (project.root / "data/a.txt").read_text() == "old"


def test_an_import_that_moves_into_a_folder_leaves_every_call_there(project):
    code = """
        import os
        os.chdir("data")
        def do(n: int):
            open("a.txt", "a").write("!")
            return open("a.txt").read()
    """
    project.files({"data/a.txt": "old", "f.py": code})
    project.workflow("inputs: {n: {count: 3}}\nsteps: {do: {each: {n: n}, python: 'f.py:do'}}")
    project.run("-j", 1)
    assert project.lines("do") == ["old!"] * 3
    assert files_under(project.root / "data") == {"a.txt": b"old"}


def test_a_step_that_links_to_its_input_is_reused(project):
    code = """
        import os, pathlib
        def do(x: pathlib.Path):
            os.symlink(x, "in.txt")
            return open("in.txt").read()
    """
    project.files({"data/a.txt": "a", "data/b.txt": "b", "f.py": code})
    project.workflow("inputs: {x: 'data/*.txt'}\nsteps: {do: {each: {x: x}, python: 'f.py:do'}}")
    assert [project.run().executed for _ in range(2)] == [{"do": 2}, {}]


@pytest.mark.parametrize("folder", ["'da' + 'ta'", "pathlib.Path(__file__).parent / ('da' + 'ta')"])
def test_the_size_of_a_listed_file_counts(project, folder):
    files = f"[it for it in os.scandir({folder}) if isinstance(it, os.DirEntry) and it.is_file()]"
    step(project, f"return sum(it.stat().st_size for it in {files})")
    assert [project.run().executed for _ in range(2)] == [{"do": 1}, {}]
    project.write("data/a.txt", "longer")
    assert (project.run().executed, project.cat("do")) == ({"do": 1}, "6")


@pytest.mark.parametrize(
    "text", ["cp data/*.txt .; cp data/deep/* .", "grep -o '[a-z]*' data/a.txt"]
)
def test_a_pattern_does_not_copy_the_rest_of_the_project(project, text):
    step(project, f"sh({text!r})", "return sh('test -L table.csv')")
    project.write("table.csv", "t")
    project.run()
    assert project.lines("do") == ["0"]


def test_a_walk_does_not_depend_on_hidden_folders(project):
    step(project, "return len(list(pathlib.Path().rglob('*.txt')))")
    project.write(".git/one")
    project.run()
    project.write(".git/two")
    assert project.run().executed == {}


def test_a_read_of_the_projects_results_says_why_it_fails(project):
    step(project, "return open('results/mine.txt').read()")
    project.write("results/mine.txt")
    project.run(code=1).says("does not see the project's `results/`")


def test_a_run_warns_of_a_file_that_changes_under_it(project):
    code = """
        def do(n: int):
            if n == 3: __import__("os").system("sh " + "<outside>/edit")
            return open("ref.txt").read()
    """
    project.write("ref.txt", "old")
    project.write("f.py", code)
    project.write(project.outside / "edit", f"printf new | tee {project.root}/ref.txt")
    project.workflow("inputs: {n: {count: 4}}\nsteps: {do: {each: {n: n}, python: 'f.py:do'}}")
    project.run("-j", 1).says("ref.txt changed while step `do` was reading it")
    project.edit("f.py", "n == 3", "False")
    assert "changed while" not in project.run().stderr
