"""Trivial activations on the test bed's Slurm: through Levada, and as one `sbatch` each.

Needs root, and what scripts/test installs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import ROOT, new_parser

COMMAND = "tr a-z A-Z"
WORKFLOW = f"""
inputs: {{texts: in/*.txt}}
steps:
  loud: {{each: {{text: texts}}, run: '{COMMAND} < "$text"'}}
outputs: {{loud: loud}}
"""


def prepare(folder: Path, count: int) -> Path:
    (folder / "in").mkdir(parents=True)
    for number in range(count):
        (folder / f"in/{number}.txt").write_text(f"text {number}\n")
    return folder


def await_empty_queue() -> None:
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.2)


def check(results: Path, count: int) -> None:
    found = {path.stem: path.read_text() for path in results.iterdir()}
    if found != {str(number): f"TEXT {number}\n" for number in range(count)}:
        sys.exit(f"the results in {results} are wrong")


def through_levada(levada: Path, folder: Path, count: int) -> float:
    (folder / "levada.yaml").write_text(WORKFLOW)
    began = time.perf_counter()
    subprocess.run([levada, "run", "--quiet", "--on", "slurm"], cwd=folder, check=True)
    seconds = time.perf_counter() - began
    check(folder / "results/loud", count)
    return seconds


def one_job_each(folder: Path, count: int) -> float:
    (folder / "out").mkdir()
    began = time.perf_counter()
    for number in range(count):
        job = [f"--output=out/{number}.txt", f"--wrap={COMMAND} < in/{number}.txt"]
        subprocess.run(["sbatch", "--quiet", *job], cwd=folder, check=True)
    await_empty_queue()
    seconds = time.perf_counter() - began
    check(folder / "out", count)
    return seconds


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--n", type=int, default=1000, help="how many activations")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        box = str(ROOT / "tests/testbed/box")
        again = [sys.executable, str(Path(__file__).resolve()), "--inside", f"--n={args.n}"]
        os.execv(box, [box, "slurm", *again, f"--levada={args.levada}"])

    # A Slurm that has just started takes seconds longer over its first job.
    one_job_each(prepare(Path("first"), 1), 1)
    times = []
    for number in range(3):
        times.append(through_levada(args.levada, prepare(Path(f"run{number}"), args.n), args.n))
        await_empty_queue()
    levada = statistics.median(times)
    jobs = one_job_each(prepare(Path("jobs"), args.n), args.n)
    print(f"{args.n:,} activations through Levada: {levada:.2f} s")
    print(f"  from {min(times):.2f} to {max(times):.2f} s in three runs")
    print(f"{args.n:,} jobs of one sbatch each: {jobs:.2f} s")
    print(f"ratio: {jobs / levada:.1f}")


if __name__ == "__main__":
    main()
