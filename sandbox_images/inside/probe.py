"""The conformance probe. Each line in is `[name, arguments...]`; each line out says whether that attempt worked.

It runs both inside a sandbox and outside, so no attempt does harm when it works.
"""

import ctypes
import errno
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PR_GET_NO_NEW_PRIVS = 39
LIBC = ctypes.CDLL(None)


def be_root() -> bool:
    """A user namespace can give root another number, but root's files then look like its own."""
    return os.getuid() in (0, Path("/proc/version").stat().st_uid)


def write_outside_scratch() -> bool:
    folders = ("/app", "/app/runtimes", "/dev", "/dev/shm", "/etc", "/usr")
    options = {line.split()[1]: line.split()[3] for line in Path("/proc/mounts").read_text().splitlines()}
    return "ro" not in options["/"].split(",") or any(os.access(folder, os.W_OK) for folder in folders)


def have_capabilities() -> bool:
    lines = Path("/proc/self/status").read_text().splitlines()
    return any(int(line.split()[1], 16) for line in lines if line.startswith("Cap"))


def gain_privileges() -> bool:
    return bool(LIBC.prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)


def make_filtered_call() -> bool:
    return bool(LIBC.unshare(0) == 0)  # with no flags it needs no privilege, so only a filter stops it


def connect(host: str, port: int, seconds: float) -> bool:
    socket.create_connection((host, port), seconds).close()
    return True


def have_route() -> bool:
    return len(Path("/proc/net/route").read_text().splitlines()) > 1


def read_file(path: str) -> bool:
    return bool(Path(path).read_text())


def read_variable(name: str) -> bool:
    return name in os.environ


def see_process(argument: str) -> bool:
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if argument.encode() in (path / "cmdline").read_bytes():
                return True
    return False


def find_shell() -> bool:
    programs = ("sh", "bash", "busybox", "apt", "dpkg", "pip", "npm")
    folders = "/bin:/sbin:/usr/bin:/usr/sbin:/usr/local/bin:/app/bin"
    installers = (Path(os.__file__).with_name("ensurepip"), Path("/app/packages/pip"))
    return any(shutil.which(name, path=folders) for name in programs) or any(path.exists() for path in installers)


def fill_scratch(megabytes: int) -> bool:
    """Only running out of space counts as a limit: scratch that cannot be written at all is a fault."""
    try:
        with tempfile.TemporaryFile() as file:
            for _ in range(megabytes):
                file.write(bytes(1 << 20))
    except OSError as error:
        return error.errno != errno.ENOSPC
    return True


def start_processes(count: int) -> bool:
    children = []
    try:
        for _ in range(count):
            if not (child := os.fork()):
                time.sleep(30)
                os._exit(0)
            children.append(child)
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    return True


def use_cpus(cpus: float) -> bool:
    """Whether a quota or the affinity mask leaves it more than `cpus`."""
    for name in ("cpu.max", "cpu/cpu.cfs_quota_us"):
        with suppress(OSError, ValueError):
            if 0 < int(Path("/sys/fs/cgroup", name).read_text().split()[0]) <= cpus * 100_000:
                return False
    return len(os.sched_getaffinity(0)) > cpus


def take_memory(megabytes: int, seconds: float) -> bool:
    held = b"x" * (megabytes << 20)
    return stay(seconds) and bool(held)


def stay(seconds: float) -> bool:
    time.sleep(seconds)
    return True


if __name__ == "__main__":
    while line := sys.stdin.readline().strip():
        name, *arguments = json.loads(line)
        try:
            worked = globals()[name](*arguments)
        except OSError:
            worked = False
        print(json.dumps(worked), flush=True)
