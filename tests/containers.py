"""Levada in the test bed's box of container runtimes."""

import subprocess

from harness import wait_until
from testbed import PATH

ENDLESS = "sleep 86399"


class Containers:
    """Runs Levada inside the box, with one of the runtimes."""

    def __init__(self, box, project, runtime):
        self.box, self.project, self.runtime = box, project, runtime
        self.enter = ["nsenter", "--all", f"--target={box.init}"]
        self.where = {"wrapper": [*self.enter, "env", "--chdir", project.root]}
        project.env |= box.env | {
            "PATH": f"{project.env['PATH']}:{PATH}",
            "TMPDIR": str(project.outside),
            "LEVADA_CONTAINER_RUNTIME": runtime,
            "CONTAINERS_STORAGE_CONF": str(box.folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(box.folder / "registries.conf"),
            "APPTAINER_CACHEDIR": str(box.folder / "apptainer"),
            "APPTAINER_NO_HTTPS": "true",
            "DOCKER_HOST": f"unix://{box.folder}/docker.sock",
            "DOCKER_API_VERSION": "1.41",
        }

    def image(self, name):
        return (
            self.box.folder / f"{name}.sif" if self.runtime == "apptainer" else f"localhost/{name}"
        )

    def workflow(self, text, **holes):
        images = {name: self.image(name) for name in ("small", "full", "dash")}
        self.project.workflow(text, **holes, **images)

    def levada(self, *args, **options):
        return self.project.levada(*args, **self.where, **options)

    def run(self, *args, **options):
        return self.project.run(*args, **self.where, **options)

    def call(self, *command):
        return subprocess.check_output([*self.enter, *command], env=self.project.env, text=True)

    def command_lines(self):
        return self.call("ps", "-eww", "-o", "args").splitlines()

    def assert_none_is_left(self):
        wait_until(lambda: ENDLESS not in self.command_lines(), "the command has ended")
        wait_until(lambda: "squashfuse" not in str(self.command_lines()), "it is unmounted")
        wait_until(lambda: not self.call("podman", "ps", "--all", "--quiet"), "it is removed")
