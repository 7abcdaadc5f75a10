"""A real Slurm or Kubernetes cluster, kept alive in its `box` while tests use it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PATH = f"{os.environ['PATH']}:/usr/sbin:{Path.home()}/.cache/levada-testbed/bin"
PROGRAMS = {
    "podman": ["podman", "crun", "apptainer", "docker", "busybox"],
    "slurm": ["slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd"],
    "kubernetes": ["kube-apiserver", "kubelet", "kubectl", "etcd", "containerd", "runc", "busybox"],
}
SETTINGS = {
    "podman": ("CONTAINERS_CONF", "containers.conf"),
    "slurm": ("SLURM_CONF", "slurm.conf"),
    "kubernetes": ("KUBECONFIG", "kubeconfig"),
}

ONE = """
    steps:
      only: <step>
    outputs: {only: only}
"""
DOUBLES = """
    inputs: {numbers: {values: <values>}}
    steps:
      pass: {each: {n: numbers}, run: 'note started $key; <pause>; echo $key'}
      double: {each: {n: pass}, run: 'echo $((2 * $(cat "$n")))'}
    outputs: {double: double}
"""
UNTIL_GO = "until [ $(noted go) = 1 ]; do sleep 0.2; done"


def doubles(count):
    return {f"{number}.txt": f"{2 * number}\n" for number in range(count)}


def said(running):
    """What a command in the background has written to standard error so far."""
    return os.pread(running.outputs[1].fileno(), 1 << 20, 0).decode()


def only_child(pid):
    listed = subprocess.check_output(["pgrep", "--parent", str(pid)], text=True)
    return int(listed)


class Box:
    """Levada itself enters only the cluster's network, as on a login node."""

    def __init__(self, system, levada):
        if os.geteuid() or not Path("/sys/fs/cgroup/memory/tasks").exists():
            pytest.skip("needs root and cgroup v1")
        if missing := [name for name in PROGRAMS[system] if not shutil.which(name, path=PATH)]:
            pytest.skip(f"needs {', '.join(missing)}, which scripts/test installs")
        # The box ends with its standard input, and so with this process at the latest.
        self.process = subprocess.Popen(
            [Path(__file__).with_name("box"), system, "sh", "-c", "pwd && exec cat"],
            env={**os.environ, "LEVADA_BIN": str(levada)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        folder = self.process.stdout.readline().strip()
        assert folder, f"{system} did not start"
        self.folder = Path(folder)
        self.init = only_child(only_child(self.process.pid))
        self.wrapper = ["nsenter", f"--net=/proc/{self.init}/ns/net"]
        variable, file = SETTINGS[system]
        # What a killed worker leaves in its temporary folder goes with the box.
        self.env = {variable: str(self.folder / file), "TMPDIR": folder}

    def call(self, *command, inside=False, stdin=None):
        """Runs a command beside Levada, or else with the nodes' view of files and processes."""
        enter = ["nsenter", "--all", f"--target={self.init}"] if inside else self.wrapper
        env = {**os.environ, **self.env, "PATH": PATH, "HOME": str(self.folder)}
        return subprocess.check_output(
            [*enter, *map(str, command)], env=env, input=stdin, text=True
        )

    def close(self):
        self.process.communicate()
        assert not self.folder.exists()
        assert list(Path("/sys/fs/cgroup/memory").rglob(self.folder.name)) == []


@pytest.fixture(scope="module")
def box(request, levada):
    """Of the system that the test's module names as `BOX`."""
    box = Box(request.module.BOX, levada)
    yield box
    box.close()


class Cluster:
    """A project's use of a box. Calls of the system's own commands are written down."""

    def __init__(self, box, project, system, commands):
        self.box, self.project, self.system = box, project, system
        self.call = box.call
        self.tools = project.outside / "commands"
        (project.outside / "calls").touch()
        for command in commands:
            self.intercept(command, 'exec "$real" "$@"')
        self.where = {"wrapper": box.wrapper}
        project.env |= box.env | {"PATH": f"{self.tools}:{project.env['PATH']}"}

    def intercept(self, command, body):
        """Puts a script on PATH in place of a command, which it finds in `$real`."""
        start = f"#!/bin/bash\nreal={shutil.which(command, path=PATH)}\n"
        start += f"printf '%s\\n' \"{command} $*\" >> '<outside>/calls'\n"
        self.project.write(self.tools / command, f"{start}{body}\n", executable=True)

    def calls(self, start=""):
        calls = (self.project.outside / "calls").read_text().splitlines()
        return [call for call in calls if call.startswith(start)]

    def profile(self, **keys):
        lines = [f"{key} = {toml(value)}\n" for key, value in keys.items()]
        self.project.write("levada.toml", f"[profiles.{self.system}]\n{''.join(lines)}")

    def run(self, *args, timeout=180, **options):
        return self.project.run(
            "--on", self.system, *args, timeout=timeout, **self.where, **options
        )

    def start(self, *args):
        return self.project.start("--on", self.system, *args, **self.where)

    def token(self):
        return json.loads((self.project.home / "join").read_text())["token"]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(str(value) if isinstance(value, Path) else value)
