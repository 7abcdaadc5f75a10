"""What most of the benchmarks need."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}


def new_parser(description: str | None) -> argparse.ArgumentParser:
    """It has `--levada`, which it makes absolute."""
    parser = argparse.ArgumentParser(description=description)
    built = ROOT / "target/release/levada"
    parser.add_argument("--levada", type=lambda text: Path(text).resolve(), default=built)
    return parser


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("nothing happened for a minute")
        time.sleep(0.01)


def memory_mib(process: int, field: str = "VmHWM") -> float:
    """By default the peak. 0 once the process has ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) / 1024
    return 0


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
