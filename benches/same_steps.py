"""Has a peer run the `upper` and `count` steps of one of our workflows in place of its own.

As a program, it is the harness's driver with those steps: `same_steps.py DRIVER ARGUMENT...`.
"""

import importlib
import json
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

TEXTS = "steps.json"


def prepare(harness: ModuleType, case: Any, workflow: Path) -> list[str]:
    """Sets the peer up in the case's directory, and returns the command that runs it."""
    steps = importlib.import_module("yaml").safe_load(workflow.read_text())["steps"]
    # A command of ninja's is one line.
    texts = {name: "; ".join(step["run"].splitlines()) for name, step in steps.items()}
    with _in_place(texts):
        command: list[str] = harness.PEERS[case.peer].prepare(case)
    if Path(command[1]).name == "drivers.py":
        case.write(TEXTS, json.dumps(texts))
        command.insert(1, __file__)
    return command


@contextmanager
def _in_place(texts: dict[str, str]) -> Iterator[None]:
    def step(program: str, source: str, target: str, workload: str) -> str:
        return f"exec > {target}; text={source}; {texts[Path(target).parent.name]}"

    stages: Any = importlib.import_module("stages")
    own, stages.step = stages.step, step
    try:
        yield
    finally:
        stages.step = own


if __name__ == "__main__":
    del sys.argv[0]
    with _in_place(json.loads(Path(TEXTS).read_text())):
        runpy.run_path(sys.argv[0], run_name="__main__")
