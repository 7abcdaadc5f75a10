"""An output is never cut short by the end of the command that started its writer."""

import pytest

LATE = "sleep 0.3; cat"


def step(project, run, out="out: o"):
    project.workflow(f"steps:\n  s:\n    run: |-\n      {run}\n    {out}")


@pytest.mark.parametrize(
    ("run", "out"),
    [
        (f"seq 9 | tee >({LATE} > o) > /dev/null", "out: o"),
        (f"seq 9 > >({LATE})", ""),
        (f"exec > >({LATE} > o) 2>&1; trap 'seq 2 9' EXIT; echo '1'", "out: o"),
        ("tool", "out: o"),
        ("bash <outside>/tool.sh", "out: o"),
        (f"timeout 600 sh -c 'note away; seq 9 | ({LATE})' > o & await_note away", "out: o"),
        ("sleep 600 & seq 9 | awk '$1>(0)' > o\n      # not >(this)", "out: o"),
        (f"exec 3> o; seq 9 | ({LATE} >&3) &", "out: o"),
        (f"exec 3> o.txt; seq 9 | ({LATE} >&3) &", "out: '*.txt'"),
        ("exec 3> log; sleep 600 >&3 & seq 9 > o", "out: o"),
    ],
)
def test_an_output_is_whole(project, run, out):
    project.write("bin/tool", f"#!/bin/bash\nseq 9 > >({LATE} > o)\n", executable=True)
    project.write(project.outside / "tool.sh", f"seq 9 > >({LATE} > o)")
    step(project, run, out)
    project.run()
    assert project.lines("s") == list("123456789")
    project.assert_no_process_is_left()


def test_a_failure_waits_for_nothing(project):
    step(project, ": > >(sleep 600); exit 7")
    project.run(code=1).says("exit status 7")
    project.assert_no_process_is_left()


@pytest.mark.parametrize(("file", "out"), [("o", "out: o"), ("d/o", "out: d/")])
def test_a_writer_that_goes_on_fails_the_step(project, file, out):
    step(project, f"mkdir d; exec 3> {file}; sleep 600 &", out)
    project.run(code=1).says(f"`sleep` was still writing {file}", "`wait`")
    project.assert_no_process_is_left()
