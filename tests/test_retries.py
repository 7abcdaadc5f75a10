"""Retries by cause, and failures that come of too little memory or disk."""

import itertools
import os
import subprocess

import pytest

FAULTS = {
    "22": "run: note try; exit 22",
    "timeout": "run: note try; sleep 600, timeout: 500ms",
    "check": "run: note try, check: 'false'",
    "exception": "python: 'f.py:f'",
}
NOTING = "import subprocess\ndef f():\n    subprocess.run(['note', 'try'])\n    "


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("is_chosen", [True, False])
def test_only_the_chosen_causes_are_retried(project, cause, is_chosen):
    chosen = [cause] if is_chosen else ["23", *(other for other in FAULTS if other != cause)]
    project.write("f.py", NOTING + "raise ValueError")
    project.workflow(
        "steps: {s: {<fault>, retries: 2, retry_delay: 1ms, retry_on: [<chosen>]}}",
        fault=FAULTS[cause],
        chosen=", ".join(chosen),
    )
    assert project.run(code=1).counts("s") == (0, 0, 0, 1)
    assert project.ledger() == ["try"] * (3 if is_chosen else 1)


def test_a_refused_output_is_made_again_until_it_passes(project):
    project.workflow("steps: {s: {run: note try; noted try, check: grep -x 2, retries: 5}}")
    project.run()
    assert project.cat("s") == "2\n"
    assert project.run().executed == {}


def test_the_wait_doubles(project):
    project.workflow("steps: {s: {run: note $(date +%s%N); false, retries: 3, retry_delay: 80ms}}")
    project.run(code=1)
    waits = [(b - a) / 1e6 for a, b in itertools.pairwise(map(int, project.ledger()))]
    # A busy machine can only lengthen them.
    assert all(wait >= least for wait, least in zip(waits, [80, 160, 320], strict=True))


def test_a_kill_from_elsewhere_is_retried_and_not_put_down_to_memory(project, memory_limit):
    project.workflow("steps: {s: {run: note $memory; kill -KILL $$, memory: 20MiB}}")
    outcome = project.run(code=1, wrapper=memory_limit(200)).says("SIGKILL")
    assert "out of memory" not in outcome.stderr
    assert project.ledger() == ["20"] * 3


HOG = "dd if=/dev/zero of=/dev/null bs=600M count=1"


def test_a_command_that_the_kernel_kills_is_retried_with_more_set_aside(project, memory_limit):
    project.workflow(
        """
        steps:
          s:
            run: note $memory; [ $memory -gt 20 ] || <hog>
            memory: 20MiB
        """,
        hog=HOG,
    )
    assert project.run(wrapper=memory_limit(200)).executed == {"s": 1}
    first, second = map(int, project.ledger())
    assert first == 20
    assert 40 <= second <= 200
    project.edit("levada.yaml", "20MiB", "30MiB")
    assert project.run().executed == {}


@pytest.mark.parametrize("action", [f"run: note try; {HOG}", "python: 'f.py:f'"])
def test_work_that_never_fits_names_memory(project, memory_limit, action):
    project.write("f.py", NOTING + "return len(b'x' * (600 << 20))")
    project.workflow("steps: {s: {<action>}}", action=action)
    project.run(code=1, wrapper=memory_limit(200)).says("out of memory", "`memory:`")
    assert project.ledger() == ["try"] * 3


def test_a_memory_error_counts_as_out_of_memory(project):
    project.write("f.py", NOTING + "bytearray(1 << 60)")
    project.workflow("steps: {s: {python: 'f.py:f'}}")
    project.run(code=1).says("out of memory", "MemoryError")
    assert project.ledger() == ["try"] * 3


def test_memory_is_no_cap(project):
    project.workflow("steps: {s: {run: <hog>, memory: 1MiB}}", hog=HOG.replace("600", "60"))
    assert project.run().executed == {"s": 1}


def test_a_param_called_memory_wins(project):
    project.workflow("{params: {memory: long}, steps: {s: {run: echo $memory, memory: 9MiB}}}")
    project.run()
    assert project.cat("s") == "long\n"


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("head -c 30M /dev/zero > o 2> /dev/null", "the disk is full"),
        ("head -c 30M /dev/zero > o || (rm o; false)", "a disk is full"),
    ],
)
def test_a_step_that_fills_the_disk_is_told_so(project, run, words):
    project.home.mkdir()
    mount = 'mount -t tmpfs -o size=16m none "$0" && exec "$@"'
    wrapper = ["unshare", "-rm", "sh", "-c", mount, project.home]
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode:
        pytest.skip("cannot mount a small file system")
    project.workflow("steps: {s: {run: <run>, out: o}}", run=run)
    project.run(code=1, wrapper=wrapper).says("exit status 1", words)


@pytest.mark.parametrize("padding", [0, 300_000])
def test_upgrading_a_program_reruns_exactly_its_steps(project, padding):
    def install(version):
        text = f"#!/bin/sh\necho {version}\nexit\n{'#' * padding}"
        project.write(project.outside / "bin/measure", text, executable=True)

    env = {"PATH": f"{project.outside}/bin{os.pathsep}{project.env['PATH']}"}
    project.write("bin/wrapped", "#!/bin/sh\nmeasure > /dev/null", executable=True)
    project.workflow("""
        steps:
          direct: {run: measure}
          scripted: {run: wrapped}
          checked: {run: echo checked, check: measure}
          apart: {run: echo apart}
          after: {each: {x: scripted}, run: cat "$x"}
    """)
    install("1.9")
    project.run(env=env)
    assert project.run(env=env).executed == {}
    install("1.10")
    assert project.run(env=env).executed == {"direct": 1, "scripted": 1, "checked": 1}
    assert project.cat("direct") == "1.10\n"
