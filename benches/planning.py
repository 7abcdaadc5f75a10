"""The error of the time left, the gain of longest path first, and the time to make a plan.

The steps sleep, so only the last figure depends much on the machine.
"""

import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from common import new_parser

# A millisecond for each byte.
NAP = 'sleep $(wc -c < "$x")e-3'
SIZED = f"""
inputs: {{files: in/*}}
steps:
  first: {{each: {{x: files}}, run: '{NAP}; cat "$x"'}}
  second: {{each: {{x: first}}, run: 'sleep 0.2; cat "$x"'}}
  sum: {{all: {{xs: second}}, run: 'sleep 1; cat "$xs"/* | wc -c'}}
"""
CHAIN = """
inputs: {ns: {values: [1, 2, 3, 4, 5, 6]}}
steps:
  a: {cache: false, run: sleep 1}
  b: {cache: false, each: {x: a}, run: sleep 1}
  c: {cache: false, each: {x: b}, run: sleep 1}
  wide: {cache: false, each: {n: ns}, run: sleep 0.5}
"""


class Project:
    def __init__(self, levada: Path, folder: Path, workflow: str) -> None:
        self.levada, self.folder = levada, folder
        (folder / "in").mkdir(parents=True)
        (folder / "levada.yaml").write_text(workflow)

    def ask(self, *args: str) -> Any:
        command = [str(self.levada), *args, "--json"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=True)
        return json.loads(done.stdout)

    def add_inputs(self, count: int, chance: random.Random) -> None:
        for _ in range(count):
            size = chance.randint(100, 900)
            (self.folder / f"in/{chance.getrandbits(64):x}").write_bytes(chance.randbytes(size))


def time_left(project: Project, inputs: int) -> None:
    chance = random.Random(1)
    project.add_inputs(max(inputs // 10, 3), chance)
    project.ask("run", "-j4")
    project.add_inputs(inputs, chance)
    command = [str(project.levada), "run", "-j4", "-q", "--json"]
    ends = []
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE) as running:
        while running.poll() is None:
            time.sleep(0.5)
            status = project.ask("status")
            if status["seconds_left"] is not None:
                ends.append(status["seconds"] + status["seconds_left"])
        report = json.loads(running.communicate()[0])
    errors = [abs(end / report["seconds"] - 1) for end in ends]
    print(f"predicted {report['predicted_seconds']:.1f} s, actual {report['seconds']:.1f} s")
    print(f"the end that `status` expects: median error {statistics.median(errors):.1%}, ", end="")
    print(f"worst {max(errors):.1%}, over {len(errors)} looks")


def longest_path(project: Project) -> None:
    first, second = (project.ask("run", "-j2")["seconds"] for _ in range(2))
    print(
        f"a chain beside a wide step: {first:.1f} s at first, then {second:.1f} s; 3.0 s is ideal"
    )


def planning(project: Project, inputs: int) -> None:
    project.add_inputs(inputs, random.Random(2))
    node = ["--cpus", "16", "--price", "1", "--boot", "30s", "--granularity", "1m"]
    began = time.monotonic()
    plan = project.ask("plan", *node, "--deadline", "3m")["plan"]
    seconds, activations = time.monotonic() - began, sum(p["activations"] for p in plan["phases"])
    print(f"a checked plan for {activations} activations: {seconds:.1f} s, nodes {plan['nodes']}")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--inputs", type=int, default=100)
    parser.add_argument("--planned", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sized = Project(args.levada, Path(folder, "sized"), SIZED)
        time_left(sized, args.inputs)
        longest_path(Project(args.levada, Path(folder, "chain"), CHAIN))
        planning(sized, args.planned)


if __name__ == "__main__":
    main()
