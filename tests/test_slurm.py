"""`levada run --on slurm`, on a real Slurm with three nodes."""

import hashlib
import json
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from following import grow_and_shrink
from harness import wait_until
from shipped import MOSAIC_SHA256, copy_example
from test_command_checkpoints import WAITS_TO_BE_ASKED
from testbed import DOUBLES, ONE, UNTIL_GO, Cluster, doubles, said

BOX = "slurm"
pytestmark = pytest.mark.slow


class Slurm(Cluster):
    def __init__(self, box, project):
        super().__init__(box, project, "slurm", ["sbatch", "squeue", "scancel", "sinfo"])
        self.earlier = []
        self.earlier = self.jobs()

    def jobs(self, field="%i", states="all"):
        """One field of each of this test's jobs, oldest first."""
        listed = self.call("squeue", "-h", "--sort=i", f"--states={states}", f"-o%i {field}")
        rows = (line.split(" ", 1) for line in listed.splitlines())
        return [value for job, value in rows if job not in self.earlier]

    def live(self):
        return self.jobs(states="PENDING,RUNNING,COMPLETING")

    def assert_nothing_is_left(self):
        wait_until(lambda: not self.live(), "every job has ended")

    def hide_project(self):
        self.call("mount", "-t", "tmpfs", "-o", "ro", "none", self.project.root, inside=True)

    def state_of(self, node):
        return self.call("sinfo", "-h", "-pmain", f"--nodes={node}", "-o%T").strip()


