"""The time per byte of one huge document on each of its ways, beside that at a tenth of the size.

It needs twice the size in free disk, and NumPy.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import new_parser, print_row
from scale import TIER, Usage, measure

GIB = 1 << 30
BLOCK = 1 << 20
PAGE = 4096
HEADINGS = ["way", "s", "s a GiB", "at a tenth", "ratio", "MiB", "at a tenth"]

# Prints a `.npy` file of so many blocks. Each page of its array starts with a 1.
MAKE = f"""
import random, sys
import numpy as np

blocks, out = int(sys.argv[1]), sys.stdout.buffer
fields = {{"descr": "|u1", "fortran_order": False, "shape": (blocks * {BLOCK},)}}
np.lib.format.write_array_header_1_0(out, fields)
block = bytearray(random.Random(1).randbytes({BLOCK}))
block[::{PAGE}] = bytes([1]) * {BLOCK // PAGE}
for _ in range(blocks):
    out.write(block)
"""
FILTERS = f"""
from pathlib import Path
import numpy as np

def of_array(big: np.ndarray) -> int:
    return int(big[::{PAGE}].sum())

def of_path(big: Path) -> int:
    return big.stat().st_size // {PAGE}
"""
# Each counts the document's pages. Those with a copy leave it unread, so that the time is Levada's.
READERS = {
    "a command": f'run: echo $(($(stat -c %s "$big") / {PAGE}))',
    "a filter, as a `Path`": "python: filters.py:of_path",
    "a filter, as an array": "python: filters.py:of_array",
}

Rows = Iterator[tuple[str, Usage]]


class Project:
    def __init__(self, levada: Path, folder: Path, blocks: int, is_cached: bool) -> None:
        self.levada, self.folder, self.blocks, self.is_cached = levada, folder, blocks, is_cached
        (folder / "make.py").write_text(MAKE)
        (folder / "filters.py").write_text(FILTERS)
        self.make = f"python3 make.py {blocks}"

    def settle(self) -> None:
        """Takes the files out of the page cache, which could hold the smaller size alone."""
        for path in self.folder.rglob("*"):
            if path.is_file() and path.stat().st_size > BLOCK:
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                    if not self.is_cached:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def call(self, *words: str) -> Usage:
        self.settle()
        return measure(self.levada, self.folder, *words)

    def run(self, workflow: str | None = None) -> Usage:
        if workflow:
            (self.folder / "levada.yaml").write_text(workflow)
        return self.call("run", "-q", "-j", "2", "--memory-tier", TIER)

    def read_by(self, reader: str, before: str) -> Usage:
        step = f"  pages:\n    each: {{big: big}}\n    {READERS[reader]}\n"
        usage = self.run(f"{before}{step}outputs: {{pages: pages}}\n")
        (result,) = (path for path in self.folder.glob("results/**/*") if path.is_file())
        if int(result.read_text()) != self.blocks * BLOCK // PAGE:
            sys.exit(f"{reader} gave a wrong result")
        return usage

    def shell(self, command: str) -> Usage:
        self.settle()
        return measure(Path("/bin/bash"), self.folder, "-ec", command, str(self.levada))


def from_stdout(project: Project) -> Rows:
    step = f"big: {{run: {project.make}, files: [make.py], ext: .npy}}"
    yield (
        "standard output, into `results/`",
        project.run(f"steps:\n  {step}\noutputs: {{big: big}}"),
    )
    yield "the same, unchanged", project.run()
    yield "`cat`", project.shell('exec "$0" cat big > /dev/null')
    yield "`verify`", project.call("verify")
    shutil.rmtree(project.folder / ".levada")
    (project.folder / "results/big.npy").rename(project.folder / "big.npy")
    time.sleep(0.05)  # A file that changed within a tick of its hashing is hashed once more.
    before, reader = "inputs: {big: big.npy}\nsteps:\n", "a filter, as an array"
    yield f"an input file, to {reader}", project.read_by(reader, before)
    yield "the same, unchanged", project.run()


def from_file(project: Project) -> Rows:
    before = f"steps:\n  big: {{run: {project.make} > big.npy, files: [make.py], out: big.npy}}\n"
    yield "a command's file", project.run(before)
    for reader in READERS:
        yield f"from the store to {reader}", project.read_by(reader, before)


def without_levada(project: Project) -> Rows:
    yield "floor: write and sync", project.shell(f"{project.make} > big; sync big")
    yield "floor: read", project.shell("cat big > /dev/null")
    yield "floor: copy and delete", project.shell("cp big copy; rm copy")


PARTS: dict[str, Callable[[Project], Rows]] = {
    "stdout": from_stdout,
    "file": from_file,
    "floor": without_levada,
}


def report(part: str, blocks: int, arguments: argparse.Namespace) -> None:
    def rows(blocks: int) -> Iterator[tuple[str, Usage, float]]:
        with tempfile.TemporaryDirectory() as name:
            project = Project(arguments.levada, Path(name), blocks, arguments.cached)
            for way, usage in PARTS[part](project):
                yield way, usage, usage.seconds * GIB / (blocks * BLOCK)

    tenths = list(rows(blocks // 10))
    for (way, usage, each), (_, tenth, its) in zip(rows(blocks), tenths, strict=True):
        times = [f"{usage.seconds:.2f}", f"{each:.3f}", f"{its:.3f}", f"{each / its:.2f}"]
        peaks = [f"{one.peak_mib:.0f}" for one in (usage, tenth)]
        print_row([way, *times, *peaks])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--gib", type=float, default=20)
    parser.add_argument("--cached", action="store_true", help="leave files in the page cache")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    blocks = round(arguments.gib * GIB / BLOCK)
    if shutil.disk_usage(tempfile.gettempdir()).free < 2.05 * blocks * BLOCK:
        sys.exit(f"{tempfile.gettempdir()} needs room for {2.05 * arguments.gib:.0f} GiB")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for part in arguments.parts or PARTS:
        report(part, blocks, arguments)
    print(f"\nMiB is the peak of the engine's process, with a memory tier of {TIER}.")


if __name__ == "__main__":
    main()
