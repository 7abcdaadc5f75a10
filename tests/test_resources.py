"""How many activations run at once, and how much memory a run takes."""

from itertools import accumulate
from pathlib import Path

import pytest

# None ends before the expected number have started, so too few at once fails as surely as too many.
CROWD = """
    inputs: {ns: {values: [1, 2, 3, 4, 5, 6]}}
    steps:
      work:
        each: {n: ns}
        run: note start; await_note start <width>; <run>; sleep 0.05; note end
        <needs>
"""


def most_at_once(ledger):
    return max(accumulate({"start": 1, "end": -1}.get(line, 0) for line in ledger))


def machine_memory_mib():
    total = int(Path("/proc/meminfo").read_text().split()[1]) << 10
    limits = [path.read_text().strip() for path in Path("/sys/fs/cgroup").glob("memory.max")]
    return min([total, *map(int, filter(str.isdigit, limits))]) >> 20


@pytest.mark.parametrize(
    ("jobs", "needs", "width"),
    [(1, "", 1), (3, "", 3), (4, "cpus: 2", 2), (3, "cpus: 2", 1), (3, "memory: 10MB", 3)],
)
def test_jobs_and_cpus_bound_what_runs_at_once(project, jobs, needs, width):
    project.workflow(CROWD, needs=needs, width=width, run="true")
    assert project.run("-j", jobs).executed == {"work": 6}
    assert most_at_once(project.ledger()) == width


def test_memory_bounds_what_runs_at_once(project):
    needs = f"memory: {machine_memory_mib() * 6 // 10}MiB"
    project.workflow(CROWD, needs=needs, width=1, run="true")
    assert project.run("-j", 4).executed == {"work": 6}
    assert most_at_once(project.ledger()) == 1


@pytest.mark.parametrize(("gpus", "width", "seen"), [(1, 2, {"3", "5"}), (2, 1, {"3,5"})])
def test_each_gpu_has_one_user_at_a_time(project, gpus, width, seen):
    hold = 'gpu=$(printenv CUDA_VISIBLE_DEVICES); mkdir "<outside>/$gpu"; echo $gpu; sleep 0.05'
    run = f'{hold}; rmdir "<outside>/$gpu"'
    project.workflow(CROWD, needs=f"gpus: {gpus}", width=width, run=run)
    project.run("-j", 4, env={"CUDA_VISIBLE_DEVICES": "3,5"})
    assert most_at_once(project.ledger()) == width
    assert {",".join(sorted(line.split(","))) for line in project.lines("work")} == seen


def test_needing_more_gpus_than_there_are_is_refused(project):
    project.workflow(CROWD, needs="gpus: 3", width=1, run="true")
    run = project.run(env={"CUDA_VISIBLE_DEVICES": "3,5"}, code=2).says("work")
    assert "gpu" in run.stderr.lower()
    assert project.ledger() == []


@pytest.mark.parametrize("tier", ["0", "64KiB", "1GiB"])
def test_the_size_of_the_memory_tier_does_not_change_results(project, tier):
    filters = """
        def grow(n): return bytes([n]) * (n * n * 25_000)
        def size(data: bytes): return [len(data), *set(data)]
    """
    project.write("f.py", filters)
    project.workflow("""
        inputs: {ns: {values: [1, 2, 3, 4, 5, 6, 7, 8]}}
        steps:
          grow: {each: {n: ns}, python: "f.py:grow"}
          gate: {all: {xs: grow}, run: "true"}
          size: {each: {data: grow}, with: {gate: gate}, python: "f.py:size"}
    """)
    project.run("--memory-tier", tier)
    sizes = [line.replace(" ", "") for line in project.lines("size")]
    assert sizes == [f"[{n * n * 25_000},{n}]" for n in range(1, 9)]
    assert project.levada("cat", "grow", 3).data == b"\3" * 225_000


def test_the_memory_tier_bounds_memory(project):
    project.write("n.txt", "".join(f"{n}\n" for n in range(600)))
    project.write("f.py", "def grow(n: str): return n.encode().ljust(500_000)")
    project.workflow("""
        inputs: {ns: {lines: n.txt}}
        steps:
          grow: {each: {n: ns}, python: "f.py:grow"}
    """)
    run, peak_mib = project.run_measured("--memory-tier", "16MiB")
    assert run.executed == {"grow": 600}
    assert peak_mib < 200


@pytest.mark.slow
@pytest.mark.parametrize(
    "action",
    [
        "run: yes | head -c 2G >&2 || true",
        "run: head -c 2G /dev/zero; touch o, out: o",
        "run: head -c 1G /dev/zero",
        "python: 'f.py:chatter'",
    ],
)
def test_memory_stays_bounded_when_a_step_prints_gigabytes(project, action):
    project.write("f.py", "def chatter():\n for _ in range(2048): print('x' * 2**20)\n return 1")
    project.workflow("steps: {loud: {<action>}}", action=action)
    run, peak_mib = project.run_measured(timeout=600)
    assert run.executed == {"loud": 1}
    assert peak_mib < 128
