"""Signals, lost bytes, a full disk and a rival run."""

import hashlib
import json
import random
import shutil
import signal
import subprocess
import time

import pytest

from harness import wait_until
from storage import add_step

HELD = """
    steps:
      early: {run: echo early}
      command:
        each: {x: early}
        run: |
          [ $(noted resumed) = 1 ] || { trap '' INT TERM; sleep 600 & note held; sleep 600; }
          cat $x
      filter: {each: {x: early}, python: "f.py:hold"}
    outputs: {command: command, filter: filter}
"""
HOLD = """
    import subprocess
    def hold(x):
        subprocess.run("[ $(noted resumed) = 1 ] || { note held; sleep 600; }", shell=True)
        return x
"""


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_leaves_no_process_and_no_lock(project, number, code):
    project.write("f.py", HOLD)
    project.workflow(HELD)
    running = project.start("-j", 2)
    project.await_note("held", 2)
    assert len(project.processes()) >= 4
    running.signal(number)
    stopped = running.wait(code)
    project.assert_no_process_is_left()
    project.note("resumed")
    resumed = project.run()
    assert project.results() == {"command.txt": "early\n", "filter.txt": "early\n"}
    if number != signal.SIGKILL:
        assert stopped.json["status"] == "interrupted"
        assert resumed.executed == {"command": 1, "filter": 1}


def test_a_process_that_a_command_leaves_behind_is_ended(project):
    project.workflow("steps: {litter: {run: sleep 600 & echo done}}")
    project.run()
    project.assert_no_process_is_left()
    assert project.cat("litter") == "done\n"


def test_work_is_stored_behind_the_run_and_survives_a_kill(project):
    project.workflow("""
        steps:
          early: {run: seq 1000}
          late: {each: {x: early}, run: note held; await_note resumed; wc -l < $x}
    """)
    running = project.start()
    project.await_note("held")
    wait_until(lambda: project.levada("cat", "early", code=None).stdout, "`early` is stored")
    running.signal(signal.SIGKILL)
    running.wait(-9)
    project.note("resumed")
    assert (project.run().executed, project.cat("late")) == ({"late": 1}, "1000\n")


EVERY_SHAPE = """
    inputs: {ns: {lines: n.txt}}
    steps:
      grow: {each: {n: ns}, python: "f.py:grow"}
      split: {each: {data: grow}, run: split -n 2 $data part, out: "part*"}
      digest: {each: {part: split}, run: sleep 0.02; sha256sum < $part}
      start: {each: {n: ns}, run: cat $n}
      halve: {each: {n: [start, halve]}, python: "f.py:halve", until: meta.done}
      both: {each: {data: grow, n: halve}, run: echo $(wc -c < $data) $(cat $n)}
      whole: {all: {xs: digest}, run: xargs cat < $xs.list}
    outputs: {both: both, whole: whole}
"""
SHAPE_FILTERS = """
    import levada
    def grow(n: int): return bytes([n]) * 2 * n**5
    def halve(n: int): return levada.emit(n // 2, meta={"done": n < 4})
"""


@pytest.fixture
def shapes(project):
    """Documents of every size class pass through every shape of step. Gives the right results."""
    numbers = range(2, 18)
    project.write("n.txt", "".join(f"{n}\n" for n in numbers))
    project.write("f.py", SHAPE_FILTERS)
    project.workflow(EVERY_SHAPE)
    digests = [hashlib.sha256(bytes([n]) * n**5).hexdigest() for n in numbers]
    both = {f"both/{n - 1}.txt": f"{2 * n**5} 1\n" for n in numbers}
    return {**both, "whole.txt": "".join(f"{digest}  -\n" * 2 for digest in digests)}


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_a_run_killed_at_random_moments_ends_with_the_same_results(project, shapes, seed):
    began = time.monotonic()
    project.run()
    whole_run = time.monotonic() - began
    shutil.rmtree(project.home)
    shutil.rmtree(project.root / "results")
    moments = random.Random(seed)
    for _ in range(4):
        running = project.start()
        time.sleep(whole_run * moments.random() ** 2)
        running.signal(signal.SIGKILL)
        assert running.wait(None).code in (0, -9)
        project.assert_no_process_is_left()
        whole_files = {name: text for name, text in project.results().items() if name in shapes}
        assert whole_files.items() <= shapes.items()
    project.run()
    assert project.results() == shapes
    assert project.run().executed == {}


def delete_store(store):
    shutil.rmtree(store)


def stored_files(store):
    return sorted(path for path in store.rglob("*") if path.is_file())


def packs(store):
    found = [path for path in stored_files(store) if "pack" in str(path.relative_to(store))]
    assert found
    return found


def delete_packs(store):
    for pack in packs(store):
        pack.unlink()


