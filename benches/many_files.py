"""What the file system itself takes to make, read and remove a folder of small files."""

import argparse
import subprocess
import tempfile
import time

PHASES = {
    "make": "mkdir in && seq {count} | split -l 1 -a 7 -d - in/",
    "read": "seq -f in/%07.0f 0 $(({count} - 1)) | xargs cat > /dev/null",
    "remove": "rm -r in",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=1_000_000)
    size = parser.parse_args().n
    for count in size // 10, size:
        with tempfile.TemporaryDirectory() as folder:
            for phase, script in PHASES.items():
                began = time.perf_counter()
                subprocess.run(["sh", "-ec", script.format(count=count)], cwd=folder, check=True)
                each = (time.perf_counter() - began) / count * 1e6
                print(f"{count:,} files: {phase} {each:.1f} µs each", flush=True)


if __name__ == "__main__":
    main()