def arguments(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return []


@pytest.fixture
def slurm(box, project):
    slurm = Slurm(box, project)
    yield slurm
    slurm.call("scancel", "--me")
    slurm.assert_nothing_is_left()


def test_montage_gives_the_known_mosaic_and_a_rerun_submits_nothing(slurm, project, shared):
    copy_example("montage", project.root)
    data = shared / "data/montage"
    inputs = ["-i", f"tiles={data}/tiles/*.fits", "-i", f"header={data}/region.hdr"]
    first = slurm.run(*inputs, timeout=600)
    assert (first.executed["project"], first.executed["fit"]) == (20, 43)
    mosaic = (project.root / "results/mosaic.fits").read_bytes()
    assert hashlib.sha256(mosaic).hexdigest() == MOSAIC_SHA256
    slurm.assert_nothing_is_left()

    jobs = slurm.jobs()
    assert slurm.run(*inputs).executed == {}
    assert slurm.jobs() == jobs


def test_code_and_inputs_reach_nodes_that_cannot_see_the_project(slurm, project):
    slurm.hide_project()
    scratch = project.outside / "it's $local"
    slurm.profile(scratch=scratch)
    project.files({"in/a.txt": "one\n", "in/b.txt": "two\n" * 500_000, "lib.py": "MARK = '!'"})
    project.write("bin/shout", "#!/bin/sh\ntr a-z A-Z\n", executable=True)
    project.write("f.py", "import lib\ndef f(x: str): return f'{x[:3]}{len(x)}{lib.MARK}'")
    project.workflow(
        """
        inputs: {texts: in/*.txt}
        steps:
          loud: {each: {x: texts}, run: 'test ! -e <root>/in && note $(hostname) && shout < "$x"'}
          short: {each: {x: loud}, python: "f.py:f"}
        outputs: {short: short}
        """,
        root=project.root,
    )
    slurm.run()
    assert list(project.results("short").values()) == ["ONE4!", "TWO2000000!"]
    assert set(project.ledger()) <= {"n1", "n2", "n3"}
    slurm.assert_nothing_is_left()
    assert list(scratch.iterdir()) == []


def test_many_short_activations_share_one_job_and_few_calls(slurm, project):
    project.write("numbers.txt", "".join(f"{number}\n" for number in range(300)))
    project.workflow("""
        inputs: {numbers: {lines: numbers.txt}}
        steps:
          copy: {each: {n: numbers}, run: 'cat "$n"'}
    """)
    # As when Levada itself runs in a job, of a user with habits.
    inherited = {"SLURM_JOB_ID": "9999", "SLURM_MEM_PER_CPU": "1", "SLURM_CPUS_PER_TASK": "64"}
    inherited |= {"SBATCH_ARRAY_INX": "1-5", "SBATCH_PARTITION": "closed", "SBATCH_WAIT": "1"}
    inherited |= {"SQUEUE_PARTITION": "closed", "SCANCEL_STATE": "SUSPENDED"}
    assert slurm.run(env=inherited).executed == {"copy": 300}
    assert len(slurm.jobs()) == 1
    assert len(slurm.calls()) <= 12, slurm.calls()
    slurm.assert_nothing_is_left()


def test_a_long_queue_gets_more_workers_up_to_the_limit(slurm, project):
    slurm.profile(cpus=2, max_workers=3)
    project.workflow(DOUBLES, pause=UNTIL_GO, values=list(range(30)))
    running = slurm.start()
    wait_until(lambda: len(project.ledger()) == 6, "three workers are busy")
    project.note("go")
    running.wait()
    assert slurm.jobs("%C") == ["2", "2", "2"]
    assert project.results("double") == doubles(30)


def test_a_step_gets_the_cores_memory_and_gpus_that_it_asks_for(slurm, project):
    slurm.profile(partition="short", setup=["export TMPDIR='<outside>'"])
    step = "{cpus: 3, memory: 1500M, gpus: 1, run: 'echo $(hostname) $CUDA_VISIBLE_DEVICES $PWD'}"
    project.workflow(ONE, step=step)
    slurm.run()
    assert project.cat("only").startswith(f"n3 0 {project.outside}/levada-")
    assert slurm.jobs("%P %C %m %b %l") == ["short 3 1756M gres:gpu:1 5:00"]


def test_a_failed_run_leaves_no_job(slurm, project):
    project.workflow(ONE, step="{run: 'echo broken >&2; exit 3'}")
    slurm.run(code=1).says("broken")
    slurm.assert_nothing_is_left()


def test_ctrl_c_cancels_running_and_waiting_jobs(slurm, project):
    slurm.profile(cpus=1, options=["--exclusive"])
    project.workflow(DOUBLES, pause=UNTIL_GO, values=list(range(4)))
    running = slurm.start()
    wait_until(lambda: len(project.ledger()) == 3, "every node is busy")
    wait_until(lambda: slurm.jobs(states="PENDING"), "a job waits")
    running.signal(signal.SIGINT)
    running.wait(130)
    slurm.assert_nothing_is_left()
    project.assert_no_process_is_left()


def test_the_jobs_of_a_killed_coordinator_are_adopted_with_their_work(slurm, project):
    slurm.profile(setup=["set -xv", "set"])
    project.workflow(DOUBLES, pause=UNTIL_GO, values=list(range(4)))
    killed = slurm.start()
    wait_until(lambda: len(project.ledger()) == 4, "all have started")
    (job,) = slurm.jobs()
    shown = slurm.call("scontrol", "show", "job", job) + slurm.call("ps", "-eww", "-o", "args")
    log = (project.home / f"jobs/slurm-{job}.log").read_text()
    assert slurm.token() not in shown + log + "".join(slurm.calls())
    killed.signal(signal.SIGKILL)
    killed.wait(-9)

    running = slurm.start()
    wait_until(lambda: "took over" in said(running), "the job is adopted")
    project.note("go")
    running.wait().says(f"Slurm jobs of an earlier run: {job}")
    assert sorted(project.ledger()) == ["go"] + [f"started {number}" for number in range(4)]
    assert project.results("double") == doubles(4)
    assert slurm.jobs() == [job]
    slurm.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("scancel {job}", "was cancelled"),
        ("kill -KILL {pid}", "failed with exit status 137"),
        ("scontrol update nodename={node} state=down reason=test", "lost its node"),
    ],
)
def test_a_job_that_is_lost_in_mid_run_changes_no_result(slurm, project, fault, words):
    slurm.hide_project()
    project.workflow(DOUBLES, pause=UNTIL_GO, values=list(range(4)))
    running = slurm.start()
    wait_until(lambda: len(project.ledger()) == 4, "all have started")
    job, node = slurm.jobs("%i %N")[0].split()
    (pid,) = (pid for pid in project.processes() if f"--job={job}" in arguments(pid))
    slurm.call(*fault.format(job=job, node=node, pid=pid).split())
    try:
        wait_until(lambda: len(project.ledger()) > 4, "another worker takes over")
        wait_until(lambda: f"Slurm job {job} {words}" in said(running), "the cause is named")
        project.note("go")
        running.wait()
    finally:
        if "state=down" in fault:
            slurm.call("scontrol", "update", f"nodename={node}", "state=resume")
            wait_until(lambda: slurm.state_of(node) == "idle", "the node is back")
    assert project.results("double") == doubles(4)
    slurm.assert_nothing_is_left()


@pytest.mark.parametrize("attempt", ['"$real" "$@" >/dev/null', "true"])
def test_sbatch_that_times_out_gives_one_job_whether_or_not_it_was_accepted(
    slurm, project, attempt
):
    slurm.intercept(
        "sbatch",
        f"""
        [ "$1" = --test-only ] || [ "$(noted "timed out")" = 1 ] && exec "$real" "$@"
        note timed out
        {attempt}
        echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv" >&2
        exit 1
        """,
    )
    project.workflow(DOUBLES, pause="true", values=[0, 1])
    slurm.run().says("Socket timed out")
    assert project.results("double") == doubles(2)
    assert len(slurm.jobs()) == 1
    slurm.assert_nothing_is_left()


def test_a_controller_that_is_away_is_waited_for(slurm, project):
    slurm.intercept("sbatch", '[ "$1" = --test-only ] || await_note away; exec "$real" "$@"')
    project.workflow(DOUBLES, pause="true", values=[0, 1])
    running = slurm.start()
    wait_until(lambda: slurm.calls("sbatch --parsable"), "a job is on its way")
    slurm.call("scontrol", "shutdown", "slurmctld")
    try:
        project.note("away")
        wait_until(lambda: "did not confirm" in said(running), "sbatch has given up")
    finally:
        slurm.call("slurmctld", inside=True)
    running.wait()
    assert project.results("double") == doubles(2)
    assert len(slurm.jobs()) == 1


