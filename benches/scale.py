"""Whether the time per item and the engine's memory stay level as a workload grows tenfold."""

import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import scale_cases
import scale_files
from common import ENVIRONMENT, memory_mib, new_parser, print_row
from scale_cases import Case

CASES = {case.name: case for case in (*scale_cases.CASES, *scale_files.CASES)}
# Small, so that the peak shows what the engine takes beside it.
TIER = "64MiB"
HEADINGS = ["case", "run", "N", "µs an item", "at N/10", "ratio", "MiB", "at N/10", "status", "why"]


@dataclass(frozen=True)
class Usage:
    seconds: float
    #: Of the `levada` process alone, without its filters and commands.
    peak_mib: float


@dataclass(frozen=True)
class Trial:
    run: Usage
    status: Usage
    why: Usage


def measure(binary: Path, folder: Path, *words: str) -> Usage:
    with tempfile.TemporaryFile("w+") as log:
        began, peak = time.perf_counter(), 0.0
        process = subprocess.Popen(
            [binary, *words], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, memory_mib(process.pid))
            time.sleep(min(0.02, (time.perf_counter() - began) / 50))
        seconds = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"levada {' '.join(words)} failed:\n{log.read()[-2000:]}")
    return Usage(seconds, peak)


def try_case(binary: Path, case: Case, count: int) -> dict[str, Trial]:
    trials = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.lay_out(folder, count, binary)
        for label in ("first", "unchanged"):
            run = measure(binary, folder, "run", "-j", "2", "--memory-tier", TIER)
            if not case.is_right(folder, count):
                raise SystemExit(f"{case.name} gave a wrong result for {count:,} items")
            status = measure(binary, folder, "status")
            trials[label] = Trial(run, status, measure(binary, folder, "why", *case.why(count)))
        for command in case.also:
            trials[command] = replace(trials["unchanged"], run=measure(binary, folder, command))
    return trials


def report(binary: Path, case: Case, count: int) -> None:
    tenth, whole = (try_case(binary, case, size) for size in (count // 10, count))
    for label, trial in whole.items():
        each = trial.run.seconds / count * 1e6
        each_of_tenth = tenth[label].run.seconds / (count // 10) * 1e6
        times = [f"{each:,.1f}", f"{each_of_tenth:,.1f}", f"{each / each_of_tenth:.2f}"]
        peaks = [f"{one.run.peak_mib:,.0f}" for one in (trial, tenth[label])]
        answers = [f"{one.seconds:.2f} s" for one in (trial.status, trial.why)]
        print_row([case.name, label, f"{count:,}", *times, *peaks, *answers])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--n", type=int, help="in place of each case's own size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for case in map(CASES.__getitem__, arguments.cases or CASES):
        report(arguments.levada, case, arguments.n or case.size)
    print(f"\nMiB is the peak of the engine's process, with a memory tier of {TIER}.")


if __name__ == "__main__":
    main()
