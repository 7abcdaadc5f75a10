"""Homes that other versions wrote. `homes/make.py` makes the old ones."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import files_under
from storage import assert_intact, gc

HOMES = Path(__file__).with_name("homes")
COMMANDS = [
    "run",
    "run --dry-run",
    "check",
    "status",
    "runs",
    "ls numbers",
    "cat numbers",
    "logs numbers",
    "why numbers",
    "reproduce numbers",
    "gc --max-size 0",
    "verify",
]


def renew_journal(home):
    with closing(sqlite3.connect(home / "journal.db")) as journal:
        journal.execute("PRAGMA user_version = 99")


def renew_store(home):
    [mark] = (home / "store").glob("format-*")
    mark.rename(mark.with_name("format-99"))


@pytest.mark.parametrize("renew", [renew_journal, renew_store])
def test_a_newer_home_is_refused_untouched_by_every_command(project, renew):
    project.workflow("steps: {numbers: {run: seq 100}}")
    project.run()
    renew(project.home)
    before = files_under(project.root)
    for command in COMMANDS:
        project.levada(*command.split(), code=2).says("newer", "format 99", "upgrade")
        assert files_under(project.root) == before, command


@pytest.fixture(params=sorted(HOMES.glob("*.tar.xz")), ids=lambda path: path.name.split(".")[0])
def old(project, request):
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(project.root)
    (project.outside / "bash").symlink_to(shutil.which("bash"))
    project.env["PATH"] = str(project.outside)
    return project


def test_the_present_format_has_a_home_on_file(project):
    project.workflow("steps: {numbers: {run: seq 100}}")
    project.run()
    with closing(sqlite3.connect(project.home / "journal.db")) as journal:
        [version] = journal.execute("PRAGMA user_version").fetchone()
    assert (HOMES / f"format-{version}.tar.xz").is_file()


def test_an_old_home_opens_whole(old):
    assert {".pack", ".compact"} <= {path.suffix for path in (old.home / "store").iterdir()}
    assert [run["run"] for run in old.levada("runs", "--json").json] == [2, 1]
    assert old.levada("status", "--json").counts("picky") == (0, 1, 0, 1)
    assert old.cat("card", "bob").strip() == "card of scrap of bob"
    assert old.cat("poster") == f"{'poster':>1100000}\n"
    assert old.cat("label", "ann").strip() == "ann, edition 1"
    assert old.cat("label", "ann", "--run", 1).strip() == "ann, edition 0"
    assert [document["key"] for document in old.levada("ls", "scrap", "--json").json] == [
        "ann",
        "bob",
    ]
    for dropped in ("scrap", "passing"):
        old.levada("cat", dropped, code=1).says("not kept")
    assert old.levada("logs", "card", "ann").stdout == "filing ann\n"
    assert "looking at bob" in old.levada("logs", "picky", "bob").stdout
    assert "names/ann.txt" in old.levada("why", "card", "ann").stdout
    assert "edition" in old.levada("why", "label", "ann").stdout
    assert_intact(old)


def test_an_old_home_is_reused_and_knows_its_results(old):
    assert old.run().executed == {}
    (old.root / "names/bob.txt").unlink()
    old.edit("levada.yaml", "card of", "note of")
    assert old.run().executed == {"scrap": 1, "card": 1}
    assert list(old.results()) == ["labels/ann.txt"]
    assert gc(old)["freed_bytes"] > 0
    assert_intact(old)
