"""Makes the archive of a small project and its home, as the given binary writes them.

    python tests/homes/make.py target/debug/levada

Run it once for each new format. The archives of released formats must never be made again.
"""

import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

# The home records paths, so they must say nothing of the machine.
PROJECT = Path("/tmp/project")

# With only bash on PATH, these depend on no program of the machine.
WORKFLOW = """\
name: old
inputs:
  names: names/*.txt
params: {edition: 1}
steps:
  scrap:
    each: {name: names}
    run: printf 'scrap of %-200s\\n' "$(< $name)"
  card:
    each: {scrap: scrap}
    run: echo "filing $key" >&2; printf 'card of %s\\n' "$(< $scrap)"
  poster:
    run: printf '%1100000s\\n' poster
  passing:
    run: printf '%100s\\n' passing
    keep: needed
  label:
    each: {name: names}
    run: printf '%-40s\\n' "$(< $name), edition $edition"
  picky:
    each: {name: names}
    run: echo "looking at $key" >&2; [[ $key != bob ]]
    allow_failures: 1
outputs: {labels: label}
"""


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main(binary):
    def levada(*args):
        subprocess.run([binary, *args], cwd=PROJECT, env={"PATH": str(tools)}, check=True)

    PROJECT.mkdir()
    tools = PROJECT / "tools"
    try:
        tools.mkdir()
        (tools / "bash").symlink_to(shutil.which("bash"))
        (PROJECT / "names").mkdir()
        for name in ("ann", "bob"):
            (PROJECT / f"names/{name}.txt").write_text(name)
        (PROJECT / "levada.yaml").write_text(WORKFLOW)
        levada("run", "-p", "edition=0")
        levada("gc", "--step", "scrap")
        levada("run")
        shutil.rmtree(tools)
        with closing(sqlite3.connect(PROJECT / ".levada/journal.db")) as journal:
            [version] = journal.execute("PRAGMA user_version").fetchone()
        with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz"), "w:xz") as archive:
            for path in sorted(PROJECT.iterdir()):
                archive.add(path, path.name, filter=anonymous)
    finally:
        shutil.rmtree(PROJECT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
