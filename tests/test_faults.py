"""Kills, full disks and power cuts at seeded moments."""

import hashlib
import random
import shutil
import signal
import time

import pytest

from disk import Disk
from harness import wait_until
from storage import KIB, MIB, assert_intact, gc

NUMBERS = range(1, 9)
# Sizes run from a few bytes, through packed documents, to files of their own.
MIXED = """
    params: {salt: 0}
    inputs: {ns: {lines: n.txt}}
    steps:
      grow: {each: {n: ns}, python: "f.py:grow"}
      turn: {each: {x: grow}, run: note turn $key; rev $x}
      digest: {each: {x: turn}, run: note digest $key; sha256sum < $x}
      start: {each: {n: ns}, python: "f.py:start"}
      halve: {each: {n: [start, halve]}, python: "f.py:halve", until: meta.done}
      row: {each: {digest: digest, n: halve}, python: "f.py:row"}
    outputs: {digests: digest, rows.csv: row, turned: turn}
"""
FILTERS = """
    import levada
    def note(line):
        with open("<outside>/ledger", "a") as ledger: print(line, file=ledger)
    def grow(n: int, salt, key):
        note(f"grow {key}")
        return f"{salt}-{n}\\n" * (n**6 + n**5)
    def start(n: int): return n
    def halve(n: int): return levada.emit(n // 2, meta={"done": n < 4})
    def row(digest: str, n: int, key):
        note(f"row {key}")
        return {"digest": digest[:64], "n": n}
"""
NOTES_OF_A_RUN = 4 * len(NUMBERS)


def set_up(project):
    project.write("n.txt", "".join(f"{n}\n" for n in NUMBERS))
    project.write("f.py", FILTERS)
    project.workflow(MIXED)


def expected(salt=0):
    results = {"rows.csv": "key,digest,n\n"}
    for n in NUMBERS:
        turned = results[f"turned/{n}.txt"] = f"\n{salt}-{n}"[::-1] * (n**6 + n**5)
        digest = hashlib.sha256(turned.encode()).hexdigest()
        results[f"digests/{n}.txt"] = f"{digest}  -\n"
        results["rows.csv"] += f"{n},{digest},{min(n // 2, 1)}\n"
    return results


def assert_ends_right(project, salt=0):
    project.run("-p", f"salt={salt}")
    assert differences(project, salt) == []
    assert project.run("-p", f"salt={salt}").executed == {}
    assert_intact(project)


def differences(project, salt):
    found, right = project.results(), expected(salt)
    return sorted(name for name in found | right if found.get(name) != right.get(name))


def assert_no_result_is_partial(project, salts):
    versions = [expected(salt) for salt in salts]
    found = project.results()
    names = found.keys() & versions[0].keys()
    assert [name for name in names if all(found[name] != v[name] for v in versions)] == []


def await_moment(project, running, moments):
    """Returns at the start of a run, in its middle, or while it writes results."""
    notes = len(project.ledger()) + moments.randrange(1, NOTES_OF_A_RUN)
    staging = project.root / "results/.levada-incoming"
    has_come, jitter = moments.choice(
        [
            (lambda: True, 0.05),
            (project.home.exists, 0.01),
            (lambda: len(project.ledger()) >= notes, 0.02),
            (lambda: len(project.ledger()) >= notes, 0.1),
            (staging.exists, 0.02),
        ]
    )
    while not has_come() and running.process.poll() is None:
        time.sleep(0.001)
    time.sleep(jitter * moments.random())


def start_gc(project, moments):
    """Returns while it revises the journal, or while it changes the store."""
    store, log = project.home / "store", project.home / "journal.db-wal"
    before = set(store.rglob("*"))
    has_come = moments.choice([log.exists, lambda: set(store.rglob("*")) != before])
    running = project.spawn("gc", "--max-size", 0)
    while not has_come() and running.process.poll() is None:
        time.sleep(0.0002)
    time.sleep(0.004 * moments.random())
    return running


def recorded_notes(project, step):
    listing = project.levada("ls", step, "--json", code=None)
    assert listing.code in (0, 2), listing
    return set() if listing.code else {f"{step} {document['key']}" for document in listing.json}


def kill(project, running):
    """Says whether the command was still under way."""
    running.signal(signal.SIGKILL)
    outcome = running.wait(None)
    assert outcome.code in (0, -9), outcome
    project.assert_no_process_is_left()
    return outcome.code == -9


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


@pytest.mark.parametrize("seed", seeds(20))
def test_ten_kills_lose_nothing_that_was_recorded(project, seed):
    set_up(project)
    moments, salt, kills, recorded = random.Random(seed), 0, 0, set()
    while kills < 8:
        before = len(project.ledger())
        running = project.start("-p", f"salt={salt}")
        await_moment(project, running, moments)
        was_hit = kill(project, running)
        assert recorded & set(project.ledger()[before:]) == set()
        assert_no_result_is_partial(project, range(max(salt - 1, 0), salt + 1))
        if not was_hit:
            assert differences(project, salt) == []
            salt, recorded = salt + 1, set()
        elif len(project.ledger()) > before:
            # Otherwise the latest run on record may be one with the earlier salt.
            recorded |= recorded_notes(project, moments.choice(["grow", "turn", "digest", "row"]))
        kills += was_hit
    assert_ends_right(project, salt)
    while kills < 10:
        was_hit = kill(project, start_gc(project, moments))
        assert_intact(project)
        if not was_hit:
            salt += 1
            project.run("-p", f"salt={salt}")
        kills += was_hit
    gc(project, "--max-size", 0)
    shutil.rmtree(project.root / "results")
    assert project.run("-p", f"salt={salt}").executed == {}
    assert differences(project, salt) == []
    assert not list((project.home / "store").glob("draft*"))


