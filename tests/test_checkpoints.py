"""Checkpoints of stateful filters: each document counts once, whatever is killed."""

import json
import random
import signal

import pytest

from fleet import kill
from harness import wait_until

COUNT = 12
# Each call outlasts the period of 1 ms, so a checkpoint follows every one.
PRELUDE = """
import os, time

def visit(n):
    time.sleep(0.002)
    with open("<outside>/ledger", "a") as ledger:
        ledger.write(f"call {n}\\n")
    if n in <stops>:
        try:
            os.mkdir(f"<outside>/stopped-{n}")
        except FileExistsError:
            return
        <stop>
"""
DIE, HANG = "os.kill(os.getpid(), 9)", "time.sleep(600)"
SUM = """
class Step:
    def __init__(self, factor):
        self.total, self.factor = 0, factor

    def __call__(self, n: int):
        self.total += n * self.factor
        visit(n)
        return f"{self.total:040}"

    def finish(self):
        return f"{self.total:040}"
"""
SUMS = [f"{total:040}" for total in [78, *(n * (n + 1) // 2 for n in range(1, COUNT + 1))]]


def prepare(project, stops, stop=DIE, code=SUM, more="checkpoint: 1ms"):
    project.write("n.txt", "".join(f"{n}\n" for n in range(1, COUNT + 1)))
    project.write("f.py", PRELUDE + code, stops=list(stops), stop=stop)
    project.workflow(f"""
        params: {{factor: 1}}
        inputs: {{numbers: {{lines: n.txt}}}}
        steps:
          sum: {{each: {{n: numbers}}, python: "f.py:Step", {more}}}
    """)


def calls(project):
    return [int(line.split()[1]) for line in project.ledger() if line.startswith("call ")]


def once_each_but(stops):
    return sorted([*range(1, COUNT + 1), *stops])


def stored(project):
    return sorted((project.home / "store/checkpoints").glob("*/*"))


def await_stop(project, n):
    wait_until((project.outside / f"stopped-{n}").exists, f"the filter has got to {n}")


def crash(project, n, *options):
    """Leaves a checkpoint of all before `n`."""
    run = project.start(*options)
    await_stop(project, n)
    kill(run)


@pytest.mark.parametrize("seed", range(2))
def test_a_filter_that_is_killed_often_loses_only_the_call_it_was_in(project, seed):
    stops = random.Random(seed).sample(range(1, COUNT + 1), 8)
    prepare(project, stops, more=f"checkpoint: 1ms, keep: {['all', 'needed'][seed]}")
    project.write("levada.yaml", (project.root / "levada.yaml").read_text() + "outputs: {s: sum}")
    assert project.run().says("resumes from a checkpoint").counts("sum") == (1, 0, 0, 0)
    assert project.lines("sum") == SUMS
    assert calls(project) == once_each_but(stops)
    assert stored(project) == []


def test_a_run_that_is_killed_goes_on_from_its_checkpoint(project):
    stops = sorted(random.Random(2).sample(range(2, COUNT + 1), 3))
    prepare(project, stops, HANG)
    for n in stops:
        crash(project, n)
        assert 1 < len(stored(project)) <= 6
    project.run()
    assert (project.lines("sum"), calls(project)) == (SUMS, once_each_but(stops))
    assert stored(project) == []


def test_kills_at_any_moment_leave_the_result_right(project):
    prepare(project, [])
    moments = random.Random(3)
    for _ in range(4):
        run, seen = project.start(), len(calls(project)) + moments.randint(1, 3)
        wait_until(lambda: len(calls(project)) >= seen or run.process.poll() == 0, "it works")  # noqa: B023
        run.close()
    project.run()
    assert project.lines("sum") == SUMS
    assert len(calls(project)) <= COUNT + 4
    assert stored(project) == []


def test_a_checkpoint_that_outlived_its_activation_goes_with_the_next_run(project):
    prepare(project, [7], HANG)
    crash(project, 7)
    left = {path: path.read_bytes() for path in stored(project)}
    project.run()
    project.files(left)
    assert project.run().executed == {}
    assert stored(project) == []


def test_an_instance_moves_between_workers_that_share_no_files(project, fleet):
    stops = sorted(random.Random(4).sample(range(2, COUNT + 1), 4))
    prepare(project, stops, HANG)
    run, _ = fleet.start()
    for n in stops:
        worker = fleet.worker()
        await_stop(project, n)
        kill(worker)
    fleet.worker()
    run.wait()
    assert (project.lines("sum"), calls(project)) == (SUMS, once_each_but(stops))
    assert stored(project) == []


def test_checkpoints_lie_in_a_store_on_s3(project, bucket):
    prepare(project, [7], HANG)
    project.write("levada.toml", f'store = "{bucket.url}/store"')
    crash(project, 7)
    assert stored(project) == []
    assert [key for key in bucket.sizes() if key.endswith("/manifest")]
    project.levada("verify")
    project.run()
    assert (project.lines("sum"), calls(project)) == (SUMS, once_each_but([7]))
    assert not [key for key in bucket.sizes() if "checkpoints" in key]


def test_an_interrupted_run_takes_a_checkpoint_first(project):
    prepare(project, [3, 4], "time.sleep(0.3)", more="")
    run = project.start()
    await_stop(project, 3)
    run.signal(signal.SIGINT)
    run.wait(code=None)
    project.run()
    assert (project.lines("sum"), calls(project)) == (SUMS, once_each_but([]))


READS_A_FILE = SUM.replace("0, factor", "0, factor * int(open('table.txt').read())")


@pytest.mark.parametrize("change", ["code", "param", "input", "file", "force"])
def test_a_checkpoint_is_not_used_once_anything_differs(project, change):
    prepare(project, [7], HANG, READS_A_FILE)
    project.write("table.txt", "1")
    crash(project, 7)
    options = {"param": ["-p", "factor=2"], "force": ["--force", "sum"]}.get(change, [])
    edits = {
        "code": ("f.py", "+= n", "+= 2 * n"),
        "input": ("n.txt", "3\n", "81\n"),
        "file": ("table.txt", "1", "2"),
    }
    if change in edits:
        project.edit(*edits[change])
    assert "resumes" not in project.run(*options).stderr
    assert int(project.lines("sum")[0]) == (78 if change == "force" else 156)


HIDDEN_STATE = """
import collections, random
import numpy

SEEN, TABLE, NOTHING = {"calls": 0}, {"unchanged": 1}, object()
generator = numpy.random.default_rng(1)
last = 0

class Step:
    everything = []

    def __init__(self):
        random.seed(1)
        numpy.random.seed(1)
        self.counts = collections.defaultdict(lambda: 5)
        self.mark, self.array = NOTHING, numpy.zeros(3)
        self.double = lambda: 2 * self.array

    def __call__(self, n: int):
        global last
        before, last = last, n
        SEEN["calls"] += 1
        self.everything.append(n)
        self.counts[n % 3] += n
        self.array += random.random() + numpy.random.rand() + generator.random()
        with open("notes.txt", "a") as notes:
            notes.write(f"{before} ")
        visit(n)
        return bytes([n]) * (n == 2) * 2_000_000

    def finish(self):
        held = [SEEN, self.everything, self.counts, self.double().tolist(), self.mark is NOTHING]
        return [*held, open("notes.txt").read()]
"""


def test_state_in_globals_generators_closures_and_files_is_saved_too(project):
    prepare(project, [4, 9], code=HIDDEN_STATE)
    project.run()
    resumed = project.levada("cat", "sum").data
    assert calls(project) == once_each_but([4, 9])
    project.run("--force", "sum")
    assert project.levada("cat", "sum").data == resumed
    assert json.loads(project.lines("sum")[0])[0] == {"calls": COUNT}


@pytest.mark.parametrize(
    ("method", "why"),
    [
        ("def __getstate__(self): return (n for n in [])", "cannot pickle 'generator'"),
        ("def __getstate__(self): os._exit(1)", "could not be saved three times"),
        ("def __getstate__(self): return os.getcwd()", "the path of a temporary file"),
        ("def __getstate__(self): return os.environ['TOKEN']", "holds a secret"),
        ("def __setstate__(self, state): raise ValueError('no way')", "ValueError: no way"),
        ("def __setstate__(self, state): os._exit(1)", "ends when it loads"),
        ("def __getstate__(self): return {'total': 0}", "failed after resuming"),
    ],
)
def test_state_that_cannot_be_saved_or_restored_does_no_harm(project, method, why):
    prepare(project, [5], code=f"{SUM}\n    {method}\n", more="checkpoint: 1ms, secrets: [TOKEN]")
    project.run(env={"TOKEN": "sesame-1234"}).says(why)
    assert project.lines("sum") == SUMS


@pytest.mark.parametrize("victim", ["manifest", "file"])
def test_a_damaged_checkpoint_is_not_used(project, victim):
    prepare(project, [7], HANG)
    crash(project, 7)
    path = next(path for path in stored(project) if (path.name == "manifest") == (victim != "file"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    project.run().says("damaged")
    assert project.lines("sum") == SUMS


def test_verify_finds_a_damaged_checkpoint(project):
    prepare(project, [7], HANG)
    crash(project, 7)
    assert project.levada("verify", "--json").json["checkpoints"] == 1
    stored(project)[0].write_bytes(b"?")
    [problem] = project.levada("verify", "--json", code=1).json["problems"]
    assert (problem["step"], problem["checkpoint"]) == ("sum", True)
    assert stored(project) == []


def test_gc_drops_the_checkpoints_that_the_latest_run_cannot_use(project):
    prepare(project, [4, 7], HANG)
    crash(project, 4)
    assert project.levada("gc", "--json").json["checkpoints_dropped"] == 0
    crash(project, 7, "-p", "factor=2")
    assert project.levada("gc", "--json", "--dry-run").json["checkpoints_dropped"] == 1
    assert project.levada("gc", "--json").json["checkpoints_dropped"] == 1
    assert project.levada("gc", "--json", "--step", "sum").json["checkpoints_dropped"] == 1
    assert stored(project) == []


def test_off_takes_none_and_other_words_are_refused(project):
    prepare(project, [5], more="checkpoint: off")
    project.run()
    assert calls(project).count(1) > 1
    for word, why in [("often", "`auto`, `off` or a period"), ("0s", "cannot be zero")]:
        prepare(project, [], more=f"checkpoint: {word}")
        project.run(code=2).says(why)
