"""`levada run --on kubernetes`, on a real Kubernetes with one node."""

import json
import signal

import pytest

from following import grow_and_shrink
from harness import wait_until
from testbed import DOUBLES, ONE, UNTIL_GO, Cluster, doubles, said

BOX = "kubernetes"
pytestmark = pytest.mark.slow


class Kubernetes(Cluster):
    def __init__(self, box, project):
        super().__init__(box, project, "kubernetes", ["kubectl"])
        project.env["KUBECACHEDIR"] = str(box.folder / "cache")
        self.profile()

    def profile(self, setup=(), **keys):
        """The pods see the ledger and its tools, but not the project."""
        folders = {name: self.project.root.with_name(name) for name in ("outside", "tools")}
        usual = {
            "image": "localhost/levada:test",
            "image_pull_policy": "Never",
            "cpus": 1,
            "memory": "300M",
            "max_workers": 2,
            "volumes": [{"name": name, "hostPath": {"path": it}} for name, it in folders.items()],
            "mounts": [{"name": name, "mountPath": it} for name, it in folders.items()],
            "setup": [f"export PATH=$PATH:{folders['tools']}", *setup],
        }
        super().profile(**usual | keys)

    def get(self, kinds):
        listed = self.call("kubectl", "get", kinds, "-A", "-l", "levada-home", "-o", "json")
        return json.loads(listed)["items"]

    def assert_nothing_is_left(self):
        wait_until(lambda: not self.get("jobs,pods,secrets"), "jobs, pods and secrets are gone")

    def start_held(self, count):
        self.project.workflow(DOUBLES, pause=UNTIL_GO, values=list(range(count)))
        running = self.start()
        wait_until(lambda: len(self.project.ledger()) == count, "all have started")
        return running


@pytest.fixture
def kubernetes(box, project):
    kubernetes = Kubernetes(box, project)
    yield kubernetes
    kubernetes.call("kubectl", "delete", "jobs", "--all", "--all-namespaces")
    kubernetes.assert_nothing_is_left()


def test_a_workflow_runs_from_an_image_alone_and_a_rerun_executes_nothing(kubernetes, project):
    Cluster.profile(kubernetes, image="localhost/levada:test")
    project.files({"in/a.txt": "one\n", "in/b.txt": "two\n" * 500_000})
    project.write("bin/shout", "#!/bin/sh\ntr a-z A-Z\n", executable=True)
    project.workflow("""
        inputs: {texts: in/*.txt}
        steps:
          loud: {each: {x: texts}, run: 'shout < "$x"'}
          count: {all: {xs: loud}, run: 'cat "$xs"/* | uniq -c; hostname; ls /var/run/secrets || :'}
    """)
    kubernetes.run()
    *counts, host = project.cat("count").split()
    assert counts == ["1", "ONE", "500000", "TWO"]
    assert host.startswith("levada-")
    kubernetes.assert_nothing_is_left()

    assert kubernetes.run().executed == {}
    kubernetes.assert_nothing_is_left()


def test_the_documented_rights_are_enough(kubernetes, project):
    kubectl = ["kubectl", "--namespace=lab"]
    kubernetes.call(*kubectl, "create", "namespace", "lab")
    kubernetes.call(*kubectl, "create", "serviceaccount", "user")
    for resource, verbs in {
        "jobs": "create,list,delete",
        "pods": "list",
        "secrets": "create",
    }.items():
        kubernetes.call(
            *kubectl, "create", "role", resource, "--verb", verbs, "--resource", resource
        )
        binding = ["--role", resource, "--serviceaccount=lab:user"]
        kubernetes.call(*kubectl, "create", "rolebinding", resource, *binding)
    token = kubernetes.call(*kubectl, "create", "token", "user").strip()
    kubernetes.call("kubectl", "config", "set-credentials", "user", f"--token={token}")
    kubernetes.call("kubectl", "config", "set-context", "user", "--cluster=testbed", "--user=user")

    unprivileged = {"runAsUser": 1000, "runAsNonRoot": True}
    keys = {"context": "user", "namespace": "lab", "security_context": unprivileged}
    Cluster.profile(kubernetes, image="localhost/levada:test", cpus=1, memory="300M", **keys)
    project.workflow(ONE, step="{run: id -u}")
    kubernetes.run()
    assert project.lines("only") == ["1000"]
    kubernetes.assert_nothing_is_left()


