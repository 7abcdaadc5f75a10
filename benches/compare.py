"""Runs Levada and its peers on the same inputs, in turns, and prints times and ratios.

Start it with the Python in which the peers are installed. Progress goes to standard error.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from goals import WORKLOADS
from table import Result, render
from trials import Measurement, TrialError, Trials, load_harness

ROOT = Path(__file__).resolve().parent.parent


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    add("--n", type=positive, help="size of each workload (default: that of its goal)")
    add("--rounds", type=positive, default=5, help="rounds that count (default: 5)")
    add("--no-warm-up", action="store_true", help="leave out the first, discarded round")
    add("--alone", action="store_true", help="run no peer")
    add("--without", action="append", default=[], metavar="ENGINE", help="leave this one out")
    add("--levada", type=Path, default=ROOT / "target/release/levada", help="the binary")
    add("--shared", type=Path, default=ROOT.parent / "shared", help="holds peers/ and data/")
    # Short, because Ray puts sockets there.
    add("--dir", type=Path, default=Path(tempfile.gettempdir(), "peers-runs"), help="scratch")
    add("--timeout", type=float, default=300, help="seconds for each start (default: 300)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    arguments = parser.parse_args()

    engines = {name for each in WORKLOADS.values() for name in (*each.ours, *each.peers)}
    for given, known in (arguments.workloads, set(WORKLOADS)), (arguments.without, engines):
        if unknown := set(given) - known:
            parser.error(f"no `{min(unknown)}`; choose from {', '.join(sorted(known))}")
    if not arguments.levada.is_file():
        parser.error(f"no {arguments.levada}; run `cargo build --release` or give --levada")
    if not (arguments.shared / "peers/run.py").is_file():
        parser.error(f"no peers/run.py in {arguments.shared}; give --shared")
    return arguments


def take_turns(trials: Trials, name: str, arguments: argparse.Namespace) -> Result:
    """Round 0 is discarded, and the order turns round each time: going first costs time."""
    workload = WORKLOADS[name]
    n = arguments.n if arguments.n and workload.scales else workload.n
    entrants = [*workload.ours, *([] if arguments.alone else workload.peers)]
    engines = [engine for engine in entrants if engine not in arguments.without]
    rounds: dict[str, list[Measurement]] = {engine: [] for engine in engines}
    for number in range(int(arguments.no_warm_up), arguments.rounds + 1):
        for engine in engines if number % 2 else reversed(engines):
            measurement = trials.measure(name, engine, n)
            label = f"round {number}" if number else "warm-up"
            print(f"{name}, {label}: {engine} {measurement['seconds']:.3f} s", file=sys.stderr)
            if number:
                rounds[engine].append(measurement)
    return Result(name, n, rounds)


def main() -> int:
    arguments = parse_arguments()
    shared = arguments.shared.resolve()
    harness = load_harness(shared / "peers")
    harness.engine.isolate()
    arguments.dir.mkdir(parents=True, exist_ok=True)
    trials = Trials(
        harness,
        arguments.levada.resolve(),
        shared / "data/montage",
        arguments.dir.resolve(),
        arguments.timeout,
    )

    results, status = [], 0
    for name in arguments.workloads or WORKLOADS:
        try:
            results.append(take_turns(trials, name, arguments))
        except TrialError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    print(render(results))
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=1))
    return status


if __name__ == "__main__":
    sys.exit(main())
