"""Fixtures for the tests of the real binary. They do not build it."""

import os
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, Project


def pytest_configure(config):
    # A version manager's `python3` shim costs more than most of these runs.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("LEVADA_HOME", None)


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


@pytest.fixture
def project(levada, tmp_path):
    """An empty project folder, and the means to run Levada in it."""
    project = Project(levada, tmp_path)
    yield project
    project.close()
