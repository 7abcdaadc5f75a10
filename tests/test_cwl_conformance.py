"""The conformance suite of CWL v1.2, under its own harness."""

import subprocess
import sys
from pathlib import Path

RUNNABLE = 345


def test_every_runnable_test_passes(levada, shared, tmp_path):
    suite = shared / "data/cwl-v1.2"
    rows = (suite / "unavailable.tsv").read_text().splitlines()[2:]
    # cwltest cannot find the first test by its name.
    left_out = ["-N", "1", "-S", ",".join(row.split("\t")[0] for row in rows)]
    cwltest = [Path(sys.executable).with_name("cwltest"), "--test", "conformance_tests.yaml"]
    runner = ["--tool", levada, "--", "cwl", "--no-container", "--home", tmp_path / "home"]
    # Several tests only sleep, to meet a time limit.
    command = ["env", f"TMPDIR={tmp_path}", *cwltest, "-j", "8", "--timeout", "120"]

    done = subprocess.run([*command, *left_out, *runner], cwd=suite, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr[-20_000:]
    assert done.stderr.count("Test [") == RUNNABLE
    assert "All tests passed" in done.stderr
