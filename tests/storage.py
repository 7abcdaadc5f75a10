"""Looks at a home's files from outside, and a workflow that fills every kind of them."""

import os
from contextlib import suppress

KIB, MIB = 1 << 10, 1 << 20
KEYS = ["a", "b", "c"]

# `small` lies in a pack, `large` in files of its own, and `folder` in both.
STOCK = """
    name: stock
    params: {salt: one}
    inputs: {names: {values: [a, b, c]}}
    steps:
      small: {each: {n: names}, run: 'fill "small $n $salt" 10000'}
      large: {each: {n: names}, run: 'fill "large $n $salt" 1200000'}
      folder:
        each: {x: small, y: large}
        run: mkdir -p d/empty; tr a-z A-Z < $x > d/x; tr a-z A-Z < $y > d/y
        out: d/
      sum: {each: {d: folder}, run: cat $d/x $d/y | sha256sum}
    outputs: {sums: sum}
"""
FILL = """
    #!/bin/sh
    yes "$1" | head -c "$2"
"""


def stock(project):
    project.write("bin/fill", FILL, executable=True)
    project.workflow(STOCK)
    project.run()
    return project


def filled(text, size):
    """What `fill` prints."""
    return (f"{text}\n" * size)[:size]


def add_step(project, step):
    project.edit("levada.yaml", "steps:\n", f"steps:\n  {step}\n")


def size_of(folder):
    """The bytes of all files under `folder`, which may be changing meanwhile."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def holder_of(project, text):
    """The one file of the store that has `text`, and where in it that first stands."""
    files = [path for path in (project.home / "store").rglob("*") if path.is_file()]
    [found] = [(path, at) for path in files if (at := path.read_bytes().find(text.encode())) >= 0]
    return found


def flip(path, at):
    """Changes one bit, and keeps the file's size and time."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[at] ^= 1
    path.chmod(0o644)
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def gc(project, *args):
    return project.levada("gc", "--json", *args).json


def assert_intact(project):
    assert project.levada("verify", "--json").json["problems"] == []
