"""`levada run --watch`."""

import signal

import pytest

from harness import wait_until

COUNT = """
    inputs: {scans: in/*.txt}
    steps:
      size: {each: {x: scans}, run: 'note "$key $(wc -c < $x)"; wc -c < $x'}
      total: {all: {xs: size}, run: 'cat $xs/* | paste -sd +'}
    outputs: {sizes: size, total: total}
"""


def watch(project, *options):
    return project.spawn("run", "--watch", "--settle", "50ms", *options)


def await_total(project, text):
    path = project.root / "results/total.txt"
    wait_until(lambda: path.exists() and path.read_text() == f"{text}\n", f"the total is {text}")


@pytest.mark.parametrize("options", [[], ["--listen", "127.0.0.1", "-j", 1]])
def test_files_are_taken_as_they_finish_arriving(project, options):
    project.workflow(COUNT)
    watching = watch(project, *options)
    watching.await_message("the input `scans` has nothing yet")
    (project.root / "in").mkdir()
    with (project.root / "in/slow.txt").open("wb", buffering=0) as slow:
        slow.write(b"12")
        project.write("in/quick.txt", "1")
        await_total(project, "1")
        slow.write(b"345")
    await_total(project, "1+5")
    project.write("in/quick.txt", "123")
    await_total(project, "3+5")
    (project.root / "in/slow.txt").unlink()
    await_total(project, "3")
    watching.signal(signal.SIGINT)
    watching.wait(None)
    assert project.ledger() == ["quick 1", "slow 5", "quick 3"]
    project.assert_no_process_is_left()


def test_a_file_that_is_being_rewritten_keeps_its_result(project):
    project.workflow(COUNT)
    project.files({"in/a.txt": "1", "in/b.txt": "22"})
    project.run()
    with (project.root / "in/b.txt").open("a"):
        watching = watch(project)
        watching.await_message("Watching for inputs")
        assert list(project.results("sizes")) == ["a.txt", "b.txt"]
    await_total(project, "1+2")


def test_a_sheet_waits_for_the_files_that_it_names(project):
    project.workflow(COUNT.replace("in/*.txt", "{rows: s.csv, key: id, files: [f]}"))
    project.edit("levada.yaml", "{x: scans}", "{x: scans.f}")
    project.write("s.csv", "id,f\na,a.txt\n")
    watch(project).await_message("a.txt")
    project.write("a.txt", "1234")
    await_total(project, "4")


def test_answers_and_failures_do_not_end_the_watch(project):
    project.workflow("""
        inputs: {scans: in/*.txt}
        steps:
          check: {each: {x: scans}, run: grep good $x}
          go: {each: {x: check}, wait: go}
          after: {each: {x: go}, run: note after $key}
    """)
    project.write("in/a.txt", "bad")
    watching = watch(project)
    watching.await_message("Watching for inputs")
    project.write("in/b.txt", "good")
    watching.await_message("awaits 1 event")
    project.levada("signal", "go", "--key", "b")
    project.await_note("after b")
    watching.signal(signal.SIGTERM)
    watching.wait(130)
