"""A real PostgreSQL server of the tests' own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class Postgres:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not found:
            pytest.skip("needs Debian's `postgresql` package")
        self.programs, self.folder = found[-1].parent, Path(tempfile.mkdtemp())
        # It refuses to run as root.
        self.as_owner = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        if self.as_owner:
            shutil.chown(self.folder, "postgres")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.databases = 0
        self.call("initdb", "-D", "data", "-A", "trust", "-U", "postgres", "--no-sync")
        self.start()

    def call(self, program, *words):
        command = [*self.as_owner, self.programs / program, *map(str, words)]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1"
        self.call("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def crash(self):
        self.call("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def new_database(self):
        self.databases += 1
        name = f"journal{self.databases}"
        self.call("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)
