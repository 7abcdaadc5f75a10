"""Processes that leave their step's group end with the step all the same."""

import signal

import pytest

LINGER = "sh -c 'note away; exec sleep 600'"
ESCAPES = pytest.mark.parametrize(
    "run",
    [
        f"timeout 600 {LINGER}; true",
        f"cat | timeout 600 {LINGER}",
        f"timeout 600 env -u LEVADA_GROUP {LINGER}; true",
        f"setsid -f {LINGER} > /dev/null 2>&1; sleep 600",
        f"set -m; {LINGER} & wait",
    ],
)


def step(project, run, more=""):
    project.workflow("steps:\n  s:\n    run: <run>\n    <more>", run=run, more=more)


@ESCAPES
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_none_outlives_levada(project, run, number):
    step(project, run)
    running = project.start()
    project.await_note("away")
    running.signal(number)
    running.wait(code=None)
    project.assert_no_process_is_left()


@ESCAPES
def test_none_outlives_a_timeout(project, run):
    step(project, run, "timeout: 700ms")
    project.run(code=1).says("timeout")
    project.assert_no_process_is_left()


def test_none_outlives_a_filter(project):
    code = f"subprocess.Popen({LINGER!r}, shell=True, start_new_session=True)"
    project.write("f.py", f"import subprocess\ndef f():\n    {code}")
    project.workflow("steps: {s: {python: 'f.py:f'}}")
    project.run()
    project.assert_no_process_is_left()


@pytest.mark.parametrize("pause", [0, 0.6])
def test_none_alters_an_output(project, pause):
    project.workflow(
        """
        steps:
          write:
            run: |
              head -c 2000000 /dev/zero > o
              setsid -f sh -c 'note away; await_note stored; echo late; note wrote' >> o 2>&-
              await_note away; sleep <pause>
            out: o
          read: {each: {x: write}, run: 'note stored; sleep 0.3; wc -c < "$x"'}
        """,
        pause=pause,
    )
    project.run()
    assert project.ledger() == ["away", "stored"]
    assert len(project.levada("cat", "write").data) == 2_000_000