def test_a_step_that_lacks_memory_gets_a_larger_job(slurm, project):
    project.workflow(ONE, step="{run: 'head -c 700M /dev/zero | tail -c 700M | wc -c'}")
    slurm.run()
    assert project.lines("only") == [str(700 << 20)]
    first, *_, last = (int(memory.removesuffix("M")) for memory in slurm.jobs("%m"))
    assert first < 700 < last


def test_the_memory_limit_is_named(slurm, project):
    slurm.profile(memory="100M")
    project.workflow(ONE, step="{run: 'tail /dev/zero'}")
    slurm.run(code=1).says("Slurm job", "memory limit of 100 MiB")


def test_the_time_limit_is_named(slurm, project):
    slurm.profile(time="10s")
    project.workflow(ONE, step="{run: 'sleep 600'}")
    slurm.run(code=1).says("Slurm job", "time limit of 10 s")


def test_a_command_saves_before_the_time_limit_and_ends_in_the_next_job(slurm, project):
    slurm.profile(time="10s", cpus=1, max_workers=1)
    slurm.hide_project()
    project.workflow(WAITS_TO_BE_ASKED)
    slurm.run().says("resumes from a checkpoint")
    assert project.cat("wait") == "saved\n"
    assert len(slurm.jobs()) >= 2


def test_a_worker_drains_before_its_time_limit(slurm, project):
    slurm.profile(time="10s", cpus=1, max_workers=1)
    project.workflow(DOUBLES, pause="sleep 1", values=list(range(12)))
    slurm.run()
    assert sorted(project.ledger()) == sorted(f"started {number}" for number in range(12))
    assert project.results("double") == doubles(12)
    assert set(slurm.jobs("%T")[:-1]) == {"COMPLETED"}


def test_modules_are_loaded_on_the_node(slurm, project):
    for version in "12":
        folder = project.outside / "tool" / version
        project.write(folder / "tool", f"#!/bin/sh\necho {version} on $(hostname)\n", True)
        module = f"#%Module\nprepend-path PATH {folder}\n"
        project.write(project.outside / "modules/tool" / version, module)
    project.env["MODULEPATH"] = str(project.outside / "modules")
    project.workflow(ONE, step="{modules: [tool/1], run: tool}")
    slurm.run()
    assert project.cat("only").startswith("1 on n")
    assert slurm.run().executed == {}
    project.edit("levada.yaml", "tool/1", "tool/2")
    slurm.run()
    assert project.cat("only").startswith("2 on n")


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"partition": "mian"}, ["no partition `mian`", "closed, main, short"]),
        ({"account": "nobody"}, ["Invalid account"]),
        ({"memory": "1T"}, ["1024 GiB", "Requested node configuration is not available"]),
        ({"partition": "short", "time": "2h"}, ["`time` is 2 h", "allows 5 min"]),
        ({"options": ["--no-such"]}, ["unrecognized option '--no-such'"]),
        ({"options": ["--array=1-9"]}, ["`--array` cannot be in"]),
    ],
)
def test_a_profile_that_cannot_work_is_refused_before_any_job(slurm, project, profile, words):
    slurm.profile(**profile)
    project.workflow(DOUBLES, pause="true", values=[0])
    outcome = slurm.run(code=None).says(*words)
    assert outcome.code != 0
    assert slurm.jobs() == []


@pytest.mark.parametrize("is_shared", [True, False])
def test_workers_that_cannot_start_end_the_run_with_the_cause(slurm, project, is_shared):
    if not is_shared:
        slurm.hide_project()
    slurm.profile(levada="/no/such/levada", setup=["echo 'about to start'"])
    project.workflow(DOUBLES, pause="true", values=[0])
    outcome = slurm.run(code=1).says("no worker joined", "exit status 127", "about to start")
    outcome.says("/no/such/levada: No such file")
    assert slurm.jobs("%N") == ["n1", "n2", "n3"]


def test_a_run_grows_and_shrinks_by_its_plan(slurm):
    grow_and_shrink(slurm, slurm.live)
    assert slurm.jobs("%C") == ["1", "1", "1"]
    assert "COMPLETED" in slurm.jobs("%T")[:2]


@pytest.mark.parametrize(("cpus", "nodes", "words"), [(64, 1, "larger"), (1, 3, "max_workers = 2")])
def test_a_plan_that_the_profile_cannot_meet_is_refused(slurm, project, cpus, nodes, words):
    slurm.profile(max_workers=2)
    project.workflow(ONE, step="{run: 'true'}")
    phases = [{"steps": ["only"], "nodes": nodes}]
    project.write("plan.json", json.dumps({"cpus": cpus, "phases": phases}))
    slurm.run("--follow", "plan.json", code=2).says(words)
    assert slurm.jobs() == []
