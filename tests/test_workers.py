"""`levada run --listen` with workers started by hand."""

import hashlib
import json
import socket
import ssl
import struct

import pytest

from fleet import LISTEN, MIB, hiding, moved, rewrite
from harness import wait_until
from shipped import MOSAIC_SHA256, copy_example

SHAPES = """
    params: {salt: pepper}
    inputs:
      docs: d/*.txt
      trees: t/*/
      rows: {lines: rows.txt}
    steps:
      upper: {each: {doc: docs}, run: shout < "$doc"}
      grown: {each: {text: upper}, python: "f.py:grow"}
      parts:
        each: {doc: grown}
        run: mkdir o; split -n 2 "$doc" o/; echo "$salt" > o/note
        out: o/
      listed: {each: {tree: trees}, files: [notes/extra.txt], run: cat "$tree"/* notes/extra.txt}
      lengths: {each: {line: rows}, with: {table: total}, python: "f.py:length"}
      total: {all: {xs: parts}, run: find "$xs" -type f | sort | xargs cat | sha256sum}
      counted: {each: {n: lengths}, python: "f.py:Counter"}
    outputs: {parts: parts, listed: listed, lengths.csv: lengths, total: total, counted: counted}
"""
FILTERS = """
    from pathlib import Path
    from helper import SIZES

    def grow(text: str, key) -> bytes:
        return text.encode() * SIZES[key] + (Path(__file__).parent / "tail.txt").read_bytes()

    def length(line: str, table: str):
        return {"n": len(line), "of": table[:8]}

    class Counter:
        total = 0
        def __call__(self, n: dict):
            self.total += n["n"]
        def finish(self):
            return self.total
"""


@pytest.fixture
def shapes(project):
    """Documents of every size, through every kind of step."""
    project.files({f"d/{key}.txt": key * 10 for key in "abcde"})
    project.files({"t/x/1": "one", "t/x/2": "2" * 200_000, "notes/extra.txt": "!", "tail.txt": "."})
    project.write("rows.txt", "".join(f"{'r' * n}\n" for n in range(1, 300)))
    project.write("bin/shout", "#!/bin/sh\ntr a-z A-Z\n", executable=True)
    project.write("helper.py", "SIZES = dict(a=1, b=100, c=20_000, d=150_000, e=500_000)")
    project.write("f.py", FILTERS)
    project.workflow(SHAPES)
    project.run("--home", project.outside / "local")
    results = project.results()
    (project.root / "results").rename(project.outside / "local-results")
    return results


@pytest.mark.parametrize("shared", [True, False], ids=["shared-files", "no-shared-files"])
@pytest.mark.parametrize("keep", ["all", "needed"])
def test_workers_give_the_results_of_a_local_run(project, fleet, shapes, shared, keep):
    project.edit("levada.yaml", "params:", f"keep: {keep}\nparams:")
    run, workers = fleet.start(workers=2, shared=shared)
    assert run.wait().executed["lengths"] == 299
    assert project.results() == shapes
    assert [worker.wait().code for worker in workers[:1]] == [0]
    assert not (project.home / "join").exists()
    assert project.levada("verify", "--json").json["ok"]
    assert project.run().executed == {}
    assert project.run(*LISTEN).executed == {}


def test_the_coordinator_can_work_too(project, shapes):
    project.run("--listen", "127.0.0.1", "-j", "2")
    assert project.results() == shapes
    project.assert_no_process_is_left()


def test_montage_on_workers_that_share_no_file(project, fleet, shared):
    copy_example("montage", project.root)
    data = shared / "data/montage"
    inputs = ["-i", f"tiles={data}/tiles/*.fits", "-i", f"header={data}/region.hdr"]
    run, _ = fleet.start(*inputs, workers=3, wrapper=hiding(data))
    run.wait(timeout=180)
    mosaic = (project.root / "results/mosaic.fits").read_bytes()
    assert hashlib.sha256(mosaic).hexdigest() == MOSAIC_SHA256


def test_no_cores_and_no_workers_is_refused(project):
    project.workflow("steps: {hi: {run: echo hi}}")
    project.run("-j", "0", code=2).says("--listen")


def test_a_failure_on_a_worker_shows_its_log(project, fleet):
    project.workflow("steps: {bad: {run: note tried; echo the cause >&2; exit 3}}")
    run, _ = fleet.start(workers=1)
    run.wait(code=1).says("exit status 3", "the cause")
    assert project.ledger() == ["tried"]


