"""Both ways to install give a `levada` that works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY
from shipped import copy_example

pytestmark = pytest.mark.slow

# The dependencies are already compiled there.
BUILD_FOLDER = os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")


@pytest.fixture(autouse=True)
def keep_the_binary_under_test(levada, tmp_path):
    """These builds take or replace it, and later tests would run the last commit instead."""
    kept = shutil.copy2(levada, tmp_path / "under-test")
    yield
    levada.unlink(missing_ok=True)
    shutil.move(kept, levada)


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_runs_the_tissue_example(binary, folder):
    copy_example("tissue", folder)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    report = json.loads(call(binary, "run", "--json", cwd=folder, env=environment))
    assert report["steps"]["segment"]["executed"] == 8
    assert sorted(os.listdir(folder / "results")) == ["contact_sheet.jpg", "tissue.csv"]


def test_cargo_install_from_a_git_url(tmp_path):
    """Installs the last commit, whatever the work tree holds."""
    root = tmp_path / "cargo"
    source = ["--locked", "--git", REPOSITORY.as_uri(), "levada"]
    call("cargo", "install", *source, "--debug", "--root", root, "--target-dir", BUILD_FOLDER)
    assert_runs_the_tissue_example(root / "bin/levada", tmp_path / "tissue")


def test_pip_install_of_a_wheel(tmp_path):
    wheels, environment = tmp_path / "wheels", tmp_path / "venv"
    build = ["build", "--profile", "dev", "--out", wheels, "--target-dir", BUILD_FOLDER]
    call(sys.executable, "-m", "maturin", *build, cwd=REPOSITORY)
    (wheel,) = wheels.iterdir()
    call(sys.executable, "-m", "venv", environment)
    call(environment / "bin/pip", "install", "--no-index", wheel)

    # Editors and type checkers need the module, though a run does not.
    module = call(environment / "bin/python", "-I", "-c", "import levada; print(levada.__file__)")
    assert module.startswith(str(environment))
    assert_runs_the_tissue_example(environment / "bin/levada", tmp_path / "tissue")
