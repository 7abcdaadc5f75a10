"""Workers started by hand, with or without the coordinator's files."""

import json
import os
import signal

import pytest

from harness import wait_until

LISTEN = ["--listen", "127.0.0.1", "-j", "0"]
MIB = 1 << 20


def hiding(*folders):
    """A `wrapper` in which these folders are empty, as on another machine."""
    if os.geteuid() != 0:
        pytest.skip("hiding a folder needs root")
    script = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *map(str, folders), "--"]


class Fleet:
    def __init__(self, project):
        self.project = project
        self.count = 0

    def worker(self, *options, join=None, shared=False, wrapper=(), env=None, jobs=1):
        """Steps can tell which worker they are on by `$USER`: w1, w2 and so on."""
        project, join = self.project, join or self.project.home / "join"
        self.count += 1
        name = f"w{self.count}"
        if not shared:
            wait_until(join.exists, "the join file is there")
            join = project.write(project.outside / f"{name}.join", join.read_bytes())
            wrapper = [*wrapper, *hiding(project.root)]
        home = project.outside / name
        words = ["worker", "--json", "--join", join, "--home", home, "-j", jobs, *options]
        env = {"USER": name, **(env or {})}
        return project.spawn(*words, cwd=project.outside, wrapper=wrapper, env=env)

    def start(self, *options, workers=0, **kind):
        run = self.project.start(*LISTEN, *options)
        return run, [self.worker(**kind) for _ in range(workers)]

    def status(self, *options):
        outcome = self.project.levada("status", "--json", *options, code=None)
        return outcome.json if outcome.code == 0 else {}

    def await_workers(self, count, *options):
        wait_until(lambda: len(self.status(*options).get("workers", [])) == count, "all joined")

    def await_executed(self, step, count, *options):
        def executed():
            return self.status(*options).get("steps", {}).get(step, {}).get("executed", 0)

        wait_until(lambda: executed() >= count, f"{count} of {step} are in the journal")


def kill(running):
    running.signal(signal.SIGKILL)
    running.wait(code=None)


def moved(workers, *kinds):
    """The bytes that these workers moved, once they have ended."""
    counts = [worker.wait().json["bytes"] for worker in workers]
    return sum(count[kind] for count in counts for kind in kinds)


def rewrite(join, **fields):
    return json.dumps({**json.loads(join.read_text()), **fields})
