"""`container:` with real Podman and Apptainer, and with Docker's client on Podman's service."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from containers import ENDLESS, Containers
from harness import Project, wait_until
from testbed import ONE, only_child

BOX = "podman"
slow = pytest.mark.slow
RUNTIMES = ["podman", "apptainer", "docker"]
AWKWARD = "$(echo no) `x` \"a\", 'b' \\\nc=d"


@pytest.fixture(params=RUNTIMES)
def each(request, box, project):
    return Containers(box, project, request.param)


@pytest.fixture
def podman(box, project):
    return Containers(box, project, "podman")


@slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_command_sees_its_inputs_and_the_image(box, levada, tmp_path, runtime):
    # Podman's service, unlike Docker's, cannot take a comma or a quote from Docker's client.
    base = tmp_path / ("a b:c" if runtime == "docker" else 'a, b:"c"')
    base.mkdir()
    project = Project(levada, base)
    each = Containers(box, project, runtime)
    project.env |= {"TOKEN": "s3cr3t", "JAVA_HOME": "/host", "PASSED": AWKWARD, "DOCKER_X": "a b"}
    project.files({"a.txt": "input\n", "notes.md": "notes\n"})
    project.write("bin/shout", "#!/bin/sh\ntr a-z A-Z\n", executable=True)
    each.workflow("""
        inputs: {texts: '*.txt'}
        steps:
          look:
            each: {text: texts}
            container: <full>
            files: [notes.md]
            secrets: [TOKEN]
            env: [DOCKER_X]
            check: grep -q INPUT && test "$(greet)" = "from the image" -a -s "$out"
            out: made.txt
            run: |
              { shout < "$text"; cat notes.md; greet; echo "$FLAVOUR ${JAVA_HOME-none} ${#TOKEN}"
                echo more >> "$text" || echo refused
                [[ -n $DOCKER_X ]] && printf '%s|%s' "$DOCKER_X" "$PASSED"; } > made.txt
        outputs: {look: look}
    """)
    each.run()
    expected = f"INPUT\nnotes\nfrom the image\nplain none 6\nrefused\na b|{AWKWARD}"
    assert list(project.results().values()) == [expected]

    project.write(base / "tools/greet", "#!/bin/sh\necho from the host\n", executable=True)
    assert each.run().executed == {}

    folder = Path(each.levada("reproduce", "look", "--no-run").stdout.strip())
    assert "s3cr3t" not in (folder / "run.sh").read_text()
    each.call(folder / "run.sh")
    assert (folder / "work/made.txt").read_text() == expected


@slow
def test_outputs_belong_to_the_user_where_the_daemon_is_root(box, levada):
    user, base = 54321, box.folder / "user"
    base.mkdir()
    project = Project(shutil.copy(levada, base), base)
    docker = Containers(box, project, "docker")
    docker.workflow(ONE, step="{container: '<small>', run: 'touch made ~/x; stat -c %u:%g made'}")
    for path in (project.root, project.outside, box.folder / "docker.sock"):
        os.chown(path, user, user)
    project.env["HOME"] = str(project.outside)
    docker.where["wrapper"] += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    docker.run()
    assert project.results() == {"only.txt": f"{user}:{user}\n"}


@slow
def test_a_process_substitution_is_awaited(each):
    each.workflow(ONE, step="{container: '<full>', run: 'echo a > >(sleep 0.5; cat > o)', out: o}")
    each.run()
    assert each.project.cat("only") == "a\n"


@slow
def test_an_image_without_bash_or_python(podman):
    podman.workflow(ONE, step="{container: '<small>', run: '(exit 7) | cat'}")
    podman.run(code=1).says("exit status 7")
    podman.workflow(ONE, step="{container: '<dash>', run: 'echo 1'}")
    podman.run(code=1).says("the image has no bash")
    podman.project.write("f.py", "def f():\n    return 1\n")
    podman.workflow(ONE, step="{container: '<small>', python: 'f.py:f'}")
    podman.run(code=2).says("the image has no `python3`")


@slow
def test_a_python_filter_lives_in_one_container(each):
    project = each.project
    project.files({"factor.txt": "2", "big.bin": bytes(20 << 20)})
    project.write(
        "f.py",
        """
        import os, subprocess
        from pathlib import Path
        CALLS = []

        def scale(n: int, big: bytes):
            print("working on", n)
            CALLS.append(n)
            greeting = subprocess.check_output(["greet"], text=True).strip()
            assert greeting in Path("/opt/tools/greet").read_text()
            factor = int(Path("factor.txt").read_text())
            return f"{n * factor} {len(CALLS)} {len(big)} {os.environ['FLAVOUR']}"
        """,
    )
    each.workflow("""
        inputs: {n: {values: [1, 2, 3]}, big: big.bin}
        steps:
          scale: {each: {n: n}, with: {big: big}, container: '<full>', python: 'f.py:scale'}
        outputs: {scale: scale}
    """)
    each.run("-j", 1)
    assert list(project.results().values()) == [f"{2 * n} {n} {20 << 20} plain" for n in (1, 2, 3)]
    assert project.levada("logs", "scale", "2").stdout.split("working on")[1:] == [" 2\n"]
    assert each.run().executed == {}
    project.write("factor.txt", "5")
    assert each.run("-j", 1).executed == {"scale": 3}
    each.levada("reproduce", "scale", "3").says("\n15 1 ")
    each.assert_none_is_left()


@slow
def test_a_filter_program_of_the_project_or_of_the_image(podman):
    source = Path(__file__).parents[1].joinpath("docs/filters.md").read_text()
    program = source.split("This is a whole filter")[1].split("```")[1].partition("\n")[2]
    podman.project.write("upper.py", f"#!/bin/python3\n{program}", executable=True)
    podman.project.write("a.txt", "small")
    podman.workflow("""
        container: <full>
        inputs: {texts: '*.txt'}
        steps:
          own: {each: {text: texts}, filter: ./upper.py}
          images: {each: {text: texts}, filter: python3 upper.py}
        outputs: {own: own, images: images}
    """)
    podman.run()
    assert list(podman.project.results().values()) == ["SMALL", "SMALL"]
    podman.levada("reproduce", "own").says("outputs/1.txt")


@slow
def test_no_container_outlives_its_step(each):
    each.project.env["TOKEN"] = "s3cr3t"
    step = f"{{container: '<small>', secrets: [TOKEN], run: '{ENDLESS}; true', timeout: <limit>}}"
    each.workflow(ONE, step=step, limit="2s")
    each.run(code=1).says("timeout")
    each.assert_none_is_left()

    each.workflow(ONE, step=step, limit="1h")
    for number in (signal.SIGTERM, signal.SIGKILL):
        running = each.project.start(**each.where)
        wait_until(lambda: ENDLESS in each.command_lines(), "the command runs")
        assert not [line for line in each.command_lines() if "s3cr3t" in line]
        os.kill(only_child(running.process.pid), number)
        running.wait(code=None)
        each.assert_none_is_left()


@slow
def test_an_image_is_pulled_once_and_only_to_run(each):
    image = f"localhost:5000/{each.runtime}:1"
    each.workflow(ONE, step=f"{{container: 'docker://{image}', run: 'echo $FLAVOUR'}}")
    for look in (["check"], ["run", "--dry-run"]):
        assert "pulling" not in each.levada(*look).stderr
    each.run().says("pulling")
    assert each.project.results() == {"only.txt": "pulled\n"}
    each.project.edit("levada.yaml", "docker://", "")
    again = each.run()
    assert again.executed == {} and "pulling" not in again.stderr

    each.workflow(ONE, step="{container: 'localhost:5000/absent:1', run: 'true'}")
    each.run(code=2).says("cannot get the image localhost:5000/absent:1")


@slow
def test_another_image_under_the_same_name_runs_the_step_again(podman):
    project = podman.project
    project.env["LEVADA_CONTAINER_RUNTIME"] = ""
    project.env["DOCKER_HOST"] = f"unix://{project.outside}/no-daemon"
    project.write("inner/levada.yaml", "steps: {file: {run: 'ls /bin | wc -l'}}")
    project.workflow("""
        steps:
          tag: {container: localhost/moving, run: 'ls /bin | wc -l'}
          inner: {container: moving.sif, workflow: inner/levada.yaml}
    """)
    for image, count in (("small", 3), ("small", 0), ("full", 3)):
        podman.call("podman", "tag", f"localhost/{image}", "localhost/moving")
        shutil.copy(podman.box.folder / f"{image}.sif", project.root / "moving.sif")
        assert len(podman.run().executed) == count


@slow
def test_a_coordinator_needs_no_runtime(podman):
    project = podman.project
    podman.workflow(ONE, step="{container: '<small>', run: greet}")
    for executed in ({"only": 1}, {}):
        listen = ["--listen", "127.0.0.1", "-j", "0"]
        run = project.start(*listen, env={"PATH": "/nowhere"}, wrapper=without_path(podman))
        join = project.home / "join"
        wait_until(join.exists, "the join file is there")
        project.spawn("worker", "--join", join, "--home", project.outside / "w", **podman.where)
        assert run.wait().executed == executed
    assert project.results() == {"only.txt": "from the image\n"}


def without_path(containers):
    return [shutil.which(word) or word for word in map(str, containers.where["wrapper"])]


def test_a_machine_without_a_runtime_says_so(project):
    project.workflow(ONE, step="{container: 'debian:12', run: 'true'}")
    project.env["PATH"] = str(project.outside)
    project.levada("check").says("warning", "nothing to run the container with")
    project.run(code=2).says("`podman` is not on PATH", "`apptainer` is not on PATH")
    project.run(code=2, env={"LEVADA_CONTAINER_RUNTIME": "lxc"}).says("it takes one of")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("container: --privileged", "expected an image"),
        ("container: a, pip: [b]", "`pip` cannot add to a `container`"),
        ("container: a, conda: [b]", "both `container` and `conda`"),
    ],
)
def test_mistakes(project, settings, complaint):
    project.workflow(ONE, step=f"{{{settings}, run: 'true'}}")
    project.levada("check", code=2).says(complaint)


@slow
def test_commands_and_filters_go_on_from_their_checkpoints(each):
    each.project.write(
        "f.py",
        """
        import time

        class Sum:
            total, is_resumed = 0, False

            def __setstate__(self, state):
                vars(self).update(state, is_resumed=True)

            def __call__(self, n: int):
                time.sleep(0.002)
                if n == 3 and not self.is_resumed:
                    raise OSError("try again")
                self.total += n

            def finish(self):
                return self.total
        """,
    )
    each.workflow("""
        container: <full>
        inputs: {n: {values: [1, 2, 3]}}
        steps:
          sum: {each: {n: n}, python: 'f.py:Sum', checkpoint: 1ms, retries: 1}
          wait:
            with: {sum: sum}
            checkpoint: 1h
            run: |
              [ -e "$checkpoint/state" ] && exec cat "$checkpoint/state"
              trap 'echo asked > "$checkpoint/state"; : > "$checkpoint.saved"' USR1
              echo ready >&2
              while :; do sleep 0.05; done
    """)
    run = each.project.start(**each.where)
    wait_until(lambda: "ready" in each.project.levada("logs", "wait", code=None).stdout, "it runs")
    os.kill(only_child(run.process.pid), signal.SIGINT)
    run.wait(code=None)
    each.run()
    assert (each.project.cat("sum"), each.project.cat("wait")) == ("6", "asked\n")