def test_a_kill_repeats_only_the_last_moments_of_a_steady_run(project):
    project.write("n.txt", "".join(f"{n}\n" for n in range(30)))
    project.workflow("""
        inputs: {ns: {lines: n.txt}}
        steps:
          work:
            each: {n: ns}
            run: note $key; [ $(noted resumed) = 1 ] || sleep 0.1; seq $key 100
    """)
    running = project.start("-j", 1)
    wait_until(lambda: len(project.ledger()) >= 25, "most of the work is done")
    kill(project, running)
    started = project.ledger()
    project.note("resumed")
    project.run()
    # Ten of these take a second, and a busy machine only makes that longer.
    assert set(project.ledger()[len(started) :]) & set(started[:-12]) == set()


@pytest.fixture
def disk(project):
    disk = Disk(project)
    yield disk
    disk.close()


@pytest.mark.parametrize(
    "free", [0, 4 * KIB, 40 * KIB, 150 * KIB, 300 * KIB, MIB, 2 * MIB, 4 * MIB, 5 * MIB]
)
def test_a_disk_that_fills_at_any_point_gives_a_clear_error_and_resumes(project, disk, free):
    disk.mount_memory(32 * MIB)
    set_up(project)
    ballast = disk.leave_free(free)
    complaint = project.run(code=1).stderr
    assert "No space left" in complaint or "disk is full" in complaint
    project.assert_no_process_is_left()
    assert_no_result_is_partial(project, [0])
    ballast.unlink()
    assert_ends_right(project)


def test_gc_makes_room_on_a_disk_that_a_run_has_filled(project, disk):
    disk.mount_memory(32 * MIB)
    set_up(project)
    project.run()
    project.run("-p", "salt=1")
    ballast = disk.leave_free(0)
    project.levada("gc", code=1).says("disk is full")
    ballast.unlink()
    disk.leave_free(MIB)
    project.run("-p", "salt=2", code=1)
    assert gc(project, "--max-size", 0)["freed_bytes"] > 5 * MIB
    assert project.run("-p", "salt=1").executed == {}
    assert_intact(project)


@pytest.fixture
def image(project, disk):
    disk.mount_image(128 * MIB)
    set_up(project)
    disk.sync()
    return disk


@pytest.mark.parametrize("seed", seeds(10))
def test_power_cuts_during_a_run(project, image, seed):
    moments = random.Random(seed)
    for _ in range(3):
        running = project.start()
        await_moment(project, running, moments)
        image.cut_power()
        running.signal(signal.SIGKILL)
        running.wait(None)
        project.assert_no_process_is_left()
        image.restore_power()
        assert_no_result_is_partial(project, [0])
        assert_intact(project)
    assert_ends_right(project)


def test_what_a_command_has_reported_survives_a_power_cut(project, image):
    def cut():
        unsynced = project.write("unsynced", "this shows that the cut is real")
        image.cut_power()
        image.restore_power()
        assert not unsynced.exists() or unsynced.read_text() == ""
        unsynced.unlink(missing_ok=True)

    for salt in (0, 1, 0):
        project.run("-p", f"salt={salt}")
        cut()
        assert differences(project, salt) == []
        assert_intact(project)
        assert project.run("-p", f"salt={salt}").executed == {}
    gc(project, "--max-size", 0)
    cut()
    assert_intact(project)
    shutil.rmtree(project.root / "results")
    assert (project.run().executed, differences(project, 0)) == ({}, [])


@pytest.mark.parametrize("count", [1, 50])
def test_few_or_many_results_survive_a_power_cut_with_the_home_in_new_folders(
    project, image, count
):
    project.write("n.txt", "".join(f"{n}\n" for n in range(count)))
    project.workflow("""
        inputs: {ns: {lines: n.txt}}
        steps: {tree: {each: {n: ns}, run: mkdir -p d/e; cp $n d/e/n, out: d/}}
        outputs: {trees: tree}
    """)
    image.sync()
    project.run("--home", "deep/down")
    image.cut_power()
    image.restore_power()
    assert project.results() == {f"trees/{n + 1}/e/n": str(n) for n in range(count)}
    assert project.run("--home", "deep/down").executed == {}


def test_bytecode_that_a_full_disk_cut_short_is_made_anew(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project.write("f.py", "def do(): return 1")
    project.workflow("steps: {do: {python: 'f.py:do'}}")
    project.run()
    compiled = list(project.root.glob(".levada/cache/python-*/levada/__pycache__/*.pyc"))
    for file in compiled:
        file.write_bytes(file.read_bytes()[:200])
    project.edit("f.py", "1", "2")
    project.run()
    assert compiled and project.cat("do").strip() == "2"
    assert not any(file.exists() and file.stat().st_size == 200 for file in compiled)