def test_the_log_of_a_running_activation_can_be_read(project, fleet):
    project.workflow("steps: {slow: {run: echo so far >&2; await_note seen}}")
    run, _ = fleet.start(workers=1)
    wait_until(lambda: "so far" in project.levada("logs", "slow", code=None).stdout, "it shows")
    project.note("seen")
    run.wait()


def test_variables_and_secrets_are_the_users_and_secrets_are_not_recorded(project, fleet):
    project.workflow("""
        steps:
          use:
            secrets: [KEY]
            run: printf '%s %s' "$COLOUR" "${#KEY}"; echo "$KEY" >&2
    """)
    run = project.start(*LISTEN, env={"COLOUR": "red", "KEY": "open-sesame"})
    worker = fleet.worker(env={"COLOUR": "blue"})
    run.wait(), worker.wait()
    assert project.cat("use") == "red 11"
    kept = [path for path in project.root.parent.rglob("*") if path.is_file()]
    assert [path for path in kept if b"open-sesame" in path.read_bytes()] == []


def test_a_worker_that_joins_after_an_edit_runs_the_code_of_the_runs_start(project, fleet):
    project.write("f.py", "def word(): return 'before'")
    project.workflow("steps: {word: {python: 'f.py:word'}}")
    run, _ = fleet.start()
    wait_until(fleet.status, "the run has begun")
    project.edit("f.py", "before", "after")
    fleet.worker(shared=True)
    run.wait()
    assert project.cat("word") == "before"


def test_a_result_of_another_version_of_a_program_is_reused_only_with_that_version(project, fleet):
    def path_with(version):
        folder = project.outside / version
        project.write(folder / "tool", f"#!/bin/sh\nprintf {version}\n", executable=True)
        return {"PATH": f"{folder}:{project.env['PATH']}"}

    def run_on(version):
        run = project.start(*LISTEN, env=path_with("login"))
        fleet.worker(env=path_with(version))
        return run.wait().executed, project.cat("use")

    project.workflow("steps: {use: {run: tool}}")
    assert run_on("one") == ({"use": 1}, "one")
    assert run_on("one") == ({}, "one")
    assert run_on("two") == ({"use": 1}, "two")
    assert project.run(env=path_with("login")).executed == {"use": 1}


def test_steps_keep_to_their_site_and_get_their_resources(project, fleet):
    project.workflow("""
        inputs: {ns: {values: [1, 2, 3, 4]}}
        steps:
          near: {each: {n: ns}, site: clinic, run: note near $(printenv USER)}
          big: {each: {n: ns}, gpus: 1, cpus: 2, run: note big $cpus $CUDA_VISIBLE_DEVICES}
    """)
    run, _ = fleet.start(workers=1)
    fleet.worker("--site", "clinic")
    fleet.worker(jobs=2, env={"CUDA_VISIBLE_DEVICES": "5"})
    run.wait()
    assert set(project.ledger()) == {"near w2", "big 2 5"}


CHAIN = """
    keep: <keep>
    inputs: {ns: {values: <values>}}
    steps:
      make: {each: {n: ns}, run: await_note go; head -c 2M /dev/urandom; sleep 0.0$((n % 4))}
      first: {each: {x: make}, run: cat "$x"; echo 1}
      second: {each: {x: first}, run: cat "$x"; echo 2}
      size: {each: {x: second}, run: wc -c < "$x"}
    outputs: {sizes.csv: size}
"""


@pytest.mark.parametrize("keep", ["all", "needed"])
def test_a_chain_of_large_documents_stays_on_its_workers(project, fleet, keep):
    project.workflow(CHAIN, keep=keep, values=list(range(60)))
    run, workers = fleet.start(workers=3)
    fleet.await_workers(3)
    project.note("go")
    run.wait()
    made = 60 * 3 * 2 * MIB
    assert moved(workers, "from_workers", "from_coordinator") < 0.05 * made
    assert moved(workers, "to_coordinator") // (360 * MIB) == (keep == "all")
    assert project.results()["sizes.csv"].count(str(2 * MIB + 4)) == 60


def test_a_large_document_goes_from_worker_to_worker_and_once_to_each(project, fleet):
    project.workflow("""
        keep: needed
        inputs: {ns: {values: [1, 2, 3, 4, 5, 6, 7, 8]}}
        steps:
          reference: {site: here, run: head -c 3M /dev/urandom}
          use: {each: {n: ns}, with: {ref: reference}, site: there, run: wc -c < "$ref"; echo $n}
    """)
    run, _ = fleet.start()
    maker, user = fleet.worker("--site", "here"), fleet.worker("--site", "there", jobs=4)
    assert run.wait().executed["use"] == 8
    assert moved([user], "from_workers") == 3 * MIB
    assert moved([maker, user], "to_coordinator", "from_coordinator") < 10_000


