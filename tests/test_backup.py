"""`levada backup` and `levada restore`."""

import json
import shutil
import stat

import test_checkpoints
from fleet import kill
from harness import files_under

MAKE = """
    name: w
    params: {n: 1}
    steps:
      small: {run: note small $n; head -c 500 /dev/urandom}
      large: {run: note large $n; head -c 2M /dev/urandom}
      hold: {each: {a: small, b: large}, run: 'note hold; await_note go; cat "$a" "$b" | wc -c'}
"""


def test_a_backup_in_mid_run_resumes_with_nothing_repeated(project, fleet):
    project.workflow(MAKE)
    run = project.start()
    fleet.await_executed("small", 1), fleet.await_executed("large", 1)
    backup = project.outside / "backup"
    assert project.levada("backup", backup, "--json").json["bytes"] > 2 << 20
    assert stat.S_IMODE(backup.stat().st_mode) == 0o700
    large = project.levada("cat", "large").data
    kill(run)
    shutil.rmtree(project.home)

    project.levada("restore", backup)
    assert project.levada("status", "--json").json["status"] == "interrupted"
    project.note("go")
    assert project.run().executed == {"hold": 1}
    assert project.levada("cat", "large").data == large
    assert project.levada("verify", "--json").json["ok"]


def test_backups_beside_runs_and_gc_are_whole(project):
    project.workflow(MAKE)
    project.note("go")
    project.run()
    churn = 'n=1; until [ "$(noted stop)" = 1 ]; do n=$((n+1)); "$0" run -qp n=$n; "$0" gc; done'
    churning = project.spawn(wrapper=["sh", "-ec", churn])
    for number in range(4):
        project.await_note(f"large {number + 2}")
        backup, home = project.outside / f"backup{number}", project.outside / f"home{number}"
        project.levada("backup", backup)
        project.levada("restore", backup, "--home", home)
        assert project.levada("verify", "--json", "--home", home).json["documents"] >= 2
    project.note("stop")
    churning.wait()


def test_nothing_is_overwritten_and_damage_is_found(project):
    backup, new = project.outside / "backup", project.outside / "new"
    project.levada("backup", backup, code=2).says("nothing to back up")
    project.workflow(MAKE)
    project.note("go")
    project.run()
    project.levada("backup", backup)
    before = files_under(project.home), files_under(backup)
    project.levada("backup", backup, code=2).says("nothing is overwritten")
    project.levada("backup", new / "deep", code=2).says("cannot make")
    project.levada("restore", backup, code=2).says("nothing is overwritten")
    used = ["--home", new, "--store", project.home / "store"]
    project.levada("restore", backup, *used, code=2).says("in use")
    project.levada("restore", project.home, "--home", new, code=2).says("is not a folder that")
    assert (files_under(project.home), files_under(backup)) == before

    [pack] = backup.glob("store/*.pack")
    pack.write_bytes(pack.read_bytes()[:-1])
    project.levada("restore", backup, "--home", new, code=2).says("damaged", pack.name)
    pack.unlink()
    project.levada("restore", backup, "--home", new, code=2).says("damaged", pack.name)
    (backup / "backup.json").write_text(json.dumps({"format": 99}))
    project.levada("restore", backup, "--home", new, code=2).says("newer")
    assert not new.exists()


def test_a_store_in_s3_is_backed_up_and_restored(project, bucket):
    bucket.admit(project)
    project.workflow(MAKE)
    project.note("go")
    project.write("levada.toml", f'store = "{bucket.url}/old"')
    project.run()
    large = project.levada("cat", "large").data
    project.levada("backup", project.outside / "backup")
    shutil.rmtree(project.home)
    project.levada("restore", project.outside / "backup", code=2).says("in use")

    project.write("levada.toml", f'store = "{bucket.url}/new"')
    project.levada("restore", project.outside / "backup")
    assert project.run().executed == {}
    assert project.levada("cat", "large").data == large


def test_a_checkpoint_is_restored_too(project):
    test_checkpoints.prepare(project, [5], test_checkpoints.HANG)
    test_checkpoints.crash(project, 5)
    project.levada("backup", project.outside / "backup")
    shutil.rmtree(project.home)
    project.levada("restore", project.outside / "backup")
    project.run()
    assert test_checkpoints.calls(project) == test_checkpoints.once_each_but([5])
