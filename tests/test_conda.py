"""`conda:` with real micromamba, and `modules:` with Environment Modules."""

import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from fleet import LISTEN
from harness import wait_until
from testbed import ONE

ENVIRONMENT = """
    channels: [conda-forge, nodefaults]
    dependencies: [<package>]
    variables: {FLAVOUR: <flavour>}
"""


@pytest.fixture
def builds(project):
    """Puts micromamba behind a script that notes each call, and can hold it up afterwards."""
    real = shutil.which("micromamba") or pytest.skip("needs micromamba")
    script = (
        f'#!/bin/sh\nnote build\n{real} "$@" || exit\n[ -z "$HOLD" ] || {{ note held; sleep 600; }}'
    )
    project.write(project.outside / "conda/micromamba", script, executable=True)
    project.env["PATH"] = f"{project.outside}/conda:{project.env['PATH']}"
    project.env["TMPDIR"] = str(project.outside)
    return lambda: project.ledger().count("build")


@pytest.mark.slow
def test_a_file_is_built_once_and_activated(project, builds):
    project.write("environment.yml", ENVIRONMENT, package="libxml2", flavour="mint")
    run = 'echo "$(printenv FLAVOUR) $(printenv XML_CATALOG_FILES) $(command -v xmllint)"'
    project.workflow(ONE, step=f"{{conda: environment.yml, run: '{run}'}}")
    project.levada("check")
    project.levada("run", "--dry-run")
    assert builds() == 0

    killed = project.start(env={"HOLD": "1"})
    wait_until(lambda: "held" in project.ledger(), "the build is all but done", 300)
    killed.signal(signal.SIGKILL)
    project.assert_no_process_is_left()

    # Runs in one home take turns, so the second is of another project that shares only the cache.
    other = project.outside / "other"
    project.write(other / "levada.yaml", ONE, step="{run: pwd}")
    project.run(cwd=other)
    for name in ("levada.yaml", "environment.yml"):
        shutil.copy(project.root / name, other)
    shutil.rmtree(other / ".levada/cache", ignore_errors=True)
    (other / ".levada/cache").symlink_to(project.home / "cache")
    for running in [project.start(), project.start(cwd=other)]:
        running.wait(timeout=300)
    assert builds() == 2
    flavour, catalog, *_, program = project.results()["only.txt"].split()
    assert flavour == "mint" and "/cache/conda-" in catalog and "/cache/conda-" in program
    assert project.levada("reproduce", "only").stdout.startswith("mint")

    (prefix,) = [path for path in project.home.glob("cache/conda-*") if path.is_dir()]
    shutil.rmtree(prefix)
    assert project.run(timeout=300).executed == {}
    next(prefix.glob("conda-meta/libxml2-*.json")).unlink()
    assert project.run().executed == {"only": 1}
    project.edit("environment.yml", "mint", "lime")
    project.run(timeout=300)
    assert project.results()["only.txt"].startswith("lime")


@pytest.mark.slow
def test_python_runs_in_it_with_pip_on_top(project, builds):
    with zipfile.ZipFile(project.root / "extra-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("extra.py", "WORD = 'wheel'")
        wheel.writestr(
            "extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1"
        )
        wheel.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("extra-1.dist-info/RECORD", "")
    project.write(
        "f.py",
        """
        def plain():
            import six, sys
            return f"{sys.prefix} {six.__file__}"

        def topped():
            import extra, six
            return f"{extra.WORD} {six.__file__}"
        """,
    )
    project.workflow("""
        conda: [python, six]
        steps:
          plain: {python: 'f.py:plain'}
          topped: {python: 'f.py:topped', pip: [./extra-1-py3-none-any.whl]}
        outputs: {plain: plain, topped: topped}
    """)
    project.levada("run", "--dry-run")
    assert builds() == 0
    project.run(timeout=600)
    prefix, six = project.cat("plain").split()
    assert Path(prefix).parent == project.home / "cache" and six.startswith(prefix)
    assert project.cat("topped").split() == ["wheel", six]
    assert project.run().executed == {} and builds() == 1


@pytest.mark.slow
def test_what_cannot_be_built_or_lacks_python_says_so(project, builds):
    project.workflow(ONE, step="{conda: [tzdata=0.0.0], run: 'true'}")
    project.run(code=2, timeout=300).says("cannot build a conda environment with tzdata=0.0.0")
    project.write("f.py", "def f():\n    return 1\n")
    project.workflow(ONE, step="{conda: [tzdata], python: 'f.py:f'}")
    project.run(code=2, timeout=300).says("add `python` to it")


@pytest.mark.slow
def test_the_file_travels_to_a_worker_from_a_coordinator_without_conda(project, fleet, builds):
    project.write("envs/.tiny.yml", ENVIRONMENT, package="tzdata", flavour="mint")
    project.workflow(ONE, step="{conda: envs/.tiny.yml, run: printenv FLAVOUR}")
    without = {"PATH": "/nowhere", "MAMBA_EXE": "", "CONDA_EXE": ""}
    run = project.start(*LISTEN, env=without)
    fleet.worker()
    run.wait(timeout=300)
    assert project.results() == {"only.txt": "mint\n"} and builds() == 1


def test_a_machine_without_conda_says_so(project):
    project.workflow("""
        conda: [tzdata]
        steps: {first: {run: 'true'}, second: {each: {x: first}, filter: installed}}
    """)
    project.env |= {"PATH": str(project.outside), "MAMBA_EXE": "", "CONDA_EXE": ""}
    project.levada("run", "--dry-run").says("warning", "needs micromamba, mamba or conda")
    project.run(code=2).says("needs micromamba, mamba or conda")


@pytest.mark.parametrize(
    ("value", "complaint"),
    [("absent.yml", "absent.yml"), ("[a.yml, b]", "either one file"), ("[-c, x]", "no options")],
)
def test_mistakes(project, value, complaint):
    project.workflow(ONE, step=f"{{conda: {value}, run: 'true'}}")
    project.levada("check", code=2).says(complaint)


def test_modules_set_variables_and_count_for_reuse(project):
    if not Path("/etc/profile.d/modules.sh").exists():
        pytest.skip("needs Environment Modules, which scripts/test installs")
    module = "#%Module\nprepend-path PATH <outside>/tool\nsetenv FLAVOUR <flavour>\n"
    project.write(project.outside / "modules/tool/1", module, flavour="mint")
    project.write(project.outside / "tool/tool", "#!/bin/sh\necho $FLAVOUR\n", executable=True)
    project.env["MODULEPATH"] = str(project.outside / "modules")
    project.workflow(ONE, step="{modules: [tool/1], run: tool}")
    project.run()
    assert project.results() == {"only.txt": "mint\n"} and project.run().executed == {}
    project.write(project.outside / "modules/tool/1", module, flavour="lime")
    project.run()
    assert project.results() == {"only.txt": "lime\n"}
    project.edit("levada.yaml", "tool/1", "tool/2")
    project.run(code=2).says("cannot load tool/2")
