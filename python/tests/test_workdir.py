import os

from levada._workdir import Workdir


def test_the_next_activation_does_not_start_in_a_folder_that_was_removed(tmp_path, monkeypatch):
    for name in ("project", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    workdir = Workdir({"folder": str(tmp_path / "project"), "hidden": []}, "../out", lambda: None)
    workdir.touch()
    os.mkdir("own")
    os.chdir("own")
    workdir.tidy()
    assert (os.getcwd(), os.listdir()) == (workdir.path, [])
