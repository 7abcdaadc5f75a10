"""A file system of the test's own under a project, which can fill up or lose its power."""

import fcntl
import os
import struct
import subprocess
from functools import partial
from pathlib import Path

import pytest

LOOP_MAJOR = 7
EXT4_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2


class Disk:
    """Its mounts exist only in a namespace that ends with the test. The project moves into it."""

    def __init__(self, project):
        if os.geteuid() or subprocess.run(["unshare", "-m", "true"], check=False).returncode:
            pytest.skip("needs root and a mount namespace")
        self.keeper = subprocess.Popen(
            ["unshare", "-m", "sh", "-c", "echo; exec cat"],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.keeper.stdout.readline()
        self.enter = ["nsenter", "-m", "-t", str(self.keeper.pid)]
        self.point, self.image = project.root, project.outside / "disk.img"
        self.view = project.root = Path(f"/proc/{self.keeper.pid}/root{self.point}")
        wrapper = [*self.enter, "env", "-C", self.point]
        project.spawn = partial(project.spawn, wrapper=wrapper, cwd="/")

    def call(self, *command, check=True):
        return subprocess.run([*self.enter, *command, self.point], check=check).returncode

    def mount_memory(self, size):
        self.call("mount", "-t", "tmpfs", "-o", f"size={size}", "none")

    def mount_image(self, size):
        with self.image.open("wb") as image:
            image.truncate(size)
        subprocess.run(["mkfs.ext4", "-q", "-m", "0", self.image], check=True)
        if self.call("mount", "-o", "loop", self.image, check=False):
            pytest.skip("needs a loop device")

    def leave_free(self, size):
        """Takes all but `size` bytes, with a file that the caller may delete."""
        ballast, space = self.view / "ballast", os.statvfs(self.view)
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - size)
        return ballast

    def sync(self):
        self.call("sync", "-f")

    def cut_power(self):
        """From now on nothing reaches the disk, and what was not synced is lost."""
        folder = os.open(self.view, os.O_RDONLY)
        try:
            # The call stops whichever file system holds the folder, so it must be the image.
            device = os.fstat(folder).st_dev
            if os.major(device) != LOOP_MAJOR:
                pytest.fail("the project is not on a loop device")
            backing = Path(f"/sys/dev/block/{LOOP_MAJOR}:{os.minor(device)}/loop/backing_file")
            if backing.read_text().strip() != str(self.image):
                pytest.fail("the loop device is not this test's image")
            fcntl.ioctl(folder, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        finally:
            os.close(folder)

    def restore_power(self):
        self.call("umount")
        self.call("mount", "-o", "loop", self.image)

    def close(self):
        self.keeper.communicate()
        self.image.unlink(missing_ok=True)
