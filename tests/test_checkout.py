"""What a clone needs is in the repository."""

import subprocess

from harness import REPOSITORY


def test_no_source_file_is_ignored():
    sources = ["*.rs", "*.py", "*.sql", "*.sh", "*.yaml", ":!target", ":!.venv"]
    ignored = ["git", "ls-files", "--others", "--ignored", "--exclude-standard", "--", *sources]
    listed = subprocess.check_output(ignored, cwd=REPOSITORY, text=True).splitlines()
    assert [path for path in listed if "/.levada/" not in f"/{path}"] == []
