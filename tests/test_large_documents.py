"""The ways that spare large documents a copy must not show in their bytes."""

import hashlib
import os
import random
import time

import pytest


def test_a_file_is_written_over_only_when_no_filter_has_its_bytes(project):
    filters = """
        kept = {}

        def make(number: int):
            return bytes([number]) * (3_000_000 - number * 99_991)

        def look(data: memoryview):
            if data[0] % 3 == 0:
                kept[data[0]] = data
            return [len(data), set(data[::1000]) == {data[0]}, all(
                set(old[::1000]) == {number} for number, old in kept.items()
            )]
    """
    project.write("f.py", filters)
    project.write("numbers.txt", "".join(f"{number}\n" for number in range(1, 13)))
    workflow = """
        keep: needed
        inputs: {numbers: {lines: numbers.txt}}
        steps:
          make: {each: {number: numbers}, python: f.py:make}
          look: {each: {data: make}, python: f.py:look, keep: all}
    """
    project.workflow(workflow)
    project.run("-j", 1)
    sizes = (3_000_000 - number * 99_991 for number in range(1, 13))
    assert sorted(project.lines("look")) == sorted(f"[{size},true,true]" for size in sizes)


def test_documents_that_are_read_from_a_pack_come_whole_in_every_form(project):
    filters = """
        import hashlib, random
        from levada import Document

        def make(number: int):
            return random.Random(number).randbytes(100_000 + number).hex()

        def gather(texts: list[str]):
            return "".join(texts)

        def look(a: bytes, b: memoryview, c: Document, whole: str):
            assert a == b == c.path.read_bytes() == c.data and c.text in whole
            return hashlib.sha256(a).hexdigest()
    """
    project.write("f.py", filters)
    project.write("numbers.txt", "".join(f"{number}\n" for number in range(12)))
    workflow = """
        inputs: {numbers: {lines: numbers.txt}}
        steps:
          make: {each: {number: numbers}, python: f.py:make}
          gather: {all: {texts: make}, python: f.py:gather}
          look: {each: {a: make, b: make, c: make}, with: {whole: gather}, python: f.py:look}
    """
    project.workflow(workflow)
    project.run("--memory-tier", "1MiB")
    texts = (random.Random(number).randbytes(100_000 + number).hex() for number in range(12))
    assert set(project.lines("look")) == {hashlib.sha256(t.encode()).hexdigest() for t in texts}


@pytest.mark.parametrize(
    "harm",
    [
        "(x.parent / 'index').mkdir(); (x.parent.parent / 'other').touch()",
        "x.parent.chmod(0)",
        "shutil.rmtree(x.parent); x.parent.symlink_to('<outside>')",
        "shutil.rmtree(x.parent.parent); x.parent.parent.symlink_to('<outside>')",
    ],
)
def test_what_a_call_does_beside_its_copy_is_gone_for_the_next(project, harm):
    filters = f"""
        import os, shutil
        from pathlib import Path

        def look(x: Path):
            seen = [*os.listdir(x.parent.parent), *os.listdir(x.parent), x.read_text()]
            {harm}
            return " ".join(seen)
    """
    project.files({"f.py": filters, "d/a.txt": "a", "d/b.txt": "b"})
    project.workflow("inputs: {d: d/*.txt}\nsteps: {look: {each: {x: d}, python: f.py:look}}")
    project.run("-j", 1)
    assert project.lines("look") == ["x x.txt a", "x x.txt b"]
    assert os.listdir(project.outside) == ["ledger"]


def test_a_huge_file_with_holes_keeps_them_and_its_bytes(project):
    with project.write("d/k.bin").open("r+b") as file:
        file.seek(70 << 20)
        file.write(b"middle")
        file.truncate(130 << 20)
    workflow = """
        inputs: {d: d/*.bin}
        steps: {same: {each: {x: d}, run: mv $x same.bin, out: same.bin}}
        outputs: {same: same}
    """
    project.workflow(workflow)
    project.run()
    original, result = project.root / "d/k.bin", project.root / "results/same/k.bin"
    assert result.read_bytes() == original.read_bytes()
    assert result.stat().st_blocks <= original.stat().st_blocks + 4096
    # This hashes it from start to end, and the run did so in pieces.
    assert project.levada("cat", "same", "k").data == original.read_bytes()


def test_an_old_input_that_changes_during_the_run_is_not_given_to_a_step(project):
    original = project.write("d/k.bin", b"o" * 100_000)
    workflow = """
        inputs: {d: d/*.bin}
        steps:
          first: {each: {x: d}, run: note first; await_note changed; cksum $x}
          second: {each: {x: d, after: first}, run: note second; cksum $x $after}
    """
    project.workflow(workflow)
    time.sleep(2.1)  # Only then does its stamp alone vouch for it.
    running = project.start()
    project.await_note("first")
    original.write_bytes(b"n" * 100_000)
    project.note("changed")
    running.wait(1).says("k.bin changed while it was in use")
    assert "second" not in project.ledger()