def test_with_shared_files_large_documents_do_not_pass_the_coordinator(project, fleet):
    project.write("in.bin", bytes(2 * MIB))
    project.workflow("inputs: {x: in.bin}\nsteps: {more: {each: {x: x}, run: cat $x $x}}")
    run, workers = fleet.start(workers=1, shared=True)
    run.wait()
    assert moved(workers, "to_shared_store") == 4 * MIB
    assert moved(workers, "to_coordinator", "from_coordinator") < 10_000
    assert project.levada("cat", "more").data == bytes(4 * MIB) + b"\n"


@pytest.fixture
def listening(project):
    project.workflow("steps: {hi: {run: echo hi}}")
    project.start(*LISTEN)
    wait_until((project.home / "join").exists, "the join file is there")
    return project.home / "join"


def test_the_join_file_is_private_and_names_only_loopback(listening):
    assert listening.stat().st_mode & 0o077 == 0
    assert listening.with_name("credentials").stat().st_mode & 0o077 == 0
    (address,) = json.loads(listening.read_text())["addresses"]
    assert address.startswith("127.0.0.1:")


def test_a_wrong_token_is_refused(project, listening):
    join = project.write("bad", rewrite(listening, token="0" * 64))
    project.levada("worker", "--join", join, code=2).says("token is wrong")


def test_a_file_that_is_no_join_file_is_refused(project, listening):
    project.levada("worker", "--join", "levada.yaml", code=2).says("not a join file")


def test_a_worker_gives_up_on_a_join_file_that_never_shows(project):
    project.levada("worker", "--join", "late", "--patience", "500ms", code=1).says("late")


def test_a_worker_does_not_trust_another_certificate(project, listening):
    other = project.outside / "other"
    project.start(*LISTEN, "--home", other)
    wait_until((other / "join").exists, "the other join file is there")
    addresses = json.loads((other / "join").read_text())["addresses"]
    join = project.write("mixed", rewrite(listening, addresses=addresses))
    project.levada("worker", "--join", join, "--patience", "1s", code=1).says("certificate")


def test_another_version_is_refused_clearly(listening):
    join = json.loads(listening.read_text())
    host, port = join["addresses"][0].split(":")
    context = ssl.create_default_context(cadata=join["certificate"])
    context.verify_flags = ssl.VERIFY_DEFAULT
    greeting = json.dumps({"token": join["token"], "version": "0.0.1", "purpose": "Lobby"}).encode()
    plain = socket.create_connection((host, int(port)), timeout=10)
    with context.wrap_socket(plain, server_hostname="levada") as link:
        link.sendall(struct.pack("<I", len(greeting)) + greeting)
        refusal = json.loads(link.recv(4096)[4:])
    assert "you have 0.0.1" in refusal


@pytest.mark.parametrize(
    ("look", "listed"), [("os.path.exists('.cfg')", ".cfg"), ("len(os.listdir('many'))", "many")]
)
def test_a_step_that_looks_for_what_was_not_sent_fails_until_it_is_listed(
    project, fleet, look, listed
):
    project.files({".cfg": "1", **{f"many/{n}": "" for n in range(1100)}})
    project.write("f.py", f"import os\ndef look(): return {look}")
    project.workflow("steps: {look: {python: 'f.py:look'}}")
    fleet.start(workers=1)[0].wait(code=1).says(listed, "`files:`")
    project.edit("levada.yaml", "python:", f"files: [{listed}], python:")
    fleet.start(workers=1)[0].wait()
    assert project.cat("look").strip() in ("true", "1100")


def test_a_file_that_only_workers_have_counts_for_reuse(project, fleet):
    reference = project.write(project.outside / "nodes/reference", "one")
    project.workflow(f"steps: {{use: {{run: cat {reference}}}}}")

    def run():
        running = project.start(*LISTEN, wrapper=hiding(reference.parent))
        fleet.worker()
        return running.wait().executed, project.cat("use")

    assert [run(), run()] == [({"use": 1}, "one"), ({}, "one")]
    reference.write_text("two")
    assert run() == ({"use": 1}, "two")


def test_a_mistake_in_the_settings_does_not_show_a_password(project):
    project.workflow("steps: {hi: {run: echo hi}}")
    project.write("levada.toml", '[server]\njornal = "postgresql://me:sesame@db/x"')
    assert "sesame" not in project.run(code=2).says("line 2", "jornal").stderr