@pytest.mark.parametrize("fate", ["deleted", "evicted"])
def test_a_pod_that_is_lost_in_mid_run_changes_no_result(kubernetes, project, fate):
    kubernetes.profile(max_workers=1)
    running = kubernetes.start_held(1)
    name = kubernetes.get("pods")[0]["metadata"]["name"]
    if fate == "deleted":
        kubernetes.call("kubectl", "delete", "pod", name, "--wait=false")
    else:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/default/pods/{name}/eviction"
        kubernetes.call("kubectl", "create", "--raw", path, "-f-", stdin=json.dumps(eviction))
    project.await_note("started 0", 2)
    assert f"was {fate}" in said(running)
    project.note("go")
    running.wait()
    assert project.results("double") == doubles(1)
    kubernetes.assert_nothing_is_left()


def test_ctrl_c_leaves_nothing_and_only_the_secret_had_the_token(kubernetes):
    running = kubernetes.start_held(1)
    assert len(kubernetes.get("secrets")) == 1
    assert kubernetes.token() not in f"{kubernetes.get('jobs,pods')}{kubernetes.calls()}"
    running.signal(signal.SIGINT)
    running.wait(130)
    kubernetes.assert_nothing_is_left()


def test_the_jobs_of_a_killed_coordinator_are_adopted_with_their_work(kubernetes, project):
    killed = kubernetes.start_held(1)
    killed.signal(signal.SIGKILL)
    killed.wait(-9)
    running = kubernetes.start()
    wait_until(lambda: "took over" in said(running), "the job is adopted")
    project.note("go")
    running.wait()
    assert project.ledger() == ["started 0", "go"]
    assert project.results("double") == doubles(1)
    kubernetes.assert_nothing_is_left()


def test_a_request_that_times_out_after_it_was_accepted_gives_one_job(kubernetes, project):
    kubernetes.intercept(
        "kubectl",
        """
        [ "$1 $2" != "create --output=json" ] || [ "$(noted cut)" = 1 ] && exec "$real" "$@"
        note cut
        "$real" "$@" >/dev/null
        echo "Unable to connect to the server: i/o timeout" >&2
        exit 1
        """,
    )
    project.workflow(DOUBLES, pause=UNTIL_GO, values=[0])
    running = kubernetes.start()
    project.await_note("started 0")
    assert len(kubernetes.get("jobs")) == 1
    project.note("go")
    running.wait().says("i/o timeout")
    kubernetes.assert_nothing_is_left()


def test_the_memory_limit_is_named_and_a_failed_run_leaves_nothing(kubernetes, project):
    kubernetes.profile(memory="100M")
    project.workflow(ONE, step="{run: 'x=$(yes | head -c 1000000000)'}")
    kubernetes.run(code=1).says("Kubernetes job", "memory limit of 100 MiB")
    kubernetes.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"image": "localhost/absent:1"}, ["ErrImageNeverPull", "localhost/absent:1"]),
        (
            {"setup": ["echo '$(HOME) $$ is not ready'", "exit 7"]},
            ["status 7", "$(HOME) $$ is not"],
        ),
        ({"service_account": "nobody"}, ["FailedCreate", '"nobody" not found']),
        ({"namespace": "nowhere"}, ['namespaces "nowhere" not found']),
        ({"context": "nowhere"}, ["context", "nowhere"]),
        ({"image_pull_policy": "Rarely"}, ['Unsupported value: "Rarely"']),
    ],
)
def test_workers_that_cannot_start_end_the_run_with_the_cause(kubernetes, project, profile, words):
    kubernetes.profile(**profile)
    project.workflow(ONE, step="{run: date}")
    assert kubernetes.run(code=None).says(*words).code != 0
    kubernetes.assert_nothing_is_left()


def test_a_run_grows_and_shrinks_by_its_plan(kubernetes):
    def live():
        return [pod for pod in kubernetes.get("pods") if pod["status"]["phase"] == "Running"]

    kubernetes.profile(max_workers=3)
    grow_and_shrink(kubernetes, live)