def cut_packs_short(store):
    for pack in packs(store):
        pack.chmod(0o644)
        pack.write_bytes(pack.read_bytes()[: pack.stat().st_size // 2])


def delete_large_files(store):
    large = set(stored_files(store)) - set(packs(store))
    assert large
    for path in large:
        path.unlink()


@pytest.mark.parametrize("lose", [delete_store, delete_packs, cut_packs_short, delete_large_files])
def test_lost_documents_are_rebuilt_for_results_and_for_a_new_step(project, shapes, lose):
    project.run()
    lose(project.home / "store")
    shutil.rmtree(project.root / "results")
    late = "  late: {each: {data: grow}, run: wc -c < $data}\noutputs:"
    project.edit("levada.yaml", "outputs:", late)
    assert project.run().counts("late") == (16, 0, 0, 0)
    assert project.results() == shapes
    assert project.lines("late") == [str(2 * n**5) for n in range(2, 18)]
    assert project.run().executed == {}


def test_a_rebuilt_document_that_differs_makes_its_users_run_again(project):
    project.workflow("""
        steps:
          noise: {run: head -c 100000 /dev/urandom}
          old: {each: {x: noise}, run: cksum < $x}
    """)
    project.run()
    delete_store(project.home / "store")
    project.edit("levada.yaml", "steps:", "steps:\n  new: {each: {x: noise}, run: cat $x | cksum}")
    assert project.run().executed == {"noise": 1, "old": 1, "new": 1}
    assert project.cat("old") == project.cat("new")


def test_a_second_run_in_one_folder_says_who_holds_it(project):
    project.workflow("steps: {hold: {run: note held; await_note release; echo done}}")
    first = project.start()
    project.await_note("held")
    assert project.run(code=None).says(str(first.process.pid)).code in (1, 2)
    project.note("release")
    assert first.wait().executed == {"hold": 1}
    assert project.ledger() == ["held", "release"]


# The small file system exists only inside this shell's own mount namespace.
FILL_THEN_GROW = """
    mount -t tmpfs -o size=2m none "$LEVADA_HOME" || exit
    "$@" > /dev/null 2> "$OUTSIDE/complaint"
    echo $? > "$OUTSIDE/status"
    mount -o remount,size=200m "$LEVADA_HOME" && "$@"
"""


@pytest.mark.parametrize(
    "action", ["run: head -c 400000 /dev/urandom", "python: 'f.py:noise'"], ids=["run", "python"]
)
def test_a_full_disk_is_a_clear_error_and_the_same_command_resumes(project, action):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    project.write("f.py", "import os\ndef noise(n): return os.urandom(400_000)")
    workflow = """
        inputs: {ns: {values: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}
        steps:
          noise: {each: {n: ns}, <action>}
          total: {all: {xs: noise}, run: cat $xs/* | wc -c}
        outputs: {total: total}
    """
    project.workflow(workflow, action=action)
    project.home.mkdir()
    wrapper = ["unshare", "-rm", "sh", "-c", FILL_THEN_GROW, "sh"]
    project.run(wrapper=wrapper, env={"LEVADA_HOME": str(project.home)})
    complaint = (project.outside / "complaint").read_text()
    assert (project.outside / "status").read_text() == "1\n", complaint
    assert "No space left" in complaint or "disk is full" in complaint
    assert project.results() == {"total.txt": "3600000\n"}


LONG = """
    inputs: {xs: <source>}
    steps:
      echo: {each: {x: xs}, python: "f.py:echo"}
    outputs: {all.jsonl: echo}
"""
LONG_FILTERS = """
    import os, time
    def echo(x: str):
        while x and int(x) > 31_000 and not os.path.exists("<outside>/resumed"):
            time.sleep(0.05)
        return {"text": x}
    def first(x, key):
        if not hasattr(os, "noted"):
            os.noted = os.system(f"note {key}")
"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["lines", "windows lines", "edited lines", "files"])
def test_a_run_killed_far_into_a_long_input_resumes_there(project, source):
    texts = ["" if n % 1024 == 0 and n < 31_000 else str(n) for n in range(1, 60_001)]
    project.write("f.py", LONG_FILTERS)
    if source == "files":
        (project.root / "xs").mkdir()
        for number, text in enumerate(texts, 1):
            (project.root / f"xs/{number}.txt").write_text(text)
    elif source == "windows lines":
        project.write("xs.txt", "\r\n".join(texts).encode("utf-8-sig"))
    else:
        project.write("xs.txt", "\n".join([*texts, ""]))
    project.workflow(LONG, source="xs/*.txt" if source == "files" else "{lines: xs.txt}")

    def recorded():
        status = project.levada("status", "--json", code=None)
        return 0 if status.code else status.counts("echo")[0]

    running = project.start("-j", 2)
    wait_until(lambda: time.sleep(0.1) or recorded() > 28_000, "most of the work is recorded")
    running.signal(signal.SIGKILL)
    running.wait(-9)
    done = recorded()
    (project.outside / "resumed").touch()
    if source == "edited lines":
        texts.insert(0, "0")
        project.write("xs.txt", "\n".join(texts))
    # A new step shows where the reading starts.
    add_step(project, "first: {each: {x: xs}, python: 'f.py:first'}")
    executed, reused, _, _ = project.run("-j", 1).counts("echo")
    assert (executed + reused, reused >= done) == (len(texts), True)
    assert (int(project.ledger()[0]) >= 20_000) == (source != "edited lines")
    rows = [json.loads(line) for line in project.results()["all.jsonl"].splitlines()]
    assert rows == [{"key": str(key), "text": text} for key, text in enumerate(texts, 1)]
    assert project.run().executed == {}
