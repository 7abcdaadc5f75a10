"""One measurement of one engine, taken by the peers' own harness so that all are treated alike."""

import hashlib
import importlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import same_steps
from goals import HARNESS_CWL, WORKLOADS

# The harness's fields: `seconds`, `cpu_seconds`, `peak_rss_mib`, `result_ok` and more.
Measurement = dict[str, Any]

WORKFLOWS = Path(__file__).resolve().parent / "workflows"
MOSAIC_SHA256 = "b6fd59d6c7a0cbb91aa80102b4d3980a173a47da17ac0e4423e0b7056b8a7c2d"
SEED = 1


class TrialError(Exception):
    """An engine could not start, failed, ran out of time or gave a wrong result."""


def load_harness(peers: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(peers))
    return importlib.import_module("run")


@dataclass(frozen=True)
class Trials:
    harness: ModuleType
    levada: Path
    montage_data: Path
    scratch: Path
    timeout: float

    def measure(self, workload: str, engine: str, n: int) -> Measurement:
        """Runs in a fresh directory, which is left behind only if something went wrong."""
        directory = Path(tempfile.mkdtemp(prefix="r", dir=self.scratch))
        if workload == "montage":
            measurement = self._montage(engine, directory)
        elif workload == "insert":
            measurement = self._insert(engine, n, directory)
        else:
            measurement = self._common(workload, engine, n, directory)
        if not measurement["result_ok"]:
            log = (directory / "log.txt").read_text(errors="replace")[-1500:]
            raise TrialError(f"{engine} gave no right result on {workload} in {directory}\n{log}")
        shutil.rmtree(directory)
        return measurement

    def _common(self, workload: str, engine: str, n: int, directory: Path) -> Measurement:
        kind = workload.removeprefix("cwl-").partition("-")[0]
        case = self.harness.Case(engine, kind, n, directory)
        expected = self.harness.lay_out(case, self.scratch / "inputs", SEED)
        if engine == "levada-rust":
            _, expected = expected.split()  # Its last step gives the sum, and no count.
        if WORKLOADS[workload].ours.get(engine) == HARNESS_CWL:
            words = importlib.import_module("peers").write_cwl(case)
            command = [str(self.levada), "cwl", "-j", "2", "--quiet", "--no-container", *words]
        elif engine in WORKLOADS[workload].ours:
            command = self._set_up_levada(workload, engine, directory)
        elif WORKLOADS[workload].shares_steps:
            workflow = WORKFLOWS / WORKLOADS[workload].ours["levada"]
            command = same_steps.prepare(self.harness, case, workflow)
        else:
            command = self.harness.PEERS[engine].prepare(case)
        os.sync()
        method, _ = self.harness.WORKLOADS[case.workload]
        return dict(method(case, command, expected, self.timeout))

    def _set_up_levada(self, workload: str, engine: str, directory: Path) -> list[str]:
        workflow = WORKFLOWS / WORKLOADS[workload].ours[engine]
        shutil.copy(workflow, directory / "levada.yaml")
        code = workflow.with_name(workflow.stem.removesuffix("-needed") + ".py")
        if code.exists():
            shutil.copy(code, directory)
        if engine == "levada-rust":
            records = self.levada.parent / "examples/records"
            if not records.exists():
                raise TrialError(
                    f"no {records}; run `cargo build --release -p levada-filter --example records`"
                )
            shutil.copy(records, directory)
        # Where the harness looks for the answer.
        (directory / "result.txt").symlink_to("results/result.txt")
        options = ["-p", f"ledger={directory / 'ledger'}"] if workload == "crash" else []
        return [str(self.levada), "run", "-j", "2", *options]

    def _montage(self, engine: str, directory: Path) -> Measurement:
        tiles, header = self.montage_data / "tiles", self.montage_data / "region.hdr"
        if engine in WORKLOADS["montage"].ours:
            example = (WORKFLOWS / WORKLOADS["montage"].ours[engine]).parent
            shutil.copytree(example / "bin", directory / "bin")
            command = self._set_up_levada("montage", engine, directory)
            command += ["-i", f"tiles={tiles}/*.fits", "-i", f"header={header}"]
        else:
            command = ["bash", str(self.montage_data / engine), str(tiles), str(header), "results"]
        (directory / "tmp").mkdir()
        for tile in tiles.iterdir():
            tile.read_bytes()  # Both start with the tiles in the page cache.
        os.sync()
        outcome = self.harness.engine.run(command, directory, self.timeout)
        mosaic = directory / "results/mosaic.fits"
        right = mosaic.exists() and hashlib.sha256(mosaic.read_bytes()).hexdigest() == MOSAIC_SHA256
        return {**asdict(outcome), "result_ok": right and outcome.exit_code == 0}

    def _insert(self, engine: str, n: int, directory: Path) -> Measurement:
        """`small`, then again with one more line at the top. `seconds` is the second run."""
        case = self.harness.Case(engine, "small", n, directory)
        expected = self.harness.lay_out(case, self.scratch / "inputs", SEED)
        levada = self._set_up_levada("insert", engine, directory)
        command = ["sh", "-c", 'exec "$@" --json > report.json', "sh", *levada]
        os.sync()
        first: Measurement = self.harness.once(case, command, expected, self.timeout)
        if not first["result_ok"]:
            return first

        # A new file, because the old one is a link to the inputs that all trials share.
        records, longer = directory / "in/records.jsonl", directory / "longer.jsonl"
        with longer.open("wb") as new, records.open("rb") as old:
            new.write(json.dumps({"id": n, "text": "on top"}).encode() + b"\n")
            shutil.copyfileobj(old, new)
        longer.replace(records)
        os.sync()
        expected = f"{n + 1} {int(expected.split()[1]) + n}"
        second: Measurement = self.harness.once(case, command, expected, self.timeout)
        if not second["result_ok"]:
            return second
        steps = json.loads((directory / "report.json").read_text())["steps"]
        return second | {
            "seconds_first_run": first["seconds"],
            "peak_rss_mib_first_run": first["peak_rss_mib"],
            "most_executed_by_a_step": max(step["executed"] for step in steps.values()),
        }
