"""`keep: needed`, and rebuilding dropped documents from their lineage."""

import shutil
import time

import pytest

from storage import add_step, assert_intact, gc, size_of

FILTERS = """
    import os
    import levada

    def pad(n): return str(n).ljust(50)
    def noise(): return os.urandom(16).hex()

    def one(x: str): return pad(int(x) * 2)
    def many(x: str):
        yield pad(int(x))
        yield pad(int(x) + 10)
    def total(xs): return pad(sum(int(x) for x in xs))
    def deal(xs):
        numbers = [int(x) for x in xs]
        yield levada.emit(pad(min(numbers)), key="least")
        yield levada.emit(pad(max(numbers)), key="most")
    def double(x: str): return levada.emit(pad(int(x) * 2), meta={"done": int(x) >= 4})
    class Sum:
        total = 0
        def __call__(self, x: str):
            self.total += int(x)
            return pad(self.total)
    class Last:
        def __call__(self, x: str): self.last = int(x)
        def finish(self): return pad(self.last)

    def noisy_one(x): return noise()
    def noisy_many(x):
        yield noise()
        yield noise()
    def noisy_total(xs): return noise()
    def noisy_deal(xs): yield from noisy_many(xs)
    def noisy_double(x: str): return levada.emit(noise() + x[32:] + "!", meta={"done": "!!" in x})
    class NoisySum:
        def __init__(self): self.own = noise()
        def __call__(self, x): return self.own + noise()
"""
CHAIN = """
    <keep>
    inputs: {ns: {values: [1, 2, 3]}}
    steps:
      base: {each: {n: ns}, run: printf %-50s $n}
      shape: {<shape>}
      old: {all: {xs: shape}, run: xargs cat < $xs.list}
    outputs: {old: old}
"""
INNER = """
    <keep>
    inputs: {x: example.txt}
    steps:
      parts: {each: {x: x}, python: "f.py:many"}
      whole: {all: {xs: parts}, python: "f.py:total"}
"""
NEW = "new: {all: {xs: shape}, run: xargs cat -- < $xs.list, keep: all}"

# The step, what it yields, and how many activations that takes.
SHAPES = {
    "1 to 1": ("each: {x: base}, python: 'f.py:one'", [2, 4, 6], {"shape": 3}),
    "1 to n": ("each: {x: base}, python: 'f.py:many'", [1, 11, 2, 12, 3, 13], {"shape": 3}),
    "1 to n files": (
        "each: {x: base}, run: cp $x p1; cp $x p2, out: 'p*'",
        [1, 1, 2, 2, 3, 3],
        {"shape": 3},
    ),
    "n to 1": ("all: {xs: base}, python: 'f.py:total'", [6], {"shape": 1}),
    "n to m": ("all: {xs: base}, python: 'f.py:deal'", [1, 3], {"shape": 1}),
    "stateful": ("each: {x: base}, python: 'f.py:Sum'", [1, 3, 6], None),
    "stateful finish": ("each: {x: base}, python: 'f.py:Last'", [3], None),
    "loop": (
        "each: {x: [base, shape]}, python: 'f.py:double', until: meta.done",
        [8, 8, 12],
        {"shape": 7},
    ),
    "inner": (
        "each: {x: base}, workflow: inner.yaml",
        [12, 14, 16],
        {"shape/parts": 3, "shape/whole": 3},
    ),
}
NOISY_SHAPES = {
    "1 to 1": "each: {x: base}, python: 'f.py:noisy_one'",
    "1 to n": "each: {x: base}, python: 'f.py:noisy_many'",
    "n to 1": "all: {xs: base}, python: 'f.py:noisy_total'",
    "n to m": "all: {xs: base}, python: 'f.py:noisy_deal'",
    "stateful": "each: {x: base}, python: 'f.py:NoisySum'",
    "loop": "each: {x: [base, shape]}, python: 'f.py:noisy_double', until: meta.done",
    "large": "each: {x: base}, run: head -c 900000 /dev/urandom | base64",
}


@pytest.fixture(params=["keep: needed", "gc"])
def dropped(project, request):
    """Runs the chain around a step, and leaves it with nothing stored but its result."""

    def run(shape):
        keep = "" if request.param == "gc" else request.param
        project.write("f.py", FILTERS)
        project.write("inner.yaml", INNER, keep=keep)
        project.workflow(CHAIN, shape=shape, keep=keep)
        first = project.run()
        if not keep:
            gc(project, "--max-size", 0)
        project.levada("cat", "shape", code=1).says("not kept")
        assert project.run().executed == {}
        return first

    return run


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_is_rebuilt_for_a_new_step(project, dropped, name):
    shape, numbers, counts = SHAPES[name]
    first = dropped(shape)
    add_step(project, NEW)
    counts = counts or {"shape": first.executed["shape"]}
    assert project.run().executed == {"base": 3, **counts, "new": 1}
    assert [int(word) for word in project.cat("new").split()] == numbers
    assert project.results() == {"old.txt": project.cat("new")}
    assert project.run().executed == {}
    assert_intact(project)


@pytest.mark.parametrize("name", NOISY_SHAPES)
def test_results_descend_from_one_version_of_a_step_that_varies(project, dropped, name):
    dropped(NOISY_SHAPES[name])
    before = project.results()
    add_step(project, NEW)
    assert project.run().executed["old"] == 1
    assert project.results() == {"old.txt": project.cat("new")} != before
    assert project.cat("shape").replace("\n", "") == project.cat("new").replace("\n", "")
    after = project.results()
    assert (project.run().executed, project.results()) == ({}, after)
    assert_intact(project)


