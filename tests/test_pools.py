"""Python steps that start pools of processes."""

import pytest

METHODS = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
CODE = """
    import functools, glob, multiprocessing, os, shutil
    from concurrent.futures import ProcessPoolExecutor
    CONTEXT = multiprocessing.get_context("<method>")
    def load(name): return open(name + ".txt").read()
    def save(name): open(f"d/{name}.txt", "w").write("private")
    @functools.cache
    def lasting(): return ProcessPoolExecutor(1, CONTEXT)
    def once():
        with CONTEXT.Pool(2) as pool: return pool.map(load, ["d/a"])[0]
    def first(): return lasting().submit(load, "d/a").result()
    def second(): return lasting().submit(load, "d/a").result()
    def write(n):
        before = sorted(os.listdir("d"))
        with CONTEXT.Pool(4) as pool: pool.map(save, "abcd")
        return before + [load("d/a")]
    def litter(n):
        lasting().submit(shutil.copy, "d/a.txt", f"part{n}").result()
        return len(glob.glob("part*"))
    def read_or_write(n): return save("log") if n == 1500 else load(f"d/{n}")
    def crowd():
        with CONTEXT.Pool(2) as pool: return len(pool.map(read_or_write, range(3000)))
    def miss():
        with CONTEXT.Pool(1) as pool: return any(pool.map(os.path.exists, ["d/none"] * 300))
    def idle(): return 0
"""


def set_up(project, method, workflow):
    project.write("f.py", CODE.replace("<method>", method))
    project.write("d/a.txt", "old")
    project.workflow(workflow)


@METHODS
def test_a_file_that_a_child_reads_counts(project, method):
    steps = ", ".join(
        f"{it}: {{python: 'f.py:{it}'}}" for it in ["once", "first", "second", "idle"]
    )
    set_up(project, method, f"steps: {{{steps}}}")
    project.run("-j", 1)
    assert project.run().executed == {}
    project.write("d/a.txt", "new")
    assert project.run().executed == {"once": 1, "first": 1, "second": 1}
    assert [project.cat(step) for step in ("once", "first", "second")] == ["new"] * 3


@METHODS
def test_what_children_write_stays_with_their_activation(project, method):
    steps = "steps: {write: {each: {n: ns}, python: 'f.py:write'}}"
    set_up(project, method, f"inputs: {{ns: {{values: [1, 2, 3]}}}}\n{steps}")
    project.run("-j", 1)
    assert project.lines("write") == ['["a.txt","private"]'] * 3
    assert [(it.name, it.read_text()) for it in (project.root / "d").iterdir()] == [
        ("a.txt", "old")
    ]


def test_a_lasting_pool_leaves_nothing_to_the_next_activation(project):
    steps = "steps: {litter: {each: {n: ns}, python: 'f.py:litter'}}"
    set_up(project, "spawn", f"inputs: {{ns: {{values: {[*range(50)]}}}}}\n{steps}")
    project.run("-j", 1)
    assert project.lines("litter") == ["1"] * 50


def test_a_write_into_a_folder_disturbs_no_reader(project):
    set_up(project, "fork", "steps: {crowd: {python: 'f.py:crowd'}}")
    project.files({f"d/{n}.txt": "x" for n in range(3000)})
    project.run()
    assert project.lines("crowd") == ["3000"]


def test_one_missing_file_does_not_make_its_folder_count(project):
    set_up(project, "fork", "steps: {miss: {python: 'f.py:miss'}}")
    project.run()
    project.write("d/other", "x")
    assert project.run().executed == {}


@METHODS
def test_children_run_the_code_that_was_analysed(project, method):
    code = f"""
        import multiprocessing, pathlib
        def word(_): return "as analysed"
        def do():
            file = pathlib.Path(__file__)
            file.write_text(file.read_text().replace("as " + "analysed", "edited"))
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                return pool.map(word, [0])[0]
    """
    project.write("f.py", code)
    project.workflow("steps: {do: {python: 'f.py:do'}}")
    project.run()
    assert project.cat("do") == "as analysed"
    assert not (project.root / "__pycache__").exists()


@METHODS
def test_a_pool_does_not_tie_its_step_to_the_whole_file(project, method):
    set_up(project, method, "steps: {once: {python: 'f.py:once'}}")
    project.run()
    project.edit("f.py", "return 0", "return 1")
    assert project.run().executed == {}
