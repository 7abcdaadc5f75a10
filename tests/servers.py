"""Servers with homes of their own, alone on SQLite or several on PostgreSQL."""

from urllib.parse import urlsplit

import pytest

from harness import wait_until
from postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


class Servers:
    def __init__(self, project, fleet, journal):
        self.project, self.fleet, self.running = project, fleet, {}
        self.token = None
        store = project.outside / "store"
        self.shared = ["--journal", journal, "--store", store] if journal else []

    def join(self, name):
        return self.project.outside / name / "join"

    def start(self, name, *options, **where):
        self.join(name).unlink(missing_ok=True)
        words = ["serve", "--name", name, "--home", self.join(name).parent, *self.shared, *options]
        words += [] if "-j" in options else ["-j", "0"]
        self.running[name] = self.project.spawn(*words, cwd=self.project.outside, **where)
        wait_until(self.join(name).exists, f"{name} is up")

    def ask(self, name, *words, **options):
        return self.project.levada(*words, "--server", self.join(name), **options)

    def call(self, name, *words, **options):
        """Asks over HTTP, which answers and events need."""
        self.token = self.token or self.ask(name, "tokens", "add").stdout.strip()
        link = urlsplit(self.ask(name, "users", "link").stdout.strip())
        url, env = f"{link.scheme}://{link.netloc}", {"LEVADA_TOKEN": self.token}
        return self.project.levada(*words, "--server", url, env=env, **options)

    def submit(self, name, *options):
        return self.ask(name, "submit", "--json", *options).json["run"]

    def status(self, name, run=1):
        return self.fleet.status("--server", self.join(name), "--run", run)

    def await_status(self, name, run=1, **fields):
        def has_them():
            return fields.items() <= self.status(name, run).items()

        wait_until(has_them, f"run {run} has {fields}")
        return self.status(name, run)

    def hold_with_a_standby(self):
        """Server `a` holds run 1, and has named server `b` in its join file."""
        self.start("a")
        self.submit("a")
        self.await_status("a", server="a")
        self.start("b")
        wait_until(lambda: self.join("a").read_text().count("127.0.0.1") == 2, "a knows of b")

    def worker(self, name, *options, **kind):
        return self.fleet.worker(*options, join=self.join(name), **kind)


@pytest.fixture
def alone(project, fleet):
    return Servers(project, fleet, None)


@pytest.fixture
def several(project, fleet, postgres):
    return Servers(project, fleet, postgres.new_database())


@pytest.fixture(params=["alone", "several"])
def servers(request):
    """Each kind of journal in turn."""
    return request.getfixturevalue(request.param)