def test_rebuilding_one_key_that_varies_leaves_the_others(project):
    project.workflow("""
        keep: needed
        inputs: {ns: {values: [a, b, c]}}
        steps:
          noise: {each: {n: ns}, run: echo $n; od -N32 /dev/urandom}
          copy: {each: {x: noise}, run: cat $x}
          old: {each: {x: copy}, run: tail -9 $x}
        outputs: {old: old}
    """)
    project.run()
    before = project.results("old")
    add_step(project, "new: {each: {x: copy}, when: key == 'b', run: cat -- $x, keep: all}")
    assert project.run().executed == {"noise": 1, "copy": 1, "old": 1, "new": 1}
    assert project.results("old") == {**before, "b.txt": project.cat("new", "b")} != before
    assert project.run().executed == {}


FRAGILE = """
    inputs: {ns: {values: [a, b]}}
    steps:
      early:
        each: {n: ns}
        run: echo making $n >&2; test ! -e <outside>/broken-$n; seq -f $n%g 100
        keep: needed
      middle: {each: {x: early}, run: tac $x, keep: needed}
      late: {each: {x: middle}, run: head -1 $x}
    outputs: {late: late}
"""


@pytest.fixture
def fragile(project):
    project.workflow(FRAGILE)
    project.run()
    return project


def test_a_rebuild_that_fails_blocks_only_what_needs_it(fragile):
    (fragile.outside / "broken-b").touch()
    assert fragile.run().executed == {}
    fragile.edit("levada.yaml", "head -1", "tail -1")
    failed = fragile.run(code=1).says("making b")
    assert [(f["step"], f["key"]) for f in failed.json["failures"]] == [("early", "b")]
    assert (failed.counts("early"), failed.json["steps"]["late"]["blocked"]) == ((1, 0, 0, 1), 1)
    assert fragile.results("late") == {"a.txt": "a1\n", "b.txt": "b100\n"}
    assert "early" in fragile.levada("why", "late", "b").stdout
    (fragile.outside / "broken-b").unlink()
    assert fragile.run().executed == {"early": 1, "middle": 1, "late": 1}
    assert fragile.results("late") == {"a.txt": "a1\n", "b.txt": "b1\n"}


def test_a_dry_run_names_the_rebuilds(fragile):
    def due():
        steps = fragile.run("--dry-run").json["steps"].items()
        return {name: step["due_keys"] for name, step in steps if step["due"]}

    assert due() == {}
    add_step(fragile, "new: {each: {x: middle}, when: key == 'b', run: wc -l < $x}")
    assert due() == {"early": ["b"], "middle": ["b"], "new": ["b"]}
    assert fragile.run().executed == {"early": 1, "middle": 1, "new": 1}


def test_a_dropped_document_is_still_listed_and_explained(fragile):
    listed = fragile.levada("ls", "early", "--json").json
    assert [(document["key"], document["size"]) for document in listed] == [("a", 392), ("b", 392)]
    fragile.levada("cat", "early", "a", code=1).says("not kept")
    assert fragile.levada("logs", "early", "a").stdout == "making a\n"
    assert listed[0]["digest"][:12] in fragile.levada("why", "late", "a").stdout
    fragile.edit("levada.yaml", "head -1", "tail -1")
    fragile.run()
    assert fragile.levada("ls", "early", "--json").json == listed
    assert fragile.levada("logs", "early", "a").stdout == "making a\n"
    assert "rebuilt" in fragile.levada("why", "early", "a").stdout


def test_results_come_back_although_nothing_else_was_kept(fragile):
    results = fragile.results()
    shutil.rmtree(fragile.root / "results")
    assert (fragile.run().executed, fragile.results()) == ({}, results)


WIDE = """
    keep: needed
    inputs: {ns: {lines: n.txt}}
    steps:
      make: {each: {n: ns}, <make>}
      copy: {each: {x: make}, <copy>}
      size: {each: {x: copy}, <size>}
    outputs: {sizes.csv: size}
"""
WIDE_ACTIONS = {
    "run": {
        "make": "run: head -c $(cat $n) /dev/zero",
        "copy": "run: cat $x $x",
        "size": "run: wc -c < $x",
    },
    "python": {step: f"python: 'f.py:{step}'" for step in ("make", "copy", "size")},
}
WIDE_FILTERS = """
    def make(n: int): return bytes(n)
    def copy(x: bytes): return x + x
    def size(x: bytes): return len(x)
"""


@pytest.mark.parametrize("tier", ["256M", "1K"])
@pytest.mark.parametrize(("size", "count"), [(2_000_000, 40), (400_000, 200)])
@pytest.mark.parametrize("kind", WIDE_ACTIONS)
def test_disk_use_follows_the_work_in_flight(project, kind, size, count, tier):
    sizes = range(size, size + count)
    project.write("n.txt", "".join(f"{n}\n" for n in sizes))
    project.write("f.py", WIDE_FILTERS)
    project.workflow(WIDE, **WIDE_ACTIONS[kind])
    running, peak = project.start("-j", 2, "--memory-tier", tier), 0
    while running.process.poll() is None:
        peak = max(peak, size_of(project.home))
        time.sleep(0.005)
    running.wait()
    assert peak < sum(sizes), "that is a third of all that was made"
    assert size_of(project.home / "store") + size_of(project.home / "work") < size
    rows = project.results()["sizes.csv"].splitlines()[1:]
    assert rows == [f"{key},{2 * n}" for key, n in enumerate(sizes, 1)]
    assert project.run().executed == {}
