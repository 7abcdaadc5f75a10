"""Drives the `levada` binary as a user would."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = int(os.environ.get("LEVADA_TEST_PATIENCE", 60))

# Programs on every step's PATH. They let a test order events without relying on timing.
LEDGER_TOOLS = {
    "note": 'echo "$*" >> "$ledger"',
    "noted": 'grep -cxF -- "$*" "$ledger" || true',
    "await_note": """
        for _ in $(seq 1500); do
            [ "$(noted "$1")" -ge "${2:-1}" ] && exit
            sleep 0.01
        done
        echo "nobody noted $1" >&2
        exit 1
    """,
}

REPORT_PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as report:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=report)
sys.exit(code)
"""


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def files_under(folder):
    """Maps the relative path of each file under `folder` to its bytes."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


class Outcome:
    """A command that has ended."""

    def __init__(self, code, data, stderr):
        self.code = code
        self.data = data
        self.stdout = data.decode(errors="replace")
        self.stderr = stderr.decode(errors="replace")

    def __repr__(self):
        return f"exit status {self.code}\n{self.stdout}\n{self.stderr}"

    @property
    def json(self):
        return json.loads(self.data)

    def counts(self, step):
        """A step's (executed, reused, skipped, failed)."""
        counts = self.json["steps"][step]
        return tuple(counts[name] for name in ("executed", "reused", "skipped", "failed"))

    @property
    def executed(self):
        """How many activations ran, for each step that ran any."""
        steps = self.json["steps"].items()
        return {name: counts["executed"] for name, counts in steps if counts["executed"]}

    def says(self, *words):
        """Asserts that standard error has each of `words`."""
        assert [word for word in words if word not in self.stderr] == [], self
        return self


class Running:
    """A command in the background. Its output goes to files, so that it never blocks."""

    def __init__(self, command, cwd, env):
        self.outputs = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=self.outputs[0],
            stderr=self.outputs[1],
            start_new_session=True,
        )

    def signal(self, number):
        self.process.send_signal(number)

    def await_message(self, text):
        descriptor = self.outputs[1].fileno()
        wait_until(lambda: text.encode() in os.pread(descriptor, 1 << 20, 0), f"it says {text!r}")

    def wait(self, code=0, timeout=PATIENCE_SECONDS):
        """Waits for the end, and asserts the exit status unless `code` is None."""
        try:
            self.process.wait(timeout)
        finally:
            self.process.kill()
        for output in self.outputs:
            output.seek(0)
        outcome = Outcome(self.process.returncode, *(output.read() for output in self.outputs))
        assert code is None or outcome.code == code, outcome
        return outcome

    def close(self):
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, *self.outputs):
            stream.close()


class Project:
    """A project folder, `root`, and beside it `outside`, through which steps talk to the test.

    Commands can `note` a line in the ledger there, count how often it was `noted`, and
    `await_note LINE [TIMES]`. In written text, `<outside>` stands for that folder's path.
    """

    def __init__(self, binary, base):
        self.binary = binary
        self.root = base / "project"
        self.outside = base / "outside"
        self.root.mkdir()
        self.outside.mkdir()
        (self.outside / "ledger").touch()
        tools = base / "tools"
        for name, body in LEDGER_TOOLS.items():
            self.write(tools / name, f"#!/bin/sh\nledger='<outside>/ledger'\n{body}\n", True)
        path = f"{tools}{os.pathsep}{os.environ['PATH']}"
        self.env = {**os.environ, "PATH": path, "OUTSIDE": str(self.outside), "NO_COLOR": "1"}
        # What a run foresees must not depend on the load.
        self.env["LEVADA_LOOK_AHEAD_SECONDS"] = "3600"
        self.started = []

    @property
    def home(self):
        return self.root / ".levada"

    def write(self, name, content="", executable=False, **holes):
        """Writes bytes as they are, and text less its indentation, with each `<hole>` filled."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n")
            for hole, filling in {**holes, "outside": self.outside}.items():
                content = content.replace(f"<{hole}>", str(filling))
            content = content.encode()
        path.write_bytes(content)
        if executable:
            path.chmod(0o755)
        return path

    def files(self, contents):
        for name, content in contents.items():
            self.write(name, content)

    def workflow(self, text, **holes):
        return self.write("levada.yaml", text, **holes)

    def edit(self, name, old, new):
        path = self.root / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def spawn(self, *args, env=None, cwd=None, wrapper=()):
        command = [*wrapper, self.binary, *map(str, args)]
        self.started.append(Running(command, cwd or self.root, {**self.env, **(env or {})}))
        return self.started[-1]

    def levada(self, *args, code=0, timeout=PATIENCE_SECONDS, **where):
        """Runs any subcommand to its end, and asserts its exit status."""
        return self.spawn(*args, **where).wait(code, timeout)

    def run(self, *args, **options):
        return self.levada("run", "--json", *args, **options)

    def run_measured(self, *args, **options):
        """Runs, and also gives the peak memory of the largest process, in MiB."""
        report = self.outside / "peak"
        outcome = self.run(*args, wrapper=[sys.executable, "-c", REPORT_PEAK, report], **options)
        return outcome, int(report.read_text()) / 1024

    def start(self, *args, **where):
        """Starts a run in the background."""
        return self.spawn("run", "--json", *args, **where)

    def cat(self, *args):
        return self.levada("cat", *args).stdout

    def lines(self, *args):
        return self.cat(*args).splitlines()

    def results(self, folder=""):
        """Maps the path of each file under `results/<folder>` to its text."""
        found = files_under(self.root / "results" / folder)
        return {name: data.decode() for name, data in found.items()}

    def ledger(self):
        return (self.outside / "ledger").read_text().splitlines()

    def note(self, line):
        with (self.outside / "ledger").open("a") as ledger:
            ledger.write(f"{line}\n")

    def await_note(self, line, times=1):
        wait_until(lambda: self.ledger().count(line) >= times, f"a step notes {line!r}", 20)

    def processes(self):
        """The ids of live processes that descend from this project's commands.

        They are known by this test's own folder in their environment or working directory.
        """
        mark = str(self.outside.parent) + "/"
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                variables = (entry / "environ").read_bytes()
                if mark.encode() in variables or os.readlink(entry / "cwd").startswith(mark):
                    found.append(int(entry.name))
        return found

    def assert_no_process_is_left(self):
        wait_until(lambda: not self.processes(), "every process of the run has ended", 10)

    def close(self):
        for running in self.started:
            running.close()
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
