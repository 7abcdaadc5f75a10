"""The examples that the repository ships."""

import shutil

from harness import REPOSITORY

MOSAIC_SHA256 = "b6fd59d6c7a0cbb91aa80102b4d3980a173a47da17ac0e4423e0b7056b8a7c2d"
MINUTES = 600


def copy_example(name, folder):
    left_by_runs = shutil.ignore_patterns(".levada", "results", "data", "__pycache__")
    shutil.copytree(REPOSITORY / "examples" / name, folder, ignore=left_by_runs, dirs_exist_ok=True)
