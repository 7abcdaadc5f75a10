"""What is measured, at which size, and what Levada must reach."""

from dataclasses import dataclass, field

INSERT_MEMORY_MIB = 512
# In place of a file: the very document that the harness writes for cwltool.
HARNESS_CWL = "workflow.cwl"


@dataclass(frozen=True)
class Workload:
    n: int
    # Levada under each name runs that file of workflows/. Ratios are those of `levada`.
    ours: dict[str, str]
    # Each peer, with the least that its time divided by Levada's may be.
    peers: dict[str, float | None] = field(default_factory=dict)
    # Peers that keep nothing are compared with these of ours instead.
    rivals: dict[str, str] = field(default_factory=dict)
    # Further fields of a measurement that are worth printing.
    details: tuple[str, ...] = ()
    scales: bool = True
    # The peers run the text of our steps.
    shares_steps: bool = False


WORKLOADS = {
    "startup": Workload(1, {"levada": "startup.yaml"}, {"hyperqueue": 10}, scales=False),
    "commands": Workload(
        2_000, {"levada": "commands.yaml"}, {"ninja": 1.5, "hyperqueue": 3, "parsl": 3}
    ),
    "commands-many": Workload(20_000, {"levada": "commands.yaml"}, {"ninja": 1.5}),
    "commands-pipe": Workload(
        2_000, {"levada": "commands-pipe.yaml"}, {"ninja": 1, "hyperqueue": 2}, shares_steps=True
    ),
    "commands-script": Workload(
        2_000, {"levada": "commands-script.yaml"}, {"ninja": 1, "hyperqueue": 2}, shares_steps=True
    ),
    "cwl-startup": Workload(1, {"levada": HARNESS_CWL}, {"cwltool": 10}, scales=False),
    "cwl-commands": Workload(2_000, {"levada": HARNESS_CWL}, {"cwltool": 10}),
    "rerun": Workload(
        20_000,
        {"levada": "commands.yaml"},
        {"ninja": 1},
        details=("seconds_first_run", "seconds_one_changed"),
    ),
    "small": Workload(
        100_000,
        {
            "levada": "small.yaml",
            "levada-needed": "small-needed.yaml",
            "levada-rust": "small-rust.yaml",
        },
        {"ray-data": 6, "dask-bag": 2, "loop": 2},
        {"dask-bag": "levada-needed", "loop": "levada-rust"},
    ),
    "small-many": Workload(1_000_000, {"levada": "small.yaml"}, {"ray-data": 3, "dask-bag": None}),
    "large": Workload(
        128,
        {"levada": "large.yaml", "levada-needed": "large-needed.yaml"},
        {"pool-fsync": 0.91, "dask": 2, "ray": None},
        {"dask": "levada-needed"},
    ),
    "crash": Workload(
        200,
        {"levada": "crash.yaml"},
        {"ninja": None},
        details=("seconds_to_first_task", "finished_tasks_redone"),
    ),
    "montage": Workload(
        20, {"levada": "../../examples/montage/levada.yaml"}, {"reference.sh": 1.6}, scales=False
    ),
    "insert": Workload(
        1_000_000,
        {"levada": "small.yaml"},
        details=("seconds_first_run", "peak_rss_mib_first_run", "most_executed_by_a_step"),
    ),
}
