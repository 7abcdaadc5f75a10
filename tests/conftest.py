"""Fixtures for the tests of the real binary. They do not build it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from browser import chromium, site, visitor  # noqa: F401
from fleet import Fleet
from harness import REPOSITORY, Project, wait_until
from inspecting import words  # noqa: F401
from s3 import bucket, s3_server  # noqa: F401
from s3_relay import relay  # noqa: F401
from servers import alone, postgres, servers, several  # noqa: F401
from testbed import box  # noqa: F401
from traces import wfformat_schema  # noqa: F401


def pytest_configure(config):
    # A version manager's `python3` shim costs more than most of these runs.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("LEVADA_HOME", None)
    # Under `nohup`, Levada would inherit that it is ignored. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def fail_skips_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when CI=true: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))


@pytest.fixture(scope="session")
def levada():
    """The path of the binary under test."""
    path = Path(os.environ.get("LEVADA_BIN", REPOSITORY / "target/debug/levada")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `cargo build -p levada`, or set LEVADA_BIN")
    return path


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds data too large to ship."""
    path = REPOSITORY.parent / "shared"
    if not path.is_dir():
        pytest.skip(f"needs the outside data in {path}")
    return path


@pytest.fixture(scope="session")
def records_program():
    build = ["cargo", "build", "-q", "-p", "levada-filter", "--example", "records"]
    messages = subprocess.check_output([*build, "--message-format=json"], cwd=REPOSITORY)
    [program] = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    return program


@pytest.fixture
def project(levada, tmp_path):
    """An empty project folder, and the means to run Levada in it."""
    project = Project(levada, tmp_path)
    yield project
    project.close()


@pytest.fixture
def fleet(project):
    return Fleet(project)


@pytest.fixture
def memory_limit(project):
    """Gives a `wrapper` that runs Levada in a new control group with so many MiB and no swap."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        parent, limit, swap = f"memory{groups['memory']}", "limit_in_bytes", "swappiness"
    else:
        parent, limit, swap = groups.get("", "").lstrip("/"), "max", "swap.max"
    group = Path("/sys/fs/cgroup", parent, f"levada-test-{os.getpid()}")

    def wrapper(mebibytes):
        try:
            group.mkdir()
            (group / f"memory.{limit}").write_text(f"{mebibytes}M")
            (group / f"memory.{swap}").write_text("0")
        except OSError as error:
            pytest.skip(f"cannot make a memory control group: {error}")
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]

    yield wrapper
    if group.exists():
        project.close()
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the group is empty")
        group.rmdir()
